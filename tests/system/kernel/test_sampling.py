"""What the agent reports of real cgroups."""

import datetime
import os
import re
import signal
import subprocess
import tempfile
import time

from pytest import approx

from tests.harness.agent import parse_lines, select
from tests.harness.cgroups import GIB, MIB, V2, until
from tests.harness.lab import INTERVAL_S, hash_of


def unix_time(stamp):
    return datetime.datetime.fromisoformat(stamp).timestamp()


def cgget(group, name):
    text = subprocess.check_output(["cgget", "-n", "-v", "-r", name, group.path], text=True).strip()
    return int(text) if text.isdigit() else {key: int(value) for key, value in map(str.split, text.splitlines())}


def test_figures_agree_with_libcgroup(lab):
    group = lab.container("web", "hold", 64, limit=GIB)
    reservation = "memory.low" if V2 else "memory.soft_limit_in_bytes"
    group.write(reservation, 256 * MIB)
    spinner = group.start("spin")
    agent = lab.agent()
    time.sleep(0.5)
    spinner.send_signal(signal.SIGSTOP)
    record = agent.containers(after=3)["web"]

    cpu_ms = cgget(group, "cpu.stat")["usage_usec"] / 1e3 if V2 else cgget(group, "cpuacct.usage") / 1e6
    stat = cgget(group, "memory.stat")
    assert record["cpu_time_ms"] == int(cpu_ms) > 300
    assert record["memory_usage_bytes"] == approx(
        cgget(group, "memory.current" if V2 else "memory.usage_in_bytes"), abs=MIB
    )
    assert record["memory_unreclaimable_bytes"] == approx(stat["anon" if V2 else "total_rss"], abs=MIB)
    assert record["memory_unreclaimable_bytes"] == approx(64 * MIB, abs=2 * MIB)
    assert (record["memory_limit_bytes"], record["memory_request_bytes"]) == (GIB, min(GIB, cgget(group, reservation)))


def test_cpu_rates(lab):
    half = lab.container("half", "spin", request=8 * GIB)
    half.quota_cores = 0.5
    lab.container("idle", "sleep")
    containers, node = lab.agent(interval="1s", node={"cores": 2, "vcores": 8}).snapshot_with_rate(
        "half", approx(50, abs=5)
    )
    record = containers["half"]
    assert record["cpu_percent_of_node"] == approx(record["cpu_percent"] / 2)
    assert record["vcores_used"] == approx(record["cpu_percent"] / 25)
    assert record["cpu_throttled_ms"] > 200
    assert containers["idle"]["cpu_percent"] == 0
    assert node["cpu_used"] == approx(record["cpu_percent"] / 200)


def test_the_first_sample_is_reported_and_then_one_for_each_output_interval(lab):
    lab.container("web", "sleep")
    agent = lab.agent(interval="500ms", output={"interval": "1500ms"})
    agent.snapshot(after=1)
    start, first, second, *_ = (one for one in agent.records() if one["type"] in ("start", "node"))
    assert (start["format"], start["mode"], start["cgroup_version"]) == (1, "observe", 2 if V2 else 1)
    assert first["seq"] == 1 and second["seq"] <= 5 and second["monotonic_ms"] - first["monotonic_ms"] >= 1250


def test_containers_are_followed_as_they_come_and_go(lab):
    agent = lab.agent()
    assert "no containers here yet" in agent.messages()
    web = lab.group(f"system.slice/docker-{hash_of('web')}.scope", "hold", 8)
    assert agent.containers()[hash_of("web")]["runtime"] == "docker"
    web.end()
    assert agent.wait_for("exit", id=hash_of("web"))["ended_by"] is None
    assert agent.containers() == {}, "an empty leftover cgroup is no container"
    web.start("sleep")
    assert list(agent.containers()) == [hash_of("web")]


def test_a_recreated_cgroup_gives_no_false_rate(lab, one_core):
    agent = lab.agent()
    for spin_s in (0.6, 0.1, 0.9):
        group = lab.container("job", "spin")
        time.sleep(spin_s)
        agent.process.send_signal(signal.SIGSTOP)
        group.remove()
        group = lab.container("job", "spin")
        time.sleep(1 - spin_s)
        group.end()
        group.start("sleep")
        agent.process.send_signal(signal.SIGCONT)
        # The sleeper may still have been on its way to sleep.
        assert agent.containers()["job"]["cpu_percent"] < 2
        group.remove()
    records = select(agent.records(), "container")
    assert all(one["cpu_percent"] is None or 0 <= one["cpu_percent"] < 110 for one in records)
    assert len({one["instance"] for one in records}) >= 4


def test_each_byte_is_counted_once(lab):
    pod = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podab_cd.slice"
    lab.group(f"{pod}/crio-conmon-{hash_of('app')}.scope", "hold", 16)
    lab.group(f"{pod}/crio-{hash_of('app')}.scope/container", "hold", 32, limit=GIB)
    lab.group(f"{pod}/crio-{hash_of('dropped pause')}")
    lab.group(f"docker/{hash_of('kind')}/kubepods/pod1/{hash_of('inner')}", "hold", 16)
    containers, node = lab.agent().snapshot()
    assert set(containers) == {hash_of("app"), hash_of("kind")}
    assert node["memory_used_bytes"] == approx(48 * MIB, abs=4 * MIB)
    assert containers[hash_of("app")]["memory_limit_bytes"] == GIB, "crun's limit is on the child"


