"""Shortages of the whole host, where the kernel's OOM killer is the price of a mistake."""

import contextlib
import mmap
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import MIB, PATIENCE_S, meminfo, oom_kills, until
from tests.harness.machine import sh


def available_mib(keeping_percent):
    """MemAvailable leaves out the free pages on per-CPU lists, which can be 100 MiB just after a large exit."""
    listed_pages = sum(map(int, re.findall(r"count:\s+(\d+)", Path("/proc/zoneinfo").read_text())))
    memory = meminfo()
    return (memory["MemAvailable"] + listed_pages * mmap.PAGESIZE - memory["MemTotal"] * keeping_percent // 100) // MIB


def fill_host(lab, leaving_mib):
    """Starts a database that leaves about so much under the line."""
    return lab.container("database", "hold", available_mib(keeping_percent=5) - leaving_mib)


@pytest.fixture(autouse=True)
def kills_before():
    return oom_kills()


@pytest.fixture
def disk(lab):
    path = lab.directory / "disk"
    sh(f"truncate -s 16M {path}.image && mke2fs -q -t ext4 {path}.image && mkdir {path} && mount {path}.image {path}")
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)


@contextlib.contextmanager
def frozen(path):
    sh(f"fsfreeze --freeze {path}")
    try:
        yield
    finally:
        sh(f"fsfreeze --unfreeze {path}")


@pytest.mark.parametrize("kind", ["private", "memfd"])
def test_a_victim_that_cannot_die_does_not_cost_the_database(lab, disk, kind, kills_before):
    stuck = lab.container("batch-stuck", "scribble", kind, 200, disk / "file")
    grower = lab.container("batch", "--wait", "hold", 1500, 100)
    database = fill_host(lab, 100)
    # By default the grower would first wait up to 25 s for the other job, with the same end.
    agent = lab.enforcer(rules=[{"path": "apps/batch-stuck", "priority": -1}], preemption={"memory_action": "kill"})
    with frozen(disk):
        until(lambda: ") D " in Path(f"/proc/{stuck.pids()[0]}/stat").read_text())
        grower.go()
        agent.wait_for("exit", name="batch", ended_by="agent")
        assert agent.victims() == ["batch-stuck", "batch"]
        held = agent.containers()["batch-stuck"]["memory_unreclaimable_bytes"]
        assert held < 10 * MIB if kind == "private" else held > 190 * MIB, "private memory is freed for it"
    assert database.is_alive() and oom_kills() == kills_before


@pytest.mark.also_on_v1
@pytest.mark.parametrize("kind", ["tables", "pipes", "sockets"])
def test_a_hog_in_kernel_memory_goes_and_no_bystander(lab, kind, kills_before):
    hog = lab.container("batch", "--wait", "hoard", kind, 1000, 100)
    others = [lab.container(f"batch-idle{index}", "hold", 10) for index in range(2)] + [fill_host(lab, 200)]
    agent = lab.enforcer()
    hog.go()
    agent.wait_for("exit", name="batch", ended_by="agent")
    agent.snapshot()
    assert agent.victims() == ["batch"] and all(group.is_alive() for group in others) and oom_kills() == kills_before


def test_the_holder_of_surplus_huge_pages_goes(lab):
    sh("sysctl vm.nr_overcommit_hugepages=100")
    try:
        lab.container("batch", "hoard", "huge", 200)
    finally:
        sh("sysctl vm.nr_overcommit_hugepages=0")
    others = [lab.container("batch-idle", "hold", 10), fill_host(lab, 100)]
    agent = lab.enforcer()
    assert agent.containers()["batch"]["memory_huge_bytes"] == 200 * MIB
    lab.container("web", "hold", 200, 100)
    agent.wait_for("exit", name="batch", ended_by="agent")
    assert agent.victims() == ["batch"] and all(group.is_alive() for group in others)


def test_partly_freed_huge_pages_count_as_available(lab):
    job = lab.container("batch", "hoard", "sparse", 300)
    assert job.keyed("memory.stat")["anon"] < 30 * MIB < 200 * MIB < int(job.read("memory.current"))
    agent = lab.enforcer()
    fill_host(lab, -100)
    agent.snapshot()
    assert agent.preemptions() == [] and job.is_alive()


def test_a_flood_of_dentries_costs_nobody(lab):
    job = lab.container("batch", "hold", 100)
    sh("sync && sysctl vm.drop_caches=3")
    # The kernel's reserves are so large a part of this small host that they need the headroom of a 6 GiB one.
    agent = lab.enforcer(preemption={"memory_threshold": 0.85})
    lab.container("database", "hold", available_mib(keeping_percent=15) - 35)
    flood = lab.container("indexer", "hoard", "dentries", 10_000, 0, "/var/tmp", wait=False)
    agent.until(
        lambda: any(one["host_memory_returnable_bytes"] for one in select(agent.records(), "node")), "the threshold"
    )
    time.sleep(3)
    assert agent.preemptions() == [] and job.is_alive() and flood.is_alive()


def test_with_the_agent_stopped_the_kernel_takes_the_batch_job(lab):
    job = lab.container("batch", "--wait", "hold", 1500)
    database = fill_host(lab, 100)
    agent = lab.enforcer()
    until(lambda: job.oom_scores() == [1000])
    agent.process.send_signal(signal.SIGSTOP)
    job.go()
    assert job.processes[0].wait(PATIENCE_S) == -signal.SIGKILL
    assert database.is_alive()


def test_nothing_is_admitted_to_a_host_that_is_full_outside_its_containers(lab):
    agent = lab.enforcer()
    lab.group("leak", "hold", available_mib(keeping_percent=3))
    agent.command("admit", "--memory", "16M", "--class", "opportunistic", status=3)


def test_a_leak_is_ended_before_a_full_host_drops_the_cache_in_use(lab):
    data = Path("/var/tmp/hot-set")
    service = lab.container("service", "cache", 200, data, request=300 * MIB)
    service.start("browse", data, 200, 1000)
    fill_host(lab, 300)
    agent = lab.enforcer()
    agent.snapshot()
    lab.container("batch", "hold", 600, 50, wait=False)
    agent.wait_for("exit", name="batch", ended_by="agent")
    assert select(agent.records(), "action", action="trim", name="service", applied=True)
    assert service.keyed("memory.stat")["file"] > 170 * MIB
    agent.assert_replay_agrees()
    data.unlink()
