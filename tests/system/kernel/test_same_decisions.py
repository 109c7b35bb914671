"""`replay` of a live run."""

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import GIB, MIB


def start_hog(lab, name, *workload):
    """It cannot be throttled: on these tiny nodes a throttled hog may take minutes to reach the threshold."""
    hog = lab.container(name)
    hog.refuse_quotas()
    hog.start(*workload, wait=False)


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_replay_of_a_run_gives_its_decisions(lab, mode):
    lab.container("database", "hold", 40, limit=8 * GIB)
    lab.container("batch-spin", "spin", request=8 * GIB)
    agent = lab.agent(
        mode=mode, node={"memory": "150M", "cores": 0.5}, preemption={"max_cpu_overruns": 2, "memory_threshold": 0.6}
    )
    start_hog(lab, "batch-1", "--ignore-term", "hold", 100, 100)
    agent.wait_for("action", action="terminate", name="batch-1")
    agent.wait_for("action", action="throttle")
    start_hog(lab, "batch-2", "hold", 100, 100)
    agent.wait_for("action", action="terminate", name="batch-2")
    agent.assert_replay_agrees()


def test_replay_of_a_run_lets_the_same_victim_off(lab):
    lab.container("batch", "--ignore-term", "hold", 40)
    agent = lab.enforcer(150, preemption={"grace": "3s", "memory_threshold": 0.5})
    spike = lab.container("web", "hold", 40)
    agent.wait_for("action", action="terminate")
    spike.end()
    agent.wait_for("action", action="release")
    agent.assert_replay_agrees()


def test_replay_of_a_run_with_queues_admission_a_pool_a_failed_action_and_a_change_of_mode(lab):
    lab.group("apps", limit=400 * MIB)
    lab.container("database", "hold", 20, request=100 * MIB)
    lab.container("batch-spin", "spin", request=100 * MIB).refuse_quotas()
    for index in range(7):
        lab.group(f"queued/job{index}", "sleep", limit=100 * MIB)
    agent = lab.agent(
        rules=[
            {"path": "queued/*", "class": "opportunistic", "queue": "a"},
            {"path": "apps/batch-spin", "queue": "a", "priority": 1},
            {"path": "new/*", "queue": "b"},
        ],
        node={"memory": "1000M", "cores": 0.1},
        preemption={"max_cpu_overruns": 1, "memory_threshold": 0.6, "grace": "0s"},
        queues={"a": {"capacity": 50}, "b": {"capacity": 50}},
        queue_preemption={"warning": "400ms", "minimum_allocation": "1M", "per_round": 0.3, "termination_factor": 1},
    )
    agent.wait_for("action", action="throttle")
    agent.reload(mode="enforce")
    agent.until(lambda: any(one["error"] for one in select(agent.records(), "action", action="throttle")), "a failure")

    launch = ("admit", "--queue", "b", "--cgroup-parent", "/new", "--memory")
    agent.command(*launch, "200M", "--wait", "60s")
    agent.command(*launch, "100M", status=3)
    lab.group("new/web", "sleep", limit=200 * MIB)
    agent.command("admit", "--memory", "390M", "--class", "opportunistic", "--cgroup-parent", "/apps", status=3)
    start_hog(lab, "batch-hog", "hold", 300, 200)
    agent.wait_for("exit", name="batch-hog", ended_by="agent")

    assert {(one["reason"], one["pool"]) for one in select(agent.records(), "action", action="terminate")} == {
        ("queue", None),
        ("memory", "/apps"),
    }
    assert [one["granted"] for one in select(agent.records(), "admission")] == [True, False, False]
    agent.assert_replay_agrees()
