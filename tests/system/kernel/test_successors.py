"""A victim's kill falls due after another container has taken its place."""

import signal
import time

import pytest

from tests.harness.cgroups import MIB
from tests.harness.inotify import overflow_the_queue, under_limit


@pytest.mark.parametrize("case", ["new cgroup", "same cgroup", "events lost", "no inotify"])
def test_a_successor_at_the_same_path_is_not_hit(lab, case):
    bystander = lab.container("batch-small", "hold", 10, request=64 * MIB)
    group = lab.container("batch", "--ignore-term", "hold", 100)
    agent = lab.prepare_agent(mode="enforce", node={"memory": "200M"}, preemption={"grace": "2s"})
    agent.start(prefix=under_limit("max_inotify_instances", 0) if case == "no inotify" else ())
    agent.reload(preemption={"memory_threshold": 0.4})
    agent.wait_for("action", action="terminate")
    # After one change the agent leaves inotify unread for a moment, so the kill's timer wakes it first.
    bystander.quota_cores = None
    time.sleep(0.02)
    agent.process.send_signal(signal.SIGSTOP)
    if case == "events lost":
        overflow_the_queue(bystander)
    group.remove() if case == "new cgroup" else group.end()
    successor = lab.container("batch", "hold", 5)
    time.sleep(2)
    agent.process.send_signal(signal.SIGCONT)
    agent.snapshot(after=3)
    assert agent.preemptions() == [("terminate", "batch")]
    assert successor.is_alive() and bystander.is_alive()
