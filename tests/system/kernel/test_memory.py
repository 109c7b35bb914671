"""Preemption for memory. Containers named batch* are opportunistic."""

import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import MIB, PATIENCE_S, WORKLOAD, until
from tests.harness.lab import hash_of


def wait_until_gone(group):
    until(lambda: not group.pids(), f"the end of {group.name}")


def test_a_hog_is_ended_between_samples_and_its_neighbour_lives(lab, one_core):
    database = lab.container("database", "hold", 100)
    agent = lab.enforcer(300, interval="1s")
    agent.reload(interval="1h")
    agent.snapshot(after=1)
    hog = lab.container("batch", "hold", 900, 200, wait=False)
    action = agent.wait_for("action", action="terminate", name="batch", reason="memory", applied=True)
    assert hog.processes[0].wait() == 128 + signal.SIGTERM
    assert select(agent.records(), "node", seq=action["seq"])[0]["trigger"] == "watch"
    assert action["memory_unreclaimable_bytes"] < 220 * MIB
    assert agent.wait_for("exit", name="batch")["ended_by"] == "agent"
    assert database.is_alive()


@pytest.mark.parametrize("child", ["container", "step/user/task"])
def test_a_hog_in_a_child_cgroup_is_ended_as_soon(lab, one_core, child):
    agent = lab.enforcer(200, interval="1s")
    agent.reload(interval="1h")
    agent.snapshot(after=1)
    for turn in range(3):
        inner = lab.container(f"batch{turn}/{child}")
        # Long enough for the agent to find the cgroup empty.
        time.sleep(0.2)
        if turn == 2:
            # Growth outside the containers makes it look, and find nobody.
            lab.group("outside", "hold", 150)
        inner.start("hold", 600, 400, wait=False).wait(PATIENCE_S)
        action = agent.wait_for("action", action="terminate", name=f"batch{turn}")
        assert action["memory_unreclaimable_bytes"] < 250 * MIB
        agent.wait_for("exit", name=f"batch{turn}")


def test_observe_mode_says_it_once_and_touches_nothing(lab):
    groups = [lab.container("batch-old", "hold", 20), lab.container("batch", "hold", 100)]
    agent = lab.agent(node={"memory": "100M"}, preemption={"grace": "0s"})
    agent.snapshot(after=5)
    assert agent.preemptions() == [("terminate", "batch")]
    assert not any(one["applied"] for one in select(agent.records(), "action"))
    assert all(group.is_alive() and group.weight == 100 for group in groups)
    assert not (agent.state_dir / "ledger").exists()


def test_exactly_the_victims_of_rule_4_are_lost(lab):
    # 90 MiB must go. In line: low, hog (over its request), then the newest first; "tiny" is then spared.
    sizes = {"old": 30, "hog": 50, "big": 35, "tiny": 4, "low": 15, "important": 40}
    groups = {
        name: lab.container(f"batch-{name}", "hold", size, request=(10 if name in ("hog", "important") else 64) * MIB)
        for name, size in sizes.items()
    }
    rules = [{"path": "apps/batch-low", "priority": -1}, {"path": "apps/batch-important", "priority": 5}]
    agent = lab.enforcer(2 * (sum(sizes.values()) - 90), rules=rules, preemption={"memory_threshold": 0.5})
    agent.snapshot(after=5)
    assert agent.victims() == ["batch-low", "batch-hog", "batch-big"]
    assert {name for name, group in groups.items() if group.is_alive()} == {"old", "tiny", "important"}


def test_a_node_that_is_not_over_allocated_loses_nobody(lab):
    lab.container("database", "hold", 60, limit=70 * MIB)
    lab.container("batch", "hold", 20, limit=30 * MIB)
    agent = lab.enforcer(100, preemption={"memory_threshold": 0.5})
    assert agent.snapshot(after=3)[1]["reclaim_memory_bytes"] > 25 * MIB
    assert agent.preemptions() == []