def test_garden_adds_its_good_and_bad_groups(lab):
    lab.group("garden/good/app", "sleep")
    bad = lab.group("garden/bad/app", "spin")
    bad.quota_cores = 0.5
    containers, _ = lab.agent(interval="1s").snapshot_with_rate("app", approx(50, abs=5))
    assert list(containers) == ["app"]


def test_a_changed_limit_is_noticed(lab):
    group = lab.container("web", "sleep", limit=GIB)
    agent = lab.agent()
    group.limit_memory(2 * GIB)
    group.weight = 300
    record = agent.containers()["web"]
    assert (record["memory_request_bytes"], record["cpu_weight"]) == (2 * GIB, 300)


def test_what_others_do_to_an_idle_container_s_memory_shows_by_the_next_refresh(lab, shared_memory):
    lab.container("sharer", "hold", 8, 0, shared_memory / "file")
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as cached:
        # Small writes make single pages. The kernel may leave a large folio on its list when it is locked.
        fill = f"dd if=/dev/zero of={cached.name} bs=4k count=1024 conv=fsync status=none"
        lab.container("writer", "exec", "sh", "-c", f"{fill} && echo ready && exec sleep 1h")
        agent = lab.agent()
        # By now their statistics are at rest.
        before = agent.containers(after=15)
        assert before["sharer"]["memory_shared_bytes"] == approx(8 * MIB, abs=MIB)
        os.truncate(shared_memory / "file", 0)
        # Locking its page cache leaves the writer's usage as it was.
        lab.group("locker", "lock", cached.name)

        def now(name):
            return agent.containers(after=1)[name]

        # Usage itself wanders by the 256 KiB that each CPU charges ahead. This difference does not.
        def idle_cache_bytes(record):
            return record["memory_usage_bytes"] - record["memory_working_set_bytes"]

        assert idle_cache_bytes(before["writer"]) > 3 * MIB
        until(lambda: now("sharer")["memory_shared_bytes"] < MIB, "the truncation to show")
        until(lambda: idle_cache_bytes(now("writer")) < 2 * MIB, "the locked cache to show")


def test_an_oom_kill_is_reported_even_if_the_cgroup_goes_at_once(lab):
    agent = lab.agent()
    for name, removed in (("kept", False), ("removed", True)):
        group = lab.container(name, limit=32 * MIB)
        racer = group.start("race", lab.directory / "race", 256, 0, "own")
        agent.snapshot()
        agent.process.send_signal(signal.SIGSTOP)
        racer.communicate(b"0\n")
        if removed:
            group.remove()
        agent.process.send_signal(signal.SIGCONT)
        record = agent.wait_for("exit", name=name)
        assert (record["ended_by"], record["oom_kills"]) == ("kernel", 1)
    nodes = select(agent.records(), "node")
    assert agent.snapshot()[1]["oom_kills"] == nodes[0]["oom_kills"] + 2


def test_the_start_time_is_the_process_s(lab):
    group = lab.container("web")
    time.sleep(1)
    before = time.time()
    group.start("sleep")
    after = time.time()
    os.utime(group.file("cgroup.procs").parent, (0, 0))
    time.sleep(0.5)
    assert before - 0.05 < unix_time(lab.agent().containers()["web"]["started"]) < after + 0.05


def test_once_prints_one_full_report_beside_a_running_agent(lab, one_core):
    lab.container("web", "spin")
    records = parse_lines(lab.enforcer().command("run", "--once").stdout)
    assert [one["type"] for one in records] == ["start", "container", "node"]
    assert records[1]["cpu_percent"] > 0


def test_sighup_reopens_the_output_file(lab):
    path = lab.directory / "metrics.jsonl"
    agent = lab.agent(output={"file": path})
    until(lambda: '"node"' in path.read_text())
    rotated = path.rename(lab.directory / "rotated")
    agent.config_path.write_text("a bad config must not break rotation")
    agent.process.send_signal(signal.SIGHUP)
    until(lambda: path.exists() and '"node"' in path.read_text())
    assert parse_lines(rotated.read_text())[0]["type"] == "start"
    until(lambda: "the old config stays" in agent.messages())
    assert agent.records() == []


def test_the_yarn_audit_line(lab):
    name = "container_e17_1410901177871_0001_01_000005"
    group = lab.group(f"hadoop-yarn/{name}", "hold", 64, limit=GIB)
    group.weight = 200
    text = lab.prepare_agent(output={"format": "yarn"}, interval=f"{INTERVAL_S}s").command("run", "--once").stdout
    assert re.fullmatch(
        rf"Resource usage of ProcessTree {group.pids()[0]} for container-id {name}: "
        r"6\d(\.\d)? MB of 1 GB physical memory used; 6\d(\.\d)? MB of 2\.1 GB virtual memory used "
        r"%CPU: \d\.\d+ %CPU-cores: \d\.\d+ vCores-used: 0 of 2 Cumulative-CPU-ms: \d+\n",
        text,
    )
