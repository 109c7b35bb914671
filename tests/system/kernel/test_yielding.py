"""Batch work gives the CPU to a service in another slice."""

import os
import signal

from tests.harness.agent import select
from tests.harness.cgroups import Group, cores_used, until

WORK = [{"path": "work/job*", "class": "opportunistic"}]


def on_every_core(group):
    for core in os.sched_getaffinity(0):
        os.sched_setaffinity(group.start("spin").pid, {core})
    return group


def test_a_slice_yields_while_it_holds_only_batch_work_and_not_after_a_crash(lab):
    service, job = on_every_core(lab.container("service")), on_every_core(lab.group("work/job"))
    work = Group("work")
    agent = lab.enforcer(rules=WORK)
    until(lambda: work.is_idle and job.is_idle)
    served, spun = cores_used([service, job], 1)
    assert served > 9 * spun

    stranger = lab.group("work/stranger", "sleep")
    until(lambda: not work.is_idle)
    assert work.weight == 100
    stranger.remove()
    until(lambda: work.is_idle)
    agent.assert_replay_agrees()
    agent.command("restore")
    assert [(group.is_idle, group.weight) for group in (work, job)] == [(False, 100)] * 2


def test_batch_work_in_a_slice_that_somebody_weights_is_throttled_all_at_once(lab):
    service = lab.container("service")
    jobs = [on_every_core(lab.group(f"work/job{index}")) for index in range(3)]
    Group("work").weight = 200
    agent = lab.enforcer(rules=WORK, interval="500ms", preemption={"max_cpu_overruns": 2})
    agent.snapshot(after=4)
    assert agent.preemptions() == [], "a full host is no reason while nobody waits"
    on_every_core(service)
    until(lambda: all(job.quota_cores for job in jobs))
    agent.snapshot()
    throttles = select(agent.records(), "action", action="throttle")
    assert len(select(throttles, "action", seq=throttles[0]["seq"])) == len(jobs)
    assert "service waits for CPU" in throttles[0]["why"] and Group("work").weight == 200
    agent.stop(signal.SIGKILL)
    agent.command("restore")
    assert not any(job.quota_cores for job in jobs)


def test_a_service_that_waits_for_its_own_quota_costs_batch_work_nothing(lab):
    lab.container("service", "spin").quota_cores = 0.1
    on_every_core(lab.group("work/job"))
    Group("work").weight = 90
    agent = lab.enforcer(rules=WORK, interval="500ms", preemption={"max_cpu_overruns": 2})
    assert agent.containers(after=6)["service"]["cpu_stall_percent"] > 20
    assert agent.preemptions() == []
