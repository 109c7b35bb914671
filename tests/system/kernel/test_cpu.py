"""Preemption for CPU, and undoing it."""

import os
import random
import signal
import time

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import GIB, cores_used, until


def spinner(lab, name="batch"):
    """Its request alone over-allocates a node of one core."""
    group = lab.container(name, "spin", request=16 * GIB)
    # Sharing a core with a service, the lowest weight would leave it nothing worth taking.
    os.sched_setaffinity(group.processes[0].pid, {(max if name.startswith("batch") else min)(os.sched_getaffinity(0))})
    return group


def enforcer(lab, cores=0.6, **preemption):
    return lab.enforcer(interval="500ms", node={"cores": cores}, preemption={"max_cpu_overruns": 1, **preemption})


def test_the_streak_counts_up_to_a_throttle_that_holds_steady_and_is_released_in_steps(lab):
    service, batch = spinner(lab, "service"), spinner(lab)
    service.quota_cores = 0.3
    agent = enforcer(lab, cores=0.5, max_cpu_overruns=3)
    throttle = agent.wait_for("action", action="throttle", name="batch", reason="cpu", applied=True)
    streaks = [one["cpu_streak"] for one in select(agent.records(), "node") if one["seq"] <= throttle["seq"]]
    assert streaks[-4:] == [1, 2, 3, 0]

    def limits():
        return [one["cpu_limit_cores"] for one in select(agent.records(), "action", reason="cpu")]

    def holds_steady():
        before = limits()
        (used,) = cores_used([batch], 1)
        state = agent.containers(after=5)["batch"]["state"]
        return limits() == before and state == "throttled" and batch.quota_cores == before[-1] < 0.25 and used > 0.02

    def is_released_in_steps():
        service.processes[0].send_signal(signal.SIGCONT)
        until(lambda: (batch.quota_cores or 1) < 0.25)
        service.processes[0].send_signal(signal.SIGSTOP)
        until(lambda: (batch.quota_cores or 1) > 0.35)
        # A record comes after its change.
        agent.snapshot()
        last = limits()[-3:]
        return len(last) == 3 and None not in last and last[0] < last[1] < last[2]

    # A virtual core that stands still for a moment is a lull like any other, so one undisturbed try is enough.
    agent.until(holds_steady, "a throttle that does not flap, under which the job makes progress")
    agent.until(is_released_in_steps, "a release in steps")
    assert service.quota_cores == 0.3
    batch.processes[0].send_signal(signal.SIGSTOP)
    until(lambda: batch.quota_cores is None)


def test_a_throttle_is_never_looser_than_the_container_s_own_quota(lab):
    batch = spinner(lab)
    batch.quota_cores = 0.8
    agent = enforcer(lab)
    until(lambda: batch.quota_cores < 0.6)
    batch.quota_cores = 0.1
    agent.wait_for("action", action="release", cpu_limit_cores=None)
    assert batch.quota_cores == 0.1


def test_a_throttle_that_somebody_lifts_comes_back_and_their_quota_is_what_is_restored(lab):
    batch = spinner(lab)
    agent = enforcer(lab)
    until(lambda: batch.quota_cores)
    batch.quota_cores = 1.5
    until(lambda: batch.quota_cores < 0.6)
    agent.stop()
    assert batch.quota_cores == 1.5


def test_a_quota_is_never_under_the_kernel_s_minimum(lab):
    spinner(lab, "service")
    batch = spinner(lab)
    batch.write(*(("cpu.max", "max 2000") if batch.file("cpu.max").exists() else ("cpu.cfs_period_us", 2000)))
    agent = enforcer(lab)
    until(lambda: batch.quota_cores == 1000 / 100_000)
    assert agent.wait_for("action", action="throttle", applied=True)


def test_a_freeze_thaws_into_a_throttle(lab):
    batch = spinner(lab)
    agent = enforcer(lab, cpu_action="freeze")
    agent.wait_for("action", action="freeze", applied=True)
    assert batch.frozen
    agent.wait_for("action", action="release", applied=True)
    assert not batch.frozen and batch.quota_cores < 0.6


def test_cpu_action_kill(lab):
    service = spinner(lab, "service")
    spinner(lab)
    agent = enforcer(lab, cpu_action="kill")
    assert agent.wait_for("exit", name="batch")["ended_by"] == "agent"
    agent.wait_for("action", action="no_victim", reason="cpu")
    assert agent.victims() == ["batch"] and service.is_alive()


@pytest.mark.parametrize(("action", "recovery"), [("freeze", "restore"), ("freeze", "start"), ("throttle", "restore")])
def test_a_crash_leaves_nothing_held_and_other_people_s_settings_alone(lab, action, recovery):
    spinner(lab, "service")
    batch, paused, capped = spinner(lab), spinner(lab, "batch-paused"), lab.container("batch-capped", "sleep")
    paused.frozen = True
    capped.quota_cores = 0.3
    agent = enforcer(lab, cpu_action=action)
    agent.wait_for("action", action=action, name="batch")
    agent.stop(signal.SIGKILL)
    assert batch.frozen or batch.quota_cores
    if recovery == "restore":
        agent.command("restore")
    else:
        agent.configure(mode="observe")
        agent.start()
    assert (batch.frozen, batch.quota_cores, paused.frozen, capped.quota_cores) == (False, None, True, 0.3)


def test_kill_9_at_any_moment_is_recovered_from(lab):
    chance = random.Random(20)
    groups = [spinner(lab, f"batch{index}") for index in range(3)]
    agent = lab.prepare_agent(mode="enforce", interval="20ms", node={"cores": 0.3})
    for turn in range(8):
        agent.configure(preemption={"max_cpu_overruns": 0, "cpu_action": ("freeze", "throttle")[turn % 2]})
        agent.start()
        time.sleep(chance.uniform(0, 0.3))
        agent.stop(signal.SIGKILL)
        agent.command("restore")
        assert [(group.frozen, group.quota_cores, group.weight) for group in groups] == [(False, None, 100)] * 3
    assert {"freeze", "throttle"} <= {action for action, _ in agent.preemptions()}


def test_one_agent_for_each_state_dir(lab):
    assert "already running" in lab.enforcer().command("run", status=1).stderr


def test_a_throttle_that_fails_is_not_in_force_and_falls_on_the_next_in_line(lab):
    spinner(lab).refuse_quotas()
    rules = [{"path": "apps/batch", "priority": -1}]
    agent = lab.enforcer(rules=rules, node={"cores": 0.5}, preemption={"max_cpu_overruns": 1})
    agent.wait_for("action", action="throttle", name="batch")
    lab.container("batch-next", "spin")
    agent.wait_for("action", action="throttle", name="batch-next", applied=True)
    assert [one["applied"] for one in select(agent.records(), "action", action="throttle", name="batch")] == [False]
    assert {one["state"] for one in select(agent.records(), "container", name="batch")} == {"running"}


def test_a_container_that_somebody_thaws_no_longer_counts_as_frozen(lab):
    spinner(lab, "service")
    batch = spinner(lab)
    agent = enforcer(lab, cores=0.3, cpu_action="freeze")
    agent.wait_for("container", name="batch", state="frozen")
    agent.reload(preemption={"max_cpu_overruns": 1000}, admission={"cpu_threshold": 0.001})
    batch.frozen = False
    assert agent.containers()["batch"]["state"] == "running"
