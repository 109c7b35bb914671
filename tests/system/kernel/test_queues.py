"""Admission and fairness, with real containers and real callers."""

import subprocess

from tests.harness.agent import BINARY, parse_lines, select
from tests.harness.cgroups import MIB, PATIENCE_S, until

QUICK = {"warning": "600ms", "minimum_allocation": "1M", "per_round": 0.3, "termination_factor": 1}


def start_admit(agent, *arguments):
    return subprocess.Popen(
        [BINARY, "admit", "--state-dir", agent.state_dir, *map(str, arguments)], stderr=subprocess.DEVNULL
    )


def fill_node(lab, count=10):
    return [lab.container(f"batch{index}", "sleep", limit=100 * MIB) for index in range(count)]


def assert_warned_then_ended(agent, groups, names, reason):
    preemptions = agent.preemptions()
    assert sorted(agent.victims()) == names
    assert all(preemptions.index(("warn", name)) < preemptions.index(("terminate", name)) for name in names)
    assert {one["reason"] for one in select(agent.records(), "action", action="terminate")} == {reason}
    assert [group.name for group in groups if not group.is_alive()] == names


def test_a_queue_that_borrowed_the_node_gives_back_just_enough(lab):
    groups = fill_node(lab)
    agent = lab.enforcer(
        1000,
        rules=[{"path": "apps/batch*", "queue": "a"}],
        queues={"a": {"capacity": 50}, "b": {"capacity": 50}},
        queue_preemption={"warning": "600ms"},
    )
    assert agent.wait_for("queue", queue_path="root.a")["used_capacity"] == 200
    agent.command("admit", "--memory", "200M", "--queue", "b", status=3)
    agent.command("admit", "--memory", "600M", "--queue", "b", "--wait", "1500ms", status=3)
    assert agent.preemptions() == [], "nobody is taken for a demand that preemption cannot serve"

    agent.command("admit", "--memory", "200M", "--queue", "b", "--wait", "60s")
    agent.snapshot(after=5)
    assert_warned_then_ended(agent, groups, ["batch8", "batch9"], "queue")
    live = {one["queue_name"]: one for one in parse_lines(agent.command("queues", "--json").stdout)}
    assert (live["a"]["used_bytes"], live["b"]["used_bytes"], live["a"]["num_applications"]) == (
        800 * MIB,
        200 * MIB,
        8,
    )


def test_a_higher_priority_app_gets_room_inside_its_queue(lab):
    groups = fill_node(lab)
    agent = lab.enforcer(
        1000,
        rules=[{"path": "apps/batch*", "queue": "a", "app": "low"}],
        queues={"a": {"capacity": 100}},
        queue_preemption={**QUICK, "within_queue": {"enabled": True}},
    )
    agent.command("admit", "--memory", "200M", "--queue", "a", "--app", "peer", "--wait", "1500ms", status=3)
    assert agent.preemptions() == []
    agent.command(
        "admit", "--memory", "100M", "--count", 2, "--queue", "a", "--app", "high", "--priority", 5, "--wait", "60s"
    )
    agent.snapshot(after=5)
    assert_warned_then_ended(agent, groups, ["batch8", "batch9"], "intra_queue")


def test_a_caller_who_hangs_up_takes_the_demand_along(lab):
    groups = fill_node(lab)
    agent = lab.enforcer(
        1000,
        rules=[{"path": "apps/batch*", "queue": "a"}],
        queues={"a": {"capacity": 50}, "b": {"capacity": 50}},
        queue_preemption={**QUICK, "warning": "2s"},
    )
    caller = start_admit(agent, "--memory", "100M", "--queue", "b", "--wait", "60s")
    agent.wait_for("action", action="warn")
    assert agent.wait_for("demand", queue="b")["memory_bytes"] == 100 * MIB
    caller.kill()
    caller.wait()
    agent.snapshot(after=12)
    assert select(agent.records(), "queue", queue_name="b")[-1]["pending_bytes"] == 0
    assert all(group.is_alive() for group in groups)


def test_waiting_guaranteed_work_preempts_only_if_that_is_enough(lab):
    lab.container("database", "sleep", limit=700 * MIB)
    fill_node(lab, 3)
    agent = lab.enforcer(1000)
    agent.reload(preemption={"grace": "0s"})
    agent.command("admit", "--memory", "400M", "--wait", "2500ms", status=3)
    assert agent.preemptions() == []
    agent.command("admit", "--memory", "150M", "--wait", "60s")
    agent.snapshot()
    assert agent.victims() == ["batch2", "batch1"]


