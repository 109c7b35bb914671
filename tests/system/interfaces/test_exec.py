"""`cgwarden exec` and `admit --dry-run`, with no systemd."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from tests.harness.agent import BINARY, cgwarden, select
from tests.harness.cgroups import MIB, PATIENCE_S, ROOT, WORKLOAD, until


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    yield
    until(lambda: not list(ROOT.glob("cgwarden-exec*")) + list(ROOT.glob("*/cgwarden-exec*")), "the cgroups to go")


def start(agent, *words, **options):
    words = [BINARY, "exec", "--state-dir", agent.state_dir, *map(str, words)]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def has_gone(pid):
    return not Path(f"/proc/{int(pid)}/cmdline").exists() or not Path(f"/proc/{int(pid)}/cmdline").read_bytes()


def test_it_passes_on_input_output_limits_and_the_status(lab):
    agent = lab.enforcer(500)
    done = agent.command(
        "exec",
        *("--memory", "100M", "--", "sh", "-c", "cat; ulimit -n; echo oops >&2; exit 7"),
        stdin="text\n",
        status=7,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 1000)),
    )
    assert (done.stdout, done.stderr) == ("text\n100\n", "oops\n")
    assert "Lease" not in agent.command("status").stdout, "even a short job takes its lease over"
    assert "cannot run nonesuch" in agent.command("exec", "nonesuch", "--help", status=127).stderr


def test_the_job_is_opportunistic_with_what_it_asked_for_also_to_the_next_agent(lab):
    agent = lab.enforcer(500)
    job = start(agent, "--memory", "100M", "--priority", "-3", "--app", "a:b.scope/é", "--", WORKLOAD, "hold", 10)
    assert job.stdout.readline() == "ready\n"
    agent.stop()
    seen = agent.start().containers()["workload"]
    keys = ("runtime", "class", "memory_request_bytes", "priority", "app", "cpu_weight")
    assert [seen[key] for key in keys] == ["exec", "opportunistic", 100 * MIB, -3, "a:b.scope/é", 1]
    job.terminate()
    assert job.wait(PATIENCE_S) == 128 + signal.SIGTERM and job.stderr.read() == ""


@pytest.mark.parametrize("retries", [0, 1])
def test_a_preempted_command_runs_again_with_the_same_input_although_it_exited_with_0(lab, retries):
    agent = lab.enforcer(100)
    script = f"trap 'exit 0' TERM; cat; mkdir {lab.directory}/ran 2>/dev/null || exit 0; {WORKLOAD} hold 200 200 & wait"
    done = agent.command("exec", "--retries", retries, "sh", "-c", script, stdin="in\n", status=0 if retries else 75)
    assert done.stdout == "in\n" * (retries + 1) and "sh was preempted" in done.stderr
    assert agent.victims() == ["sh"]


def test_it_waits_for_room_and_gives_up_with_75(lab):
    database = lab.container("database", "hold", 150)
    agent = lab.enforcer(200)
    assert "no room" in agent.command("exec", "--memory", "100M", "--wait", "100ms", "true", status=75).stderr
    assert "whole node" in agent.command("exec", "--memory", "1G", "true", status=75).stderr
    job = start(agent, "--memory", "100M", "echo", "ran")
    until(lambda: "1 waiting" in agent.command("status").stdout)
    database.end()
    assert job.communicate(timeout=PATIENCE_S) == ("ran\n", "")


@pytest.mark.parametrize("user", [0, 1234])
def test_with_no_agent_it_says_so_and_leaves_nothing_behind(user):
    script = "nice; cat /proc/self/oom_score_adj; setsid sleep 1000 >/dev/null 2>&1 & echo $!"
    done = cgwarden("exec", "--state-dir", "/run/none", "sh", "-c", script, user=user)
    nice, score, daemon = done.stdout.split()
    assert (nice, score) == ("19", "1000") and has_gone(daemon)
    assert "no agent is running" in done.stderr and ("cannot make a cgroup" in done.stderr) == (user != 0)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_to_it_ends_the_job_and_no_retry_follows(lab, how):
    script = "sleep 1000 & echo $!; exec sleep 1000"
    job = start(lab.enforcer(500), "--retries", 3, "sh", "-c", script, preexec_fn=lambda: signal.signal(2, 0))
    child = job.stdout.readline()
    os.kill(job.pid, how)
    assert job.communicate(timeout=PATIENCE_S) == ("", "") and job.returncode == -how
    until(lambda: has_gone(child))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--class", "guaranteed"], "use admit"),
        (["--memory", "100"], "expected a size"),
        (["--cgroup-parent", "/../x"], "--cgroup-parent"),
        (["--app", "é" * 100], "too long"),
        (["--queue", "none"], "no leaf queue"),
    ],
)
def test_bad_options_run_nothing(lab, words, cause):
    done = lab.agent().command("exec", *words, "echo", "ran", status=2)
    assert cause in done.stderr and done.stdout == ""


def test_a_dry_run_takes_no_lease_and_ends_nobody(lab):
    job = lab.container("batch", "hold", 20, limit=150 * MIB)
    agent = lab.enforcer(200, preemption={"grace": "0s"})
    for _ in range(2):
        assert "would be granted" in agent.command("admit", "--dry-run", "--memory", "40M").stderr
    agent.command("admit", "--dry-run", "--memory", "150M", "--wait", "2s", status=3)
    assert job.is_alive() and not select(agent.records(), "demand", granted=True)
    agent.command("admit", "--memory", "40M", "--app", "etl")
    assert "Lease  40 MiB guaranteed, 30s left, app etl" in agent.command("status").stdout.replace("29s", "30s")
    agent.assert_replay_agrees()
