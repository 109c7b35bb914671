"""A service's page cache, beside batch work that wants the memory."""

import signal
from pathlib import Path

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import MIB, Group, oom_kills, until

DATA = Path("/var/tmp/hot-set")
MGLRU = Path("/sys/kernel/mm/lru_gen/enabled")


@pytest.fixture
def database(lab):
    """It has 100 MiB of cache, in a pool of 200."""
    lab.group("apps", limit=200 * MIB)
    yield lab.container("database", "cache", 100, DATA, request=120 * MIB)
    DATA.unlink()


@pytest.fixture(params=["y", "n"])
def with_and_without_mglru(request):
    before = MGLRU.read_text()
    MGLRU.write_text(request.param)
    yield
    MGLRU.write_text(before)


def cache_mib(group):
    return group.keyed("memory.stat")["file"] / MIB


def test_a_leak_is_ended_before_it_takes_the_cache_in_use(with_and_without_mglru, lab, database):
    database.start("browse", DATA, 100, 1000)
    agent = lab.enforcer()
    agent.snapshot()
    lab.container("batch", "hold", 400, 30, wait=False)
    agent.wait_for("exit", name="batch", ended_by="agent")
    assert cache_mib(database) > 80
    assert agent.containers()["database"]["memory_cache_in_use_bytes"] > 80 * MIB
    agent.assert_replay_agrees()


def test_cache_that_nobody_reads_is_lent(lab, database):
    database.start("browse", DATA, 1, 1000)
    agent = lab.enforcer()
    agent.snapshot()
    job = lab.container("batch", "hold", 105, 50)
    until(lambda: job.quota_cores is None)
    assert job.is_alive() and cache_mib(database) < 95 and agent.victims() == []


def test_a_job_s_cache_is_trimmed_once_the_kernel_has_taken_protected_cache(lab, database):
    database.start("browse", DATA, 1, 1000)
    scanned = DATA.with_name("scanned")
    job = lab.group("work/job", "cache", 120, scanned)
    agent = lab.enforcer(rules=[{"path": "work/job", "class": "opportunistic"}])
    agent.wait_for("action", action="rank", name="database", applied=True)
    assert agent.containers(after=3)["job"]["memory_cache_bytes"] > 100 * MIB
    Group("apps").write("memory.reclaim", 10 * MIB)
    agent.wait_for("action", action="trim", name="job", applied=True)
    assert cache_mib(job) < 70 and job.is_alive()
    agent.assert_replay_agrees()
    scanned.unlink()


def test_cache_under_memory_min_is_not_available(lab, database):
    database.write("memory.min", 120 * MIB)
    kills_before = oom_kills()
    job = lab.container("batch", "--wait", "hold", 150, 50)
    agent = lab.enforcer()
    agent.snapshot()
    job.go()
    agent.wait_for("exit", name="batch", ended_by="agent")
    assert oom_kills() == kills_before and database.is_alive()


def test_a_service_that_thrashes_within_its_own_limit_costs_batch_work_nothing(lab, database):
    database.limit_memory(20 * MIB)
    database.start("browse", DATA, 100, 1000)
    job = lab.container("batch", "hold", 150)
    agent = lab.enforcer()
    agent.until(lambda: agent.containers()["database"]["memory_refault_bytes"] > 5 * MIB, "refaults")
    assert job.is_alive() and agent.preemptions() == []


def test_protection_goes_through_the_ancestors_spares_no_batch_work_and_is_undone_after_a_crash(lab, database):
    job, chosen = lab.container("batch", "sleep"), lab.container("chosen", "sleep", request=50 * MIB)
    chosen.write("memory.low", 8 * MIB)
    agent = lab.enforcer()

    def low_mib():
        return [int(group.read("memory.low")) // MIB for group in (Group("apps"), database, job, chosen)]

    until(lambda: low_mib()[1] == 120)
    assert 100 <= low_mib()[0] < 110 and low_mib()[2:] == [0, 8]
    agent.wait_for("action", action="rank", name="database", applied=True)
    assert not select(agent.records(), "action", action="rank", name="chosen")
    agent.stop(signal.SIGKILL)
    agent.command("restore")
    assert low_mib() == [0, 0, 0, 8]
