"""Who is taken for memory, and who is not. Containers named batch* are opportunistic."""

import os
import signal

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import MIB, PATIENCE_S, WORKLOAD, until
from tests.harness.pods import add_pod_container


def idle_jobs(lab, count, mib=3):
    """Newer than what came before them and under their requests, as after `docker run -m`."""
    return [lab.container(f"batch-idle{index}", "hold", mib, limit=64 * MIB) for index in range(count)]


def assert_only_victim(agent, name, others):
    agent.wait_for("exit", name=name, ended_by="agent")
    agent.snapshot()
    assert agent.victims() == [name]
    assert all(group.is_alive() for group in others)


@pytest.mark.parametrize("mib_per_s", [20, 0])
def test_an_old_job_that_grows_within_its_limit_goes_before_newer_idle_ones(lab, mib_per_s):
    grower = lab.container("batch", "--wait", "hold", 190, mib_per_s, limit=200 * MIB)
    idle = idle_jobs(lab, 10)
    agent = lab.enforcer(70)
    grower.go()
    assert_only_victim(agent, "batch", idle)


@pytest.mark.parametrize("kind", ["memfd", "shared", "unlinked", "sysv", "private tmpfs"])
def test_shared_memory_at_rest_that_dies_with_its_holder_is_a_gain(lab, shared_memory, kind):
    holder = lab.container("batch")
    if kind == "private tmpfs":
        script = f"mount -t tmpfs none {shared_memory} && exec {WORKLOAD} hold 60 0 {shared_memory}/file"
        holder.start("exec", "unshare", "--mount", "sh", "-c", script)
    else:
        holder.start("hoard", kind, 60, 0, shared_memory, prefix=["unshare", "--ipc"])
    idle = [lab.container(f"batch-idle{index}", "hold", 5) for index in range(2)]
    # The node never fills, so a holder that is slow to exit costs nobody else.
    agent = lab.enforcer(210, preemption={"memory_threshold": 0.5})
    assert agent.containers()["batch"]["memory_shared_own_bytes"] == pytest.approx(60 * MIB, abs=2 * MIB)
    lab.container("web", "hold", 60, 100)
    assert_only_victim(agent, "batch", idle)


def test_the_holder_of_a_memfd_is_known_at_the_very_first_decision(lab):
    lab.container("batch", "hoard", "memfd", 60)
    idle = idle_jobs(lab, 2, mib=5)
    assert_only_victim(lab.enforcer(70), "batch", idle)


def test_a_system_v_segment_of_the_host_s_outlives_its_holder_and_is_no_gain(lab):
    lab.container("batch", "hoard", "sysv", 4)
    assert lab.agent().containers()["batch"]["memory_shared_own_bytes"] == 0


def test_a_slow_hog_in_tmpfs_shows_its_growth_at_the_decision(lab, shared_memory):
    hog = lab.container("batch", "--wait", "hold", 200, 20, shared_memory / "file", limit=300 * MIB)
    idle = idle_jobs(lab, 2, mib=5)
    agent = lab.enforcer(50)
    hog.go()
    assert_only_victim(agent, "batch", idle)
    action = agent.wait_for("action", action="terminate")
    assert select(agent.records(), "container", name="batch", seq=action["seq"])[0]["memory_shared_growth_bytes"] > MIB


def test_the_freed_parts_of_transparent_huge_pages_cost_nobody(lab):
    job = lab.container("batch", "hoard", "sparse", 160)
    agent = lab.enforcer(80)
    record = agent.containers(after=3)["batch"]
    print(f"charged {record['memory_usage_bytes'] / MIB:.0f} MiB")
    assert 9 * MIB < record["memory_unreclaimable_bytes"] < 20 * MIB
    assert agent.preemptions() == [] and job.is_alive()


