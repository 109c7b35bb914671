"""A real, stand-alone kubelet over containerd, with static pods. One story, in order."""

import json
import os
import re
import uuid
from pathlib import Path

import pytest

from tests.harness.agent import parse_lines, select
from tests.harness.cgroups import BUILD, MIB, WORKLOAD, Group, meminfo, oom_kills, until
from tests.harness.machine import configure, import_image, install_package, own_records, seen, sh, wait_for

PODS = Path("/etc/kubernetes/pods")
AGENT_IMAGE = "localhost/cgwarden:0.2.0"
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": str(PODS),
    "cgroupDriver": "systemd",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "resolvConf": "",
    "enableServer": False,
    "healthzPort": 0,
    "makeIPTablesUtilChains": False,
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "systemReserved": {"memory": "350Mi"},
    "kubeReserved": {"memory": "350Mi"},
    "evictionHard": {"memory.available": "1Mi"},
}
CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
"""


def run_pod(name, spec, static=False):
    """With a uid such as the API server gives, a pod passes for one that was scheduled."""
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "shop"} | ({} if static else {"uid": str(uuid.uuid4())}),
        "spec": {"hostNetwork": True, **spec},
    }
    (PODS / f"{name}.json").write_text(json.dumps(pod))


def run_workload(name, workload, static=False, **resources):
    container = {
        "name": name,
        "image": "localhost/workload:1",
        "imagePullPolicy": "Never",
        "command": ["/workload", *workload.split()],
    }
    run_pod(name, {"containers": [container | {"resources": resources}], "restartPolicy": "Never"}, static)


@pytest.fixture(scope="module", autouse=True)
def node():
    install_package()
    configure(mode="enforce", output={"interval": "1s"})
    Path("/etc/containerd/config.toml").write_text(CONTAINERD)
    sh("systemctl start containerd")
    import_image("podman")
    import_image("podman", "localhost/pause:1", """-c 'ENTRYPOINT ["/workload", "sleep"]'""")
    # With no network there is no base image to pull, so this holds the installed binary and its libraries.
    libraries = " ".join(map(os.path.normpath, re.findall(r"/\S+", sh("ldd /usr/bin/cgwarden"))))
    sh(f"tar -ch /usr/bin/cgwarden /usr/lib/locale/C.utf8 {libraries} | podman import - {AGENT_IMAGE}")
    for image in ("localhost/workload:1", "localhost/pause:1", AGENT_IMAGE):
        sh(f"podman save -q {image} | ctr -n k8s.io images import -")
    PODS.mkdir(parents=True)
    Path("/etc/kubernetes/kubelet.json").write_text(json.dumps(KUBELET))
    sh(f"systemd-run --unit kubelet {BUILD}/kubelet --config /etc/kubernetes/kubelet.json --hostname-override n1")


def test_pods_appear_with_their_names_and_keep_kubelet_s_weights():
    run_workload("database", "hold 500", limits={"cpu": "500m", "memory": "600Mi"})
    run_workload("web", "sleep", requests={"cpu": "250m", "memory": "200Mi"})
    run_workload("idle", "sleep")
    until(
        lambda: seen("database") and seen("web") and seen("idle"),
        lambda: sh("journalctl -u kubelet -n 30"),
        timeout_s=180,
    )
    for name, qos, kind in (
        ("database", "Guaranteed", "guaranteed"),
        ("web", "Burstable", "guaranteed"),
        ("idle", "BestEffort", "opportunistic"),
    ):
        record = wait_for("container", name=name)
        assert [record[key] for key in ("pod", "namespace", "qos", "class", "runtime")] == [
            f"{name}-n1",
            "shop",
            qos,
            kind,
            "containerd",
        ]
    assert seen("database")["memory_request_bytes"] == 600 * MIB
    assert seen("web")["memory_request_bytes"] == pytest.approx(200 * MIB, rel=0.02)
    assert {one["name"] for one in select(own_records(), "container", counted=True)} == {"database", "web", "idle"}, (
        "no pause containers"
    )
    assert select(own_records(), "action", reason="shares") == []
    assert Group(seen("database")["cgroup"][1:]).weight == 20, "runc's weight for 500m"


def test_the_database_survives_20_races_under_the_limit_that_kubelet_leaves_for_pods():
    sh(f"systemd-run -u outside {WORKLOAD} hold 30")
    configure(
        mode="enforce",
        output={"interval": "1s"},
        containers=[{"path": "system.slice/outside.service", "class": "opportunistic", "priority": -5}],
    )
    pool = wait_for("pool", cgroup="/kubepods.slice", watched=True)
    assert pool["memory_capacity_bytes"] == pytest.approx(meminfo()["MemTotal"] - 700 * MIB, abs=MIB)
    database = seen("database")["instance"]
    for race in range(20):
        run_workload(f"hog{race}", f"hold 2000 {200 * (race % 2)}")
        assert wait_for("exit", name=f"hog{race}")["ended_by"] == "agent"
        (PODS / f"hog{race}.json").unlink()
    victims = [(one["name"], one["pool"]) for one in select(own_records(), "action", action="terminate")]
    assert victims == [(f"hog{race}", "/kubepods.slice") for race in range(20)]
    assert seen("database")["instance"] == database and seen("idle") and seen("outside.service") and oom_kills() == 0


def test_kubelet_stops_a_paused_pod_without_waiting_out_its_grace():
    run_workload("worker", "spin 250")
    until(lambda: ((seen("worker") or {}).get("memory_unreclaimable_bytes") or 0) >= 250 * MIB)
    run_workload("waiter", "hold 700 100")
    wait_for("action", action="pause", name="waiter", applied=True)
    (PODS / "waiter.json").unlink()
    assert "waiting to stop it" in wait_for("action", action="release", name="waiter", reason="memory")["why"]
    (PODS / "worker.json").unlink()
    until(lambda: not seen("waiter") and not seen("worker"))


def test_a_static_best_effort_pod_is_guaranteed():
    run_workload("balancer", "sleep", static=True)
    assert [wait_for("container", name="balancer")[key] for key in ("qos", "class")] == ["BestEffort", "guaranteed"]
    assert "its pod is static" in sh("cgwarden explain balancer")


def test_the_daemonset_s_pod_spec_works_as_a_static_pod():
    sh("systemctl stop cgwarden")
    config_map, daemon_set = json.loads((BUILD / "daemonset.json").read_text())
    spec = daemon_set["spec"]["template"]["spec"]
    # A static pod cannot use a ConfigMap, and this node has no pod network.
    Path("/etc/pod-config").mkdir()
    Path("/etc/pod-config/cgwarden.toml").write_text(config_map["data"]["cgwarden.toml"].replace("observe", "enforce"))
    spec["volumes"][0] = {"name": "config", "hostPath": {"path": "/etc/pod-config"}}
    # Without this mount the pods have to be named as on k3s, through process 1.
    mounts = spec["containers"][0]["volumeMounts"]
    mounts[:] = [mount for mount in mounts if mount["name"] != "containerd"]
    run_pod("agent", spec)

    def pod_records():
        return parse_lines(
            sh("cat /var/log/pods/shop_agent*/cgwarden/*.log | grep ' stdout F ' | cut -d' ' -f4-", check=False)
        )

    until(
        lambda: select(pod_records(), "container", name="database", pod="database-n1"),
        lambda: sh("journalctl -u kubelet -n 30; tail /var/log/pods/shop_agent*/*/*", check=False),
    )
    assert select(pod_records(), "container", name="cgwarden")[0]["holds_agent"]
    run_workload("second-hog", "hold 2000 200")
    until(lambda: select(pod_records(), "exit", name="second-hog", ended_by="agent"), lambda: pod_records()[-5:])
    assert seen("database")
