"""Weights, on a real scheduler."""

import os
import signal

from pytest import approx

from tests.harness.agent import select
from tests.harness.cgroups import GIB, cores_used, until
from tests.harness.lab import hash_of


def wait_for_split(groups, is_right):
    """A virtual core that stands still charges that time to whoever was running, so one right stretch is enough."""
    tries = []
    until(lambda: tries.append(cores_used(groups, 3)) or is_right(*tries[-1]), lambda: f"the split, after {tries}")


def test_8_16_and_32_gib_split_the_cpu_1_2_4(lab):
    groups = [lab.container(f"{size}g", limit=size * GIB) for size in (8, 16, 32)]
    for group in groups:
        os.sched_setaffinity(group.start("spin").pid, {0})
    lab.enforcer()
    until(lambda: [group.weight for group in groups] == [200, 400, 800])
    wait_for_split(groups, lambda small, medium, large: (medium, large) == approx((2 * small, 4 * small), rel=0.1))


def test_small_containers_lose_nothing_to_an_unweighted_neighbour_and_do_not_starve_it(lab):
    small, large = (lab.group(f"host/{mib}m", limit=mib * GIB // 1024) for mib in (256, 768))
    groups = (small, large, lab.group("host/sshd"))
    for group in groups:
        os.sched_setaffinity(group.start("spin").pid, {0})
    agent = lab.enforcer(rules=[{"path": "host/*m"}])
    # A first sample that catches them unevenly lifts them too far for a while.
    until(lambda: small.weight + large.weight <= 250 and large.weight >= 150, timeout_s=60)
    agent.snapshot()
    wait_for_split(
        groups, lambda *cores: cores[1] == approx(3 * cores[0], rel=0.1) and 0.27 < cores[2] / sum(cores) < 0.36
    )
    assert "against neighbours that the agent does not weight" in " ".join(
        agent.command("explain", "256m").stdout.split()
    )

    large.processes[0].send_signal(signal.SIGSTOP)
    until(lambda: small.weight >= 100 and large.weight == approx(3 * small.weight, rel=0.02))
    assert agent.command("explain", "256m").stdout.count("set_weight") == 1, "earlier weights are not kept"


def test_with_no_unweighted_neighbour_weights_are_not_scaled(lab):
    web = lab.container("web", "spin", limit=GIB // 2)
    lab.container("batch", "spin")
    lab.enforcer().snapshot(after=4)
    assert web.weight == 13


def test_the_ratio_holds_at_both_extremes(lab):
    groups = [lab.container(f"{size}g", "sleep", limit=size * GIB) for size in (512, 1024)]
    groups.append(lab.container("tiny", "sleep", limit=GIB // 64))
    lab.enforcer()
    until(lambda: [group.weight for group in groups] == [5000, 10000, 1])
    groups[1].remove()
    until(lambda: groups[0].weight == 10000)


def test_only_default_weights_are_taken_and_restore_gives_them_back(lab):
    plain, chosen, forced = (lab.container(name, "sleep", limit=8 * GIB) for name in ("plain", "chosen", "forced"))
    no_request, batch = lab.container("none", "sleep"), lab.container("batch", "sleep", limit=32 * GIB)
    pod = lab.group(f"kubepods/pod1/{hash_of('pod')}", "sleep", limit=8 * GIB)
    chosen.weight = forced.weight = 700
    groups = (plain, chosen, forced, no_request, batch, pod)
    agent = lab.enforcer(rules=[{"path": "apps/forced", "shares": True}])
    agent.snapshot()
    assert [group.weight for group in groups] == [200, 700, 200, 100, 1, 100]
    assert "already running" in agent.command("restore", status=1).stderr

    agent.stop()
    plain.limit_memory(16 * GIB)
    agent.start().snapshot()
    assert plain.weight == 400, "a restarted agent knows its own weights"
    batch.weight = 50
    agent.snapshot()
    agent.stop()
    agent.command("restore")
    assert [group.weight for group in groups] == [100, 700, 700, 100, 50, 100]


def test_observe_says_each_weight_once_and_a_reload_switches_both_ways(lab):
    group = lab.container("web", "sleep", limit=8 * GIB)
    agent = lab.agent()
    agent.snapshot(after=4)
    assert [(one["cpu_weight_target"], one["applied"]) for one in select(agent.records(), "action")] == [(200, False)]
    assert group.weight == 100
    agent.reload(mode="enforce")
    until(lambda: group.weight == 200)
    agent.reload(mode="observe")
    until(lambda: group.weight == 100)


def test_a_weight_that_is_reset_is_repaired(lab):
    group = lab.container("web", "sleep", limit=8 * GIB)
    lab.enforcer()
    for _ in range(2):
        until(lambda: group.weight == 200)
        group.weight = 100


def test_the_weight_goes_on_the_scope_and_not_on_crun_s_child(lab):
    scope = lab.group(f"machine.slice/libpod-{hash_of('web')}.scope")
    child = lab.group(f"{scope.path}/container", "sleep", limit=8 * GIB)
    lab.enforcer()
    until(lambda: scope.weight == 200)
    assert child.weight == 100


def test_an_idle_group_is_somebody_s_choice(lab):
    idle, forced = (lab.container(name, "sleep", limit=8 * GIB) for name in ("idle", "forced"))
    for group in (idle, forced):
        group.write("cpu.idle", 1)
    agent = lab.enforcer(rules=[{"path": "apps/forced", "shares": True}])
    until(lambda: forced.weight == 200)
    assert idle.read("cpu.idle") == "1"
    agent.reload(mode="observe")
    until(lambda: forced.read("cpu.idle") == "1")


def test_cores_guaranteed_is_worked_up_through_the_parents(lab):
    lab.group("top/rival", "sleep").weight = 300
    lab.group("top/empty").weight = 5000
    for name, weight in (("a", 100), ("b", 400)):
        lab.group(f"top/pool/{name}", "sleep").weight = weight
    lab.group("top/capped", "sleep").quota_cores = 0.01
    containers = lab.agent(rules=[{"path": "top/pool/*"}, {"path": "top/capped"}]).containers()
    # On v2 the tests themselves run in a sibling of "top".
    top_cores = os.cpu_count() / (2 if os.path.exists("/sys/fs/cgroup/harness") else 1)
    assert containers["a"]["cores_guaranteed"] == approx(top_cores / 5 / 5)
    assert containers["b"]["cores_guaranteed"] == approx(top_cores / 5 * 4 / 5)
    assert containers["capped"]["cores_guaranteed"] == 0.01