def test_a_job_that_outlives_sigterm_is_released_when_the_spike_has_passed(lab):
    job = lab.container("batch", "--ignore-term", "hold", 40)
    agent = lab.enforcer(150, preemption={"grace": "3s", "memory_threshold": 0.5})
    spike = lab.container("web", "hold", 40)
    agent.wait_for("action", action="terminate")
    spike.end()
    assert "the need has gone" in agent.wait_for("action", action="release", applied=True)["why"]
    until(lambda: job.weight == 1)
    assert agent.containers()["batch"]["state"] == "running"
    assert agent.preemptions() == [("terminate", "batch"), ("release", "batch")] and job.is_alive()


@pytest.mark.parametrize("starved_by", ["weight", "cpu.idle"])
def test_a_starved_victim_gets_the_cpu_to_exit_whoever_starved_it(lab, starved_by):
    job = lab.container("batch", "--ignore-term", "hold", 40)
    if starved_by == "weight":
        job.weight = 1
    else:
        job.write("cpu.idle", 1)
    agent = lab.enforcer(30, preemption={"grace": "2s"})
    assert agent.wait_for("action", action="terminate")["cpu_weight_target"] == 100
    until(lambda: (job.weight, job.read("cpu.idle")) == (100, "0"))
    assert agent.wait_for("action", action="kill")["cpu_weight_target"] == 10_000
    assert job.processes[0].wait(PATIENCE_S) == -signal.SIGKILL
    until(lambda: job.weight == 1 if starved_by == "weight" else job.read("cpu.idle") == "1")


def test_a_sandbox_that_holds_its_pod_s_memory_is_a_container_and_a_pause_is_not(lab):
    state = lab.directory / "containerd"
    pause = lab.group(add_pod_container(state, "small", None), "sleep")
    neighbour = lab.group(add_pod_container(state, "small", "app"), "hold", 10)
    sandbox = lab.group(add_pod_container(state, "gvisor", None), "--wait", "hoard", "memfd", 80)
    agent = lab.enforcer(130, runtimes={"containerd_state": state})
    assert list(agent.containers()) == ["app"]
    sandbox.go()
    agent.wait_for("container", name="gvisor", pod="gvisor")
    lab.container("web", "hold", 60, 100)
    assert_only_victim(agent, "gvisor", [pause, neighbour])


def test_a_pod_s_container_that_comes_back_under_a_new_id_goes_first_again(lab):
    state = lab.directory / "containerd"
    agent = lab.enforcer(120, runtimes={"containerd_state": state})
    lab.group(add_pod_container(state, "job", "worker"), "hold", 200, 200, wait=False)
    agent.wait_for("exit", name="worker", ended_by="agent")
    lab.group(add_pod_container(state, "job", "worker", life=1), "hold", 20)
    # By every other rule this one would go first: it is newer, larger, and has grown more.
    other = lab.group(add_pod_container(state, "other", "app"), "hold", 50)
    agent.snapshot(after=5)
    lab.container("web", "hold", 50, 100)
    agent.until(lambda: len(agent.victims()) >= 2, "the second victim")
    assert agent.victims() == ["worker", "worker"] and other.is_alive()


def test_a_kill_never_rests_on_the_old_figure_of_an_idle_container(lab, shared_memory):
    lab.container("database", "hold", 60, 0, shared_memory / "file")
    job = lab.container("batch", "--wait", "hold", 60, 200)
    agent = lab.enforcer(100)
    # Its first refresh is then over, and the next is seconds away.
    agent.until(
        lambda: (
            select(agent.records(), "container", name="database")[-1]["memory_read_ms"]
            > select(agent.records(), "node")[0]["monotonic_ms"] + 1500
        ),
        "the refresh",
    )
    os.truncate(shared_memory / "file", 0)
    agent.snapshot()
    job.go()
    agent.until(lambda: agent.containers()["batch"]["memory_unreclaimable_bytes"] > 58 * MIB, "the job's growth")
    assert agent.preemptions() == [] and job.is_alive()
