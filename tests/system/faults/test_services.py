"""systemd's services beside containers, as directories of files."""

from tests.harness.agent import parse_lines, select
from tests.harness.cgroups import GIB, MIB
from tests.harness.lab import hash_of

DATABASE = "system.slice/system-postgresql.slice/postgresql@17-main.service"


def names(records, **fields):
    return sorted(one["name"] for one in select(records, "container", **fields))


def test_only_services_with_a_hundredth_of_the_memory_or_cpu_are_listed(host):
    host.set_memory(100 * GIB, 50 * GIB)
    host.add(DATABASE, GIB)
    host.add("system.slice/cron.service", GIB - MIB)
    host.add("user.slice/user-1000.slice/session-1.scope", 2 * GIB)
    agent = host.agent(node={"cores": 4}).start()
    assert list(agent.containers()) == ["postgresql@17-main.service"]
    (host.directory / "next").write_text("usage_usec 2000000\n")
    (host.directory / "next").rename(host.root / "system.slice/cron.service/cpu.stat")
    assert agent.wait_for("container", name="cron.service")["cpu_percent"] >= 4
    assert list(agent.containers()) == ["postgresql@17-main.service"]
    agent.stop()
    assert select(agent.records(), "exit") == []


def test_a_config_with_no_unit_rule_counts_no_service(host):
    host.add(DATABASE, 4 * GIB, memory_max=f"{8 * GIB}\n")
    host.add("lxc.payload.report", 500 * MIB)
    config = {"node": {"memory": "1G"}, "queues": {"all": {"capacity": 100}}}
    rule = {"name": "*", "class": "opportunistic", "queue": "all"}
    records = host.report(containers=[rule], **config)
    (service,) = select(records, "container", counted=False)
    assert (service["runtime"], service["class"], service["queue"]) == ("systemd", "guaranteed", None)
    assert select(records, "node")[0]["memory_used_bytes"] == 500 * MIB == select(records, "queue")[0]["used_bytes"]
    actions = [(one["action"], one["name"]) for one in select(records, "action") if one["action"] != "rank"]
    assert actions == [("set_weight", "report")]

    records = host.report(containers=[{"unit": "postgresql@*", "class": "guaranteed"}, rule], **config)
    assert select(records, "node")[0]["memory_used_bytes"] == 4 * GIB + 500 * MIB
    assert [one["name"] for one in select(records, "action", action="terminate")] == ["report"]


def test_each_byte_counts_once_where_a_unit_holds_containers(host):
    runner = "system.slice/runner.service"
    host.add(runner, 3 * GIB, cpu_us=10_000_000)
    host.add(f"{runner}/libpod-payload-{hash_of('job')}", 2 * GIB, cpu_us=7_000_000)
    host.add("system.slice/web.service", GIB + MIB)
    host.add(f"system.slice/web.service/libpod-payload-{hash_of('web')}", GIB)
    found = host.containers()
    assert sum(one["memory_usage_bytes"] for one in found.values()) == 4 * GIB
    assert (found[runner]["memory_unreclaimable_bytes"], found[runner]["cpu_time_ms"]) == (GIB, 3000)

    found = host.containers(containers=[{"unit": "runner"}])
    assert [one["memory_usage_bytes"] for path, one in found.items() if path.startswith(runner)] == [3 * GIB]


def test_a_unit_rule_reaches_scopes_but_not_systemd_itself_or_a_user_s_own_units(host):
    manager = "user.slice/user-1000.slice/user@1000.service"
    for path in ("init.scope", "batch.slice/run-1.scope", manager, f"{manager}/app.slice/postgresql@x.service"):
        host.add(path, MIB)
    assert names(host.report(containers=[{"unit": "*.scope"}, {"unit": "postgresql@*"}])) == ["run-1.scope"]


def test_a_reload_names_a_service_and_lets_it_go_again(host):
    host.add(DATABASE, GIB)
    agent = host.agent().start()
    for rules, expected in (
        ([{"path": DATABASE}], ("cgroup", True)),
        ([{"unit": "postgresql@*"}], ("systemd", True)),
        ([], ("systemd", False)),
    ):
        agent.reload(containers=rules)
        (record,) = agent.containers().values()
        assert (record["runtime"], record["counted"]) == expected
    agent.stop()
    for seq in {one["seq"] for one in agent.records()}:
        assert len(select(agent.records(), "container", seq=seq)) <= 1


def test_replay_counts_a_recorded_service_only_if_the_trial_names_it(host):
    host.add(DATABASE, 4 * GIB)
    log = host.agent().command("run", "--once").stdout

    def replay(*rules):
        done = host.agent(containers=list(rules), node={"memory": "2G"}).command("replay", "-", stdin=log)
        return parse_lines(done.stdout), done.stderr

    records, notes = replay({"name": "postgres*", "class": "opportunistic"})
    assert select(records, "node")[0]["memory_used_bytes"] == 0 and "matched nothing in this log" in notes
    records, notes = replay({"unit": "postgresql@*", "class": "opportunistic"})
    assert select(records, "action", action="terminate")[0]["memory_gain_bytes"] == 4 * GIB and notes == ""