def test_nobody_is_ended_for_a_caller_who_would_give_up_before_the_room_is_free(lab):
    jobs = [lab.container(f"batch{index}", "--ignore-term", "sleep", limit=100 * MIB) for index in range(5)]
    agent = lab.enforcer(512)
    assert "for a caller who waits over" in agent.command("admit", "--memory", "400M", "--wait", "2s", status=3).stderr
    assert agent.preemptions() == [] and all(job.is_alive() for job in jobs)


def test_victims_are_released_when_their_caller_hangs_up(lab):
    job = lab.container("batch", "--ignore-term", "sleep", limit=100 * MIB)
    agent = lab.enforcer(100, preemption={"grace": "3s"})
    with start_admit(agent, "--memory", "100M", "--wait", "60s") as caller:
        agent.wait_for("action", action="terminate")
        caller.kill()
    agent.wait_for("action", action="release")
    assert job.is_alive()


def test_room_is_kept_for_the_first_in_line(lab):
    running = [lab.container(f"web{index}", "sleep", limit=100 * MIB) for index in range(3)]
    agent = lab.enforcer(500)
    with start_admit(agent, "--memory", "400M", "--priority", 1000, "--wait", "60s") as first:
        agent.wait_for("demand", priority=1000)
        for group in running[:2]:
            assert "400 MiB kept for those ahead" in agent.command("admit", "--memory", "50M", status=3).stderr
            group.remove()
        assert first.wait(PATIENCE_S) == 0


def test_admission_goes_by_measured_memory_too(lab):
    lab.container("database", "hold", 96, request=10 * MIB)
    agent = lab.enforcer(100)
    for service_class in ("opportunistic", "guaranteed"):
        agent.command("admit", "--memory", "16M", "--class", service_class, status=3)


def test_nobody_in_a_queue_is_ended_for_a_request_that_can_never_fit(lab):
    lab.container("database", "sleep", limit=700 * MIB)
    fill_node(lab, 3)
    agent = lab.enforcer(
        1000,
        rules=[{"path": "apps/batch*", "queue": "a"}],
        queues={"a": {"capacity": 100}},
        preemption={"grace": "0s"},
        queue_preemption={**QUICK, "within_queue": {"enabled": True, "minimum_threshold": 0.1}},
    )
    with start_admit(agent, "--memory", "600M", "--queue", "a", "--priority", 5, "--wait", "60s") as caller:
        agent.wait_for("demand", queue="a")
        agent.snapshot(after=3)
        caller.kill()
    assert agent.preemptions() == []
    agent.command("admit", "--memory", "100M", "--queue", "a", "--priority", 5, "--wait", "60s")
    agent.wait_for("exit", name="batch2")
    assert agent.victims() == ["batch2"]


def test_50_callers_at_once_never_get_more_than_there_is(lab):
    lab.container("database", "sleep", limit=300 * MIB)
    agent = lab.enforcer(1000)
    callers = [start_admit(agent, "--memory", "100M") for _ in range(50)]
    assert sorted(caller.wait(PATIENCE_S) for caller in callers) == [0] * 7 + [3] * 43


def test_a_lease_is_taken_over_or_lapses(lab):
    agent = lab.enforcer(1000, admission={"lease": "60s"})
    agent.command("admit", "--memory", "600M")
    agent.command("admit", "--memory", "600M", status=3)
    web = lab.container("web", "sleep", limit=600 * MIB)
    agent.snapshot()
    agent.reload(admission={"lease": "1s"})
    agent.command("admit", "--memory", "400M")
    web.remove()
    agent.command("admit", "--memory", "1000M", "--wait", "30s")


def test_opportunistic_work_may_use_measured_slack_within_its_queue_s_maximum(lab):
    lab.container("database", "hold", 100, limit=1000 * MIB)
    agent = lab.enforcer(1000, queues={"a": {"capacity": 30, "maximum_capacity": 30}, "b": {"capacity": 70}})

    def admit(size, *more, status):
        return agent.command("admit", "--memory", size, "--class", "opportunistic", *more, status=status).stderr

    agent.command("admit", "--memory", "10M", status=3)
    admit("200M", "--queue", "a", status=0)
    assert "root.a holds 200 of at most 300 MiB" in admit("200M", "--queue", "a", status=3)
    admit("600M", status=3)
    admit("500M", status=0)
    lab.container("batch", "sleep", limit=500 * MIB)
    until(lambda: "batch" in agent.containers())
    admit("500M", status=3)
    assert "no leaf queue" in admit("1M", "--queue", "nope", status=2)
