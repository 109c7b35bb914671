"""Hosts that cannot be staged here, as directories of files."""

import json
import os
import sqlite3
import time

import pytest
from pytest import approx

from tests.harness.agent import select
from tests.harness.cgroups import GIB, MIB
from tests.harness.fake_host import FakeHost
from tests.harness.lab import hash_of

BATCH = [{"path": "batch", "class": "opportunistic"}]
ID = hash_of("app")


def actions(host):
    host.add("batch", GIB)
    return [one["action"] for one in select(host.report(containers=BATCH), "action", reason="memory")]


def test_free_memory_is_not_available_memory(host):
    host.set_memory(100 * GIB, 60 * GIB, MemFree=GIB)
    assert actions(host) == []
    host.set_memory(100 * GIB, 4 * GIB + 900 * MIB)
    assert actions(host) == ["terminate"]


@pytest.mark.parametrize("hierarchies", [(), ("memory", "cpu,cpuacct")])
@pytest.mark.parametrize(("stale_mib", "reported_mib"), [(10, 300), (900, 300), (330, 330)])
def test_a_parent_s_stale_statistics_give_way_to_its_leaves(tmp_path, hierarchies, stale_mib, reported_mib):
    host = FakeHost(tmp_path / "host", hierarchies)
    usage = f"{330 * MIB}\n"
    files = {"memory_current": usage, "memory_usage_in_bytes": usage, "cgroup_subtree_control": "cpu memory\n"}
    host.add("batch", stale_mib * MIB, **files)
    host.add("batch/a", 100 * MIB)
    host.add("batch/b", 5 * MIB, cgroup_subtree_control="memory\n")
    host.add("batch/b/c", 200 * MIB)
    assert host.containers(containers=BATCH)["batch"]["memory_unreclaimable_bytes"] == reported_mib * MIB


def test_v1_hierarchies_that_go_one_by_one_keep_the_totals_and_raise_no_alarm(tmp_path_factory):
    host = FakeHost(tmp_path_factory.mktemp("host"), ("memory", "cpu,cpuacct"))
    host.add("batch", cpu_us=7_000_000)
    agent = host.agent(containers=BATCH).start()
    try:
        (host.root / "cpu,cpuacct/batch").rename(host.directory / "old-cpu")
        record = agent.containers()["batch"]
        assert (record["cpu_time_ms"], record["cpu_percent"]) == (7000, None)
        (host.root / "memory/batch").rename(host.directory / "old-memory")
        assert agent.wait_for("exit", name="batch")["cpu_time_ms"] == 7000
    finally:
        agent.stop()
    assert agent.messages() == ""


def test_zfs_s_cache_counts_as_available(host):
    host.set_memory(100 * GIB, 2 * GIB)
    (host.proc / "spl/kstat/zfs").mkdir(parents=True)
    (host.proc / "spl/kstat/zfs/arcstats").write_text(
        f"name type data\nc_min    4    {4 * GIB}\nsize    4    {50 * GIB}\n"
    )
    assert actions(host) == []
    assert select(host.report(), "node")[0]["host_memory_available_bytes"] == 48 * GIB