def test_page_cache_never_causes_a_preemption(lab):
    agent = lab.enforcer(50)
    path = f"/var/tmp/cgwarden-test-{hash_of(str(lab.directory))[:8]}"
    try:
        lab.container("batch", "cache", 80, path)
        record = agent.containers()["batch"]
    finally:
        os.unlink(path)
    assert record["memory_usage_bytes"] > 75 * MIB > 10 * MIB > record["memory_unreclaimable_bytes"]
    assert agent.preemptions() == []


def test_a_victim_that_ignores_sigterm_is_credited_and_killed_at_the_deadline(lab):
    bystander = lab.container("batch-small", "hold", 20, request=64 * MIB)
    stubborn = lab.container("batch", "--ignore-term", "hold", 80)
    agent = lab.enforcer(200, preemption={"grace": "1500ms", "memory_threshold": 0.45})
    kill = agent.wait_for("action", action="kill", applied=True)
    wait_until_gone(stubborn)
    agent.snapshot()
    assert "grace" in kill["why"]
    assert len(select(agent.records(), "container", name="batch", state="terminating")) >= 2
    assert agent.preemptions() == [("terminate", "batch"), ("kill", "batch")]
    assert bystander.is_alive()


def test_a_victim_that_is_made_guaranteed_during_its_grace_is_spared(lab):
    stubborn = lab.container("batch", "--ignore-term", "hold", 80)
    agent = lab.enforcer(200, preemption={"grace": "10m", "memory_threshold": 0.25})
    agent.wait_for("action", action="terminate")
    agent.reload(containers=[{"path": "apps/*"}])
    assert agent.wait_for("action", action="release", reason="memory", applied=True)["name"] == "batch"
    assert agent.containers()["batch"]["state"] == "running"
    stubborn.start("hold", 20)
    agent.snapshot()
    assert agent.preemptions() == [("terminate", "batch"), ("release", "batch"), ("no_victim", None)]
    assert stubborn.is_alive()


def test_a_victim_that_keeps_growing_is_killed_at_the_hard_line(lab, one_core):
    bystander = lab.container("batch-small", "hold", 20, request=64 * MIB)
    agent = lab.enforcer(400, preemption={"grace": "10m", "memory_threshold": 0.5})
    lab.container("batch", "--ignore-term", "hold", 900, 200, wait=False)
    kill = agent.wait_for("action", action="kill", applied=True)
    agent.wait_for("exit", name="batch")
    assert "half" in kill["why"]
    assert 270 * MIB < kill["memory_unreclaimable_bytes"] < 340 * MIB
    assert agent.victims() == ["batch"] and bystander.is_alive()


@pytest.mark.parametrize("kind", ["fork bomb", "nested", "frozen", "frozen child", "stopped"])
def test_the_whole_cgroup_ends(lab, kind):
    group = lab.container("batch")
    if kind == "fork bomb":
        group.write("pids.max", 30)
        group.start("--ignore-term", "bomb", 40)
    else:
        inner = lab.group("apps/batch/a/b") if kind in ("nested", "frozen child") else group
        process = inner.start(*(["--ignore-term"] if kind == "nested" else []), "hold", 40)
        inner.frozen = kind.startswith("frozen")
        if kind == "stopped":
            process.send_signal(signal.SIGSTOP)
    agent = lab.enforcer(30, preemption={"grace": "10m" if kind == "stopped" else "300ms"})
    assert agent.wait_for("exit", name="batch")["ended_by"] == "agent"
    assert group.pids() == []
    assert not group.frozen or kind == "frozen"


def test_slurm_s_step_daemon_is_left_to_report_the_end(lab):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        os.chmod(directory, 0o755)
        program = shutil.copy(shutil.which("sleep"), f"{directory}/slurmstepd")
        job = lab.group("slurm/uid_1000/job_7")
        step = lab.group(f"{job.path}/step_batch")
        daemon = step.start("exec", program, "1h", wait=False)
        as_user = ("exec", "setpriv", "--reuid=1000", "env", "--ignore-signal=TERM")
        impostor = step.start(*as_user, program, "1h", wait=False)
        until(lambda: all(Path(f"/proc/{one.pid}/comm").read_text() == "slurmstepd\n" for one in (daemon, impostor)))
    task = step.start("--ignore-term", "hold", 40)
    lab.enforcer(30, rules=[{"name": "job_7", "class": "opportunistic"}], preemption={"grace": "100ms"})
    assert [one.wait(PATIENCE_S) for one in (task, impostor)] == [-signal.SIGKILL] * 2
    until(lambda: not job.frozen)
    assert job.pids() == [daemon.pid]


