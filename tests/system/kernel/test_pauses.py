"""Pauses for memory. Containers named batch* are opportunistic."""

import signal

import pytest

from tests.harness.cgroups import IN_GUEST, PATIENCE_S, until


def stalemate(lab):
    """Returns an agent and two jobs, of which the second is paused until the first has ended."""
    first = lab.container("batch-first", "spin", 170)
    first.quota_cores = 0.1
    agent = lab.enforcer(200)
    second = lab.container("batch-second", "job", 30, 5 if IN_GUEST else 30, 0, wait=False)
    agent.wait_for("action", action="pause", name="batch-second", reason="memory", applied=True)
    assert second.frozen
    return agent, first, second


def test_a_job_that_its_owner_froze_too_stays_frozen(lab):
    agent, first, second = stalemate(lab)
    second.frozen = True
    first.end()
    agent.wait_for("action", action="release", name="batch-second")
    agent.stop()
    agent.command("restore")
    assert second.frozen


def test_a_paused_job_gets_a_signal_to_stop(lab):
    agent, first, second = stalemate(lab)
    second.processes[0].terminate()
    assert second.processes[0].wait(PATIENCE_S) == 128 + signal.SIGTERM
    assert "waiting to stop it" in agent.wait_for("action", action="release")["why"]
    assert first.is_alive()
    agent.assert_replay_agrees()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_nothing_stays_frozen_when_the_agent_ends(lab, how):
    agent, _, second = stalemate(lab)
    agent.stop(how)
    until(lambda: not second.frozen)
    assert second.processes[0].wait(PATIENCE_S) == 0
