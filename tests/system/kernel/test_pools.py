"""Memory limits above containers."""

import os
import urllib.request

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import GIB, MIB, V2, cores_used, oom_kills, until
from tests.harness.lab import hash_of

ELSEWHERE = {"path": "other/*", "class": "opportunistic", "priority": -5}


def pools(agent):
    seq = agent.snapshot()[1]["seq"]
    return {one["cgroup"]: one for one in select(agent.records(), "pool", seq=seq)}


@pytest.mark.parametrize("full_of_cache", [False, True])
def test_a_hog_under_a_parent_s_limit_goes_before_the_kernel_acts_and_nobody_outside_is_touched(lab, full_of_cache):
    lab.group("apps", limit=300 * MIB)
    others = [lab.container("database", "hold", 60), lab.group("other/calm", "hold", 20)]
    if full_of_cache:
        path = f"/var/tmp/cgwarden-test-{hash_of(str(lab.directory))[:8]}"
        others.append(lab.container("reader", "cache", 220, path))
    kills_before = oom_kills()
    agent = lab.enforcer(rules=[ELSEWHERE], interval="1s", preemption={"memory_threshold": 0.5})
    agent.reload(interval="1h")
    agent.snapshot(after=1)
    try:
        lab.container("batch", "hold", 900, 100, wait=False)
        assert agent.wait_for("exit", name="batch")["ended_by"] == "agent"
    finally:
        if full_of_cache:
            os.unlink(path)
    action = agent.wait_for("action", action="terminate", pool="/apps", applied=True)
    assert "the pool /apps uses" in action["why"] and action["memory_unreclaimable_bytes"] > 70 * MIB
    assert agent.victims() == ["batch"] and all(group.is_alive() for group in others) and oom_kills() == kills_before


def test_a_limit_is_followed_as_it_comes_changes_and_goes_and_is_shown_everywhere(lab):
    parent = lab.group("apps")
    groups = [lab.container("database", "hold", 60), lab.container("web", "sleep")]
    agent = lab.enforcer(output={"prometheus": "127.0.0.1:19878"}, preemption={"memory_threshold": 0.5})
    assert pools(agent) == {}
    parent.limit_memory(400 * MIB)
    pool = pools(agent)["/apps"]
    assert (pool["memory_capacity_bytes"], pool["containers"], pool["watched"]) == (400 * MIB, 2, False)
    assert pool["memory_used_bytes"] == pytest.approx(60 * MIB, abs=4 * MIB)

    lab.container("batch", "hold", 40)
    assert pools(agent)["/apps"]["watched"]
    assert "of 400 MiB in /apps" in agent.command("status").stdout
    assert "of 400 MiB, headroom" in agent.command("explain", "batch").stdout
    page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://127.0.0.1:19878/metrics").read()
    assert b'cgwarden_pool_memory_capacity_bytes{pool="/apps"} %d' % (400 * MIB) in page

    parent.limit_memory(160 * MIB)
    agent.wait_for("exit", name="batch", ended_by="agent")
    parent.limit_memory("max" if V2 else -1)
    assert pools(agent) == {} and all(group.is_alive() for group in groups)


def test_a_launch_is_admitted_only_as_far_as_its_pool_has_room(lab):
    lab.group("apps", limit=200 * MIB)
    lab.container("database", "hold", 64)
    lab.container("batch", "sleep")
    agent = lab.enforcer()

    def admit(size, *more, status):
        return agent.command("admit", "--memory", size, "--class", "opportunistic", *more, status=status).stderr

    assert "the whole pool /apps has 200 MiB" in admit("201M", "--wait", "1h", status=3)
    admit("100M", status=0)
    assert "the pool /apps has room for 2" in admit("100M", "--cgroup-parent", "/apps/", status=3)
    admit("201M", "--cgroup-parent", "/other", status=0)
    assert "path from the cgroup root" in admit("1M", "--cgroup-parent", "apps", status=2)


def test_the_limit_of_a_parent_with_one_container_is_that_container_s(lab):
    lab.group("apps", limit=GIB)
    lab.container("web", "sleep")
    agent = lab.agent()

    def limit_and_request():
        return [agent.containers()["web"][f"memory_{what}_bytes"] for what in ("limit", "request")]

    assert limit_and_request() == [GIB, GIB] and pools(agent) == {}
    second = lab.container("second", "sleep")
    assert limit_and_request() == [None, None] and list(pools(agent)) == ["/apps"]
    second.remove()
    assert limit_and_request() == [GIB, None], "room that others come and go in is nobody's request"


@pytest.mark.parametrize("layout", ["system.slice/{}.service/libpod-payload-{}", "ecs/{}/{}"])
def test_the_weight_of_a_quadlet_service_or_an_ecs_task_goes_on_the_parent(lab, layout):
    paths = [layout.format(name, hash_of(name)) for name in ("web", "batch")]
    parents = [lab.group(path.rpartition("/")[0], limit=GIB) for path in paths]
    groups = [lab.group(path, "spin") for path in paths]
    for group in groups:
        os.sched_setaffinity(group.processes[0].pid, {min(os.sched_getaffinity(0))})
    rules = [{"path": paths[0], "class": "guaranteed"}, {"path": paths[1], "class": "opportunistic"}]
    agent = lab.enforcer(rules=rules, shares={"memory_per_core": "512M"})
    until(lambda: [group.weight for group in parents + groups] == [200, 1, 100, 100])
    web, batch = cores_used(groups, 0.5)
    assert batch < web / 10

    # With company, the container's own weight is the one that counts.
    lab.group(layout.format("batch", hash_of("sidecar")), "sleep")
    until(lambda: (parents[1].weight, groups[1].weight) == (100, 1))
    agent.stop()
    agent.command("restore")
    assert {group.weight for group in parents + groups} == {100}
