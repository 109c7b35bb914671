"""Pauses and `cgwarden exec` beside systemd, Docker and swap."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import MIB, PATIENCE_S, V2, WORKLOAD, Group, oom_kills, until
from tests.harness.machine import OPPORTUNISTIC, configure, own_records, prepare_machine, run_container, seen, sh

pytestmark = pytest.mark.also_on_v1
RULES = [
    {"unit": "batch-first", "priority": 1, "memory_request": "350M"},
    {"unit": "batch-*", "class": "opportunistic"},
]
GROWER = "hold 120 60"


@pytest.fixture(scope="module", autouse=True)
def package():
    prepare_machine()
    sh("docker ps -q | xargs -r docker rm -f; podman rm -fa -t 0; systemctl start cgwarden")
    yield
    configure()
    sh("systemctl stop cgwarden && cgwarden restore")


@pytest.fixture
def crowded():
    """A job that creeps towards its request claims the room, so the next one is paused well short of the line."""
    configure(mode="enforce", node={"memory": "400M"}, containers=RULES)
    sh(f"systemd-run -u batch-first --collect sh -c '{WORKLOAD} hold 170 & {WORKLOAD} hold 60 1'")
    until(lambda: ((seen("batch-first.service") or {}).get("memory_unreclaimable_bytes") or 0) >= 170 * MIB)
    yield
    sh("systemctl stop batch-first")


def wait_until_paused(name):
    until(lambda: (seen(name) or {}).get("state") == "paused", f"the pause of {name}")


def releases(name):
    return [one["why"] for one in select(own_records(), "action", action="release", name=name)]


def test_systemctl_stops_a_paused_service_in_good_order(crowded):
    sh(f"systemd-run -u batch-second --collect -p 'ExecStop=touch /run/stopped' {WORKLOAD} {GROWER}")
    wait_until_paused("batch-second.service")
    sh("systemctl stop batch-second")
    assert Path("/run/stopped").exists()


@pytest.mark.skipif(not V2, reason="systemctl freeze needs cgroup v2")
def test_a_paused_service_that_systemctl_freezes_too_stays_frozen(crowded):
    sh(f"systemd-run -u batch-third --collect {WORKLOAD} {GROWER}")
    wait_until_paused("batch-third.service")
    sh("systemctl freeze batch-third && systemctl restart cgwarden")
    assert Group("system.slice/batch-third.service").frozen
    sh("systemctl thaw batch-third && systemctl stop batch-third")


def test_docker_execs_in_a_paused_container_and_stops_one(crowded):
    for name, command in (("entered", "exec entered /workload job 1 0 0"), ("stopped", "stop -t 100 stopped")):
        run_container("docker", name, OPPORTUNISTIC, GROWER)
        wait_until_paused(name)
        sh(f"docker {command}")
        until(lambda name=name: any("somebody is waiting" in why for why in releases(name)))
        assert sh(f"docker inspect -f '{{{{.State.ExitCode}}}}' {name}") == ("143" if name == "stopped" else "0")
        sh(f"docker rm -f {name}")


def test_a_paused_job_outlives_a_surge_in_swap(lab):
    sh("systemctl stop cgwarden && mkswap /dev/vdd && swapon /dev/vdd")
    try:
        kills_before = oom_kills()
        lab.group("apps", limit=600 * MIB)
        service, job = lab.container("service", "hold", 200), lab.container("batch", "job", 300, 0, 3000)
        job.quota_cores = 0.02
        agent = lab.enforcer()
        surge = service.start("hold", 200, 20)
        swapped = {name: one["memory_swap_bytes"] for name, one in agent.containers().items()}
        # The pool lacks 100 MiB, and cgroup v1 counts a page as swapped only once it has been freed.
        assert job.frozen and swapped["batch"] > 50 * MIB and swapped["service"] == 0
        surge.kill()
        job.quota_cores = None
        assert job.processes[0].wait(PATIENCE_S) == 0
        assert agent.victims() == [] and oom_kills() == kills_before
        agent.assert_replay_agrees()
    finally:
        sh("swapoff /dev/vdd && systemctl start cgwarden")


@pytest.mark.parametrize("user", ["root", "batchuser"])
def test_exec_runs_in_a_scope_and_again_after_a_preemption(user):
    configure(mode="enforce", node={"memory": "100M"})
    if user != "root":
        sh(f"useradd -m {user} && systemctl start user@$(id -u {user})")
    # On v1 a user's manager has no memory controller, so the agent cannot see such a job.
    is_seen = user == "root" or V2
    script = f"trap 'exit 0' TERM; tail -1 /proc/self/cgroup; mkdir /tmp/{user} || exit 3; {WORKLOAD} job 150 50 0"
    words = ["cgwarden", "exec", "--retries", "1", "--", "sh", "-c", script]
    done = subprocess.run(words, user=user, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (done.returncode, "sh was preempted" in done.stderr) == ((3, True) if is_seen else (0, False)), done.stderr
    place = "" if user == "root" else r"/user\.slice/.*/user@\d+\.service"
    assert re.match(rf"0::{place}/cgwarden-exec:sh:\w+\.scope\n", done.stdout)
    until(lambda: not sh("find /sys/fs/cgroup -name 'cgwarden-exec*'", check=False), "the scopes to go")
    sh("systemctl stop 'user@*'")
