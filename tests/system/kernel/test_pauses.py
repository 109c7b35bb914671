"""Pauses for memory. Containers named batch* are opportunistic."""

import signal

import pytest

from tests.harness.agent import parse_lines, select
from tests.harness.cgroups import IN_GUEST, MIB, PATIENCE_S, until


def stalemate(lab, *options, **config):
    """Returns an agent and two jobs, of which the second is paused until the first has ended."""
    first = lab.container("batch-first", "spin", 100)
    first.quota_cores = 0.1
    agent = lab.enforcer(200, **config)
    second = lab.container("batch-second", *options, "job", 120, 150, 0, wait=False)
    agent.wait_for("action", action="pause", name="batch-second", reason="memory", applied=True)
    assert second.frozen
    return agent, first, second


def test_six_jobs_that_do_not_fit_take_turns_and_all_finish(lab):
    lab.group("apps", limit=300 * MIB)
    database = lab.container("database", "hold", 40)
    agent = lab.enforcer()
    pace = 30 if IN_GUEST else 60
    jobs = [lab.container(f"batch{index}", "job", 80, pace, 200, wait=False) for index in range(6)]
    assert [job.processes[0].wait(PATIENCE_S) for job in jobs] == [0] * 6
    _, node = agent.snapshot()
    assert database.is_alive() and agent.victims() == []
    assert node["paused_ms"] > 0 == node["paused_containers"] == node["cpu_time_lost_ms"]
    assert "0 paused now" in agent.command("status").stdout
    agent.assert_replay_agrees()
    summary = parse_lines(agent.command("replay", agent.log_path, "--summary", "--json").stdout)[0]
    assert summary["pauses"] == len(select(agent.records(), "action", action="pause"))
    assert summary["paused_ms"] > 0 == summary["ended"]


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