def test_free_pages_on_per_cpu_lists_come_before_a_kill(host):
    pages = GIB // os.sysconf("SC_PAGE_SIZE")
    (host.proc / "zoneinfo").write_text(f"  pagesets\n    cpu: 0\n  count: {pages}\n    cpu: 1\n  count: {3 * pages}\n")
    host.set_memory(100 * GIB, 3 * GIB)
    assert actions(host) == []
    assert select(host.report(), "node")[0]["host_memory_returnable_bytes"] == 4 * GIB
    host.set_memory(100 * GIB, GIB // 2)
    assert actions(host) == ["terminate"]


def test_reading_again_before_a_kill_loses_no_growth_in_shared_memory(host):
    def share(mib):
        (host.directory / "next").write_text(f"anon 0\nshmem {mib * MIB}\ninactive_file 0\n")
        (host.directory / "next").rename(host.root / "batch/memory.stat")

    host.add("batch")
    host.add("batch-idle", 10 * MIB)
    share(80)
    rules = [{"path": "batch*", "class": "opportunistic"}]
    agent = host.agent(containers=rules, node={"memory": "110M"}).start()
    share(100)
    action = agent.wait_for("action", action="terminate")
    agent.stop()
    assert (action["name"], action["memory_gain_bytes"]) == ("batch", 20 * MIB)


def test_the_node_s_figures_come_from_meminfo_less_huge_pages(host):
    host.set_memory(100 * GIB, 3 * GIB, Hugetlb=50 * GIB)
    node = select(host.report(), "node")[0]
    assert (node["memory_capacity_bytes"], node["host_memory_bytes"], node["reclaim_memory_bytes"]) == (
        50 * GIB,
        50 * GIB,
        0,
    )


@pytest.mark.parametrize(
    "hierarchies", [("memory", "cpu", "cpuacct"), ("memory", "cpu,cpuacct", "unified"), ("cpu,cpuacct,memory",)]
)
def test_v1_controllers_apart_or_together(tmp_path, hierarchies):
    host = FakeHost(tmp_path, hierarchies)
    host.add(f"docker/{ID}", cpu_shares="2048\n", memory_soft_limit_in_bytes=f"{8 * GIB}\n")
    record = host.containers()[f"docker/{ID}"]
    assert (record["cpu_time_ms"], record["memory_unreclaimable_bytes"], record["cpu_weight"]) == (1000, 100 * MIB, 200)
    assert (record["memory_limit_bytes"], record["cores_entitled"]) == (None, 2)


def test_a_counter_that_falls_gives_no_rate(host):
    host.add("batch", cpu_us=5_000_000)
    agent = host.agent(containers=BATCH).start()
    host.add("batch", cpu_us=1)
    agent.wait_for("container", cpu_time_ms=0, cpu_percent=0)
    agent.stop()
    assert {one["cpu_percent"] for one in select(agent.records(), "container")} <= {0, None}


def test_a_huge_step_is_divided_by_the_time_between_its_own_reads(host):
    host.add("batch", cpu_us=0)
    agent = host.agent(containers=BATCH, interval="500ms").start()
    (host.root / "batch/cpu.stat").write_text(f"usage_usec {256 * 60 * 10**6}\n")
    record = agent.wait_for("container", cpu_time_ms=256 * 60_000)
    agent.stop()
    assert record["cpu_percent"] == approx(256 * 60 * 100 / 0.5, rel=0.1)


def test_only_online_cpus_count(lab):
    online = lab.directory / "online"
    online.write_text("0-3,6\n")
    script = f'mount --bind {online} /sys/devices/system/cpu/online && exec "$@"'
    agent = lab.prepare_agent().start(prefix=["unshare", "--mount", "sh", "-c", script, "_"])
    assert agent.snapshot()[1]["cores"] == 5
    online.write_text("0-1\n")
    assert agent.snapshot()[1]["cores"] == 2


def test_the_root_s_statistics_and_unknown_files_are_never_opened(host):
    host.add("batch")
    # Opening one of these would block for ever.
    for path in ("memory.stat", "cpu.stat", "batch/cpu.pressure"):
        os.mkfifo(host.root / path)
    assert list(host.containers(containers=BATCH)) == ["batch"]


@pytest.mark.parametrize("text", [None, "", "anon 12", "\0\0\0\n", "max\n", "-5\n"])
def test_missing_empty_and_cut_off_files_give_null_and_no_kill(host, text):
    host.set_memory(100 * GIB, GIB)
    host.add(
        "batch", memory_stat=text, memory_current=text, cpu_stat=text, cpu_weight=text, memory_max=text, cpu_max=text
    )
    records = host.report(containers=BATCH)
    record = select(records, "container")[0]
    assert {
        record[key]
        for key in (
            "memory_unreclaimable_bytes",
            "memory_usage_bytes",
            "cpu_percent",
            "cpu_weight",
            "memory_limit_bytes",
        )
    } == {None}
    assert [one["action"] for one in select(records, "action")] == ["no_victim"]


def test_cri_o_s_bundles_name_containers_and_hide_sandboxes(host):
    pod = "kubepods/besteffort/pod1"
    notes = {
        "io.kubernetes.container.name": "app",
        "io.kubernetes.pod.name": "web-0",
        "io.kubernetes.pod.namespace": "shop",
        "io.kubernetes.cri-o.ImageName": "web:1",
        "io.kubernetes.cri-o.Labels": '{"cgwarden.priority": "4"}',
    }
    for container_id, annotations in (
        (ID, notes),
        (hash_of("pause"), {"io.kubernetes.cri-o.ContainerType": "sandbox"}),
    ):
        host.add(f"{pod}/crio-{container_id}", MIB)
        bundle = host.directory / f"crio/overlay-containers/{container_id}/userdata"
        bundle.mkdir(parents=True)
        (bundle / "config.json").write_text(json.dumps({"annotations": annotations}))
    (record,) = host.containers(runtimes={"crio_state": host.directory / "crio"}).values()
    assert [record[key] for key in ("name", "pod", "namespace", "image", "qos", "class", "priority")] == [
        "app",
        "web-0",
        "shop",
        "web:1",
        "BestEffort",
        "opportunistic",
        4,
    ]


def test_podman_s_sqlite_store_and_a_damaged_bolt_one(host):
    host.add(f"machine.slice/libpod-{ID}.scope")
    with sqlite3.connect(host.directory / "db.sql") as store:
        store.execute("CREATE TABLE ContainerConfig (ID TEXT PRIMARY KEY, Name TEXT, PodID TEXT, JSON TEXT)")
        config = {"name": "web", "rootfsImageName": "web:1", "labels": {"cgwarden.class": "opportunistic"}}
        store.execute("INSERT INTO ContainerConfig VALUES (?, 'web', NULL, ?)", (ID, json.dumps(config)))
    (record,) = host.containers(runtimes={"podman_storage": host.directory}).values()
    assert (record["name"], record["image"], record["class"]) == ("web", "web:1", "opportunistic")

    (host.directory / "libpod").mkdir()
    (host.directory / "libpod/bolt_state.db").write_bytes(b"x" * 9000)
    (record,) = host.containers(runtimes={"podman_storage": host.directory}).values()
    assert (record["name"], record["settings"]) == (None, "unanswered")


def test_a_user_s_cgroup_cannot_borrow_the_identity_of_root_s_container(host, engine):
    engine.add(ID, "database")
    impostor = f"user.slice/user-1000.slice/user@1000.service/docker-{ID}.scope"
    for path in (f"docker/{ID}", impostor):
        host.add(path)
    containers = host.containers(runtimes={"docker_socket": engine.server_address})
    assert (containers[f"docker/{ID}"]["name"], containers[impostor]["name"]) == ("database", None)
    assert len({one["id"] for one in containers.values()}) == 2


def test_a_tree_that_is_removed_and_made_again(host):
    host.add("batch")
    agent = host.agent(containers=BATCH).start()
    host.remove("batch")
    agent.wait_for("exit", name="batch")
    time.sleep(0.1)
    host.add("batch", 5 * MIB)
    agent.wait_for("container", memory_unreclaimable_bytes=5 * MIB)
    agent.stop()
