"""Pauses and `cgwarden exec` beside systemd, Docker and swap."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import MIB, PATIENCE_S, WORKLOAD, oom_kills, until
from tests.harness.machine import OPPORTUNISTIC, configure, own_records, prepare_machine, run_container, seen, sh

pytestmark = pytest.mark.also_on_v1
RULES = [{"unit": "batch-*", "class": "opportunistic"}]


@pytest.fixture(scope="module", autouse=True)
def package():
    prepare_machine()
    sh("docker ps -q | xargs -r docker rm -f; podman rm -fa -t 0; systemctl start cgwarden")
    yield
    configure()
    sh("systemctl stop cgwarden && cgwarden restore")


@pytest.fixture
def crowded():
    """A job that never ends holds half of the node, so the next one is paused."""
    configure(mode="enforce", node={"memory": "200M"}, containers=RULES)
    sh(f"systemd-run -u batch-first -p CPUQuota=10% {WORKLOAD} spin 100")
    until(lambda: ((seen("batch-first.service") or {}).get("memory_unreclaimable_bytes") or 0) >= 100 * MIB)
    yield
    sh("systemctl stop batch-first")


def wait_until_paused(name):
    until(lambda: (seen(name) or {}).get("state") == "paused", f"the pause of {name}")


def releases(name):
    return [one["why"] for one in select(own_records(), "action", action="release", name=name)]


def test_systemctl_stops_a_paused_service_in_good_order(crowded):
    sh(f"systemd-run -u batch-second -p RemainAfterExit=yes -p 'ExecStop=touch /run/stopped' {WORKLOAD} hold 95 30")
    wait_until_paused("batch-second.service")
    sh("systemctl stop batch-second")
    assert Path("/run/stopped").exists()


def test_docker_execs_in_a_paused_container_and_stops_one(crowded):
    for name, command in (("entered", "exec entered /workload job 1 0 0"), ("stopped", "stop -t 100 stopped")):
        # It stays under the line, so that only Docker ends it.
        run_container("docker", name, OPPORTUNISTIC, "hold 84 30")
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
        job, service = lab.container("batch", "job", 300, 0, 15_000), lab.container("service", "hold", 50)
        agent = lab.enforcer()
        surge = service.start("hold", 420, 40)
        assert job.frozen and agent.containers()["batch"]["memory_swap_bytes"] > 180 * MIB
        surge.kill()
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
    is_seen = user == "root" or Path("/sys/fs/cgroup/cgroup.controllers").exists()
    script = f"trap 'exit 0' TERM; tail -1 /proc/self/cgroup; mkdir /tmp/{user} || exit 3; {WORKLOAD} job 150 50 0"
    words = ["cgwarden", "exec", "--retries", "1", "--", "sh", "-c", script]
    done = subprocess.run(words, user=user, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (done.returncode, "sh was preempted" in done.stderr) == ((3, True) if is_seen else (0, False)), done.stderr
    place = "" if user == "root" else r"/user\.slice/.*/user@\d+\.service"
    assert re.match(rf"0::{place}/cgwarden-exec:sh:\w+\.scope\n", done.stdout)
    until(lambda: not sh("find /sys/fs/cgroup -name 'cgwarden-exec*'", check=False), "the scopes to go")
    sh("systemctl stop 'user@*'")
