"""Jobs that take turns, pauses that cannot go on, and jobs that may have none."""

import random
import signal
import time

from tests.harness.agent import parse_lines, select
from tests.harness.cgroups import MIB, PATIENCE_S, until


def two_jobs(lab, **config):
    """They do not fit together, and the first never ends."""
    lab.container("batch-first", "spin", 100).quota_cores = 0.1
    agent = lab.agent(**{"mode": "enforce", "node": {"memory": "200M"}, **config})
    return agent, lab.container("batch-second", "hold", 120, 80, wait=False)


def test_six_jobs_that_do_not_fit_take_turns_and_all_finish(lab):
    lab.group("apps", limit=300 * MIB)
    database = lab.container("database", "hold", 40)
    agent = lab.enforcer()
    jobs = [lab.container(f"batch{index}", "job", 72, 60, 200, wait=False) for index in range(6)]
    assert [job.processes[0].wait(PATIENCE_S) for job in jobs] == [0] * 6
    _, node = agent.snapshot()
    assert database.is_alive() and agent.victims() == []
    assert node["paused_ms"] > 0 == node["paused_containers"] == node["cpu_time_lost_ms"]
    assert "0 paused now" in agent.command("status").stdout
    agent.assert_replay_agrees()
    summary = parse_lines(agent.command("replay", agent.log_path, "--summary", "--json").stdout)[0]
    assert summary["pauses"] == len(select(agent.records(), "action", action="pause"))
    assert summary["paused_ms"] > 0 == summary["ended"]


def test_after_max_pause_a_job_runs_on_and_is_ended_at_the_line(lab):
    agent, _ = two_jobs(lab, preemption={"max_pause": "1s"})
    agent.wait_for("exit", name="batch-second", ended_by="agent")
    _, node = agent.snapshot()
    assert agent.preemptions()[:3] == [(action, "batch-second") for action in ("pause", "release", "terminate")]
    assert node["paused_ms"] >= 1000 and node["cpu_time_lost_ms"] > 0
    agent.assert_replay_agrees()


def test_a_rule_opts_a_job_out_and_sets_its_grace(lab):
    agent, _ = two_jobs(lab, rules=[{"path": "apps/batch-second", "memory_action": "kill", "grace": "42s"}])
    assert agent.wait_for("action", action="terminate", name="batch-second")["deadline_in_ms"] == 42_000
    assert not select(agent.records(), "action", action="pause")
    agent.assert_replay_agrees()


def test_observe_mode_reports_a_pause_and_freezes_nothing(lab):
    agent, second = two_jobs(lab, mode="observe")
    until(lambda: agent.containers()["batch-second"]["memory_unreclaimable_bytes"] >= 120 << 20)
    assert not second.frozen and agent.preemptions() == [("pause", "batch-second")]


def test_a_process_that_joins_a_paused_job_gets_to_run(lab):
    agent, second = two_jobs(lab)
    agent.wait_for("action", action="pause", applied=True)
    agent.snapshot()
    second.start("exec", "true", wait=False).wait(PATIENCE_S)
    assert "to run a command" in agent.wait_for("action", action="release")["why"]


def test_nothing_stays_frozen_whenever_the_agent_is_killed(lab):
    chance = random.Random(15)
    agent = lab.prepare_agent(mode="enforce", node={"memory": "200M"})
    for _ in range(8):
        agent.start()
        jobs = [lab.container(f"batch{index}", "job", 60, 600, 20, wait=False) for index in range(6)]
        time.sleep(chance.uniform(0.02, 0.3))
        agent.stop(signal.SIGKILL)
        until(lambda jobs=jobs: not any(job.frozen or job.processes[-1].poll() is None for job in jobs))
    assert select(agent.records(), "action", action="pause")