def test_a_victim_that_comes_straight_back_costs_nobody_else(lab):
    lab.container("database", "hold", 40)
    bystander = lab.container("batch-small", "hold", 20, request=10 * MIB)
    agent = lab.enforcer(120)
    job = lab.container("batch", request=10 * MIB)
    for lives in range(1, 5):
        job.start("hold", 200, 200, wait=False).wait()
        agent.until(lambda lives=lives: len(agent.victims()) >= lives, "the terminate record")
        # From now on it is under its request, and the bystander is over its own.
        agent.reload(containers=[{"path": "apps/batch", "memory_request": "500M"}, *agent.config["containers"]])
    assert agent.victims() == ["batch"] * 4
    assert bystander.is_alive()


def test_an_empty_but_charged_cgroup_is_passed_over(lab, shared_memory):
    lab.container("batch-empty", "hold", 80, 0, shared_memory / "file").end()
    lab.container("batch", "hold", 40)
    agent = lab.enforcer(30)
    agent.wait_for("exit", name="batch")
    assert agent.victims() == ["batch"]


def test_with_only_itself_to_take_it_says_no_victim_once(lab):
    lab.container("database", "hold", 60)
    home = lab.container("batch-home", "hold", 40)
    agent = lab.prepare_agent(mode="enforce", node={"memory": "80M"})
    agent.start(prefix=[WORKLOAD, *home.join_arguments(), "exec"])
    assert agent.containers(after=4)["batch-home"]["holds_agent"]
    assert agent.preemptions() == [("no_victim", None)]
    assert agent.wait_for("action", action="no_victim")["memory_needed_bytes"] > 20 * MIB
    assert home.is_alive()


def test_a_useless_gain_is_no_reason_to_kill(lab):
    lab.container("database", "hold", 150)
    batch = lab.container("batch", "sleep")
    agent = lab.enforcer(50)
    agent.snapshot()
    assert agent.preemptions() == [("no_victim", None)] and batch.is_alive()


def test_sessions_and_services_are_never_victims(lab):
    others = [lab.group(path, "hold", 30) for path in ("user.slice/session-1.scope", "system.slice/docker.service")]
    lab.group(f"system.slice/docker-{hash_of('web')}.scope", "hold", 30)
    agent = lab.enforcer(20)
    assert [name for name, one in agent.containers().items() if one["counted"]] == [hash_of("web")]
    assert agent.preemptions() == [("no_victim", None)]
    assert all(group.is_alive() for group in others)


def test_shared_memory_at_rest_is_no_gain(lab, shared_memory):
    sharer = lab.container("batch", "hold", 80, 0, shared_memory / "file")
    agent = lab.enforcer(50)
    assert agent.containers(after=3)["batch"]["memory_shared_bytes"] == pytest.approx(80 * MIB, abs=MIB)
    assert agent.preemptions() == [("no_victim", None)] and sharer.is_alive()


def test_a_hog_in_shared_memory_is_stopped_and_costs_no_bystander(lab, shared_memory):
    bystander = lab.container("batch-small", "hold", 20, request=64 * MIB)
    agent = lab.enforcer(120)
    lab.container("batch", "hold", 400, 100, shared_memory / "file", wait=False)
    agent.wait_for("exit", name="batch")
    agent.snapshot()
    assert agent.victims() == ["batch"] and bystander.is_alive()


def test_memory_limits_are_never_touched(lab):
    group = lab.container("batch", "--ignore-term", "hold", 60, limit=200 * MIB)
    limits = [
        path
        for path in group.file("memory.stat").parent.iterdir()
        if path.name.endswith(("max", "high", "limit_in_bytes"))
    ]
    before = [path.read_text() for path in limits]
    lab.enforcer(50, preemption={"grace": "100ms"}).wait_for("exit", name="batch")
    assert len(limits) >= 2 and [path.read_text() for path in limits] == before
