"""Pods as containerd leaves them on a node: a cgroup's path, and a bundle."""

import json
import uuid

from tests.harness.lab import hash_of


def add_pod_container(state, pod, name, namespace="shop", life=0, static=False, oom_score=1000):
    """Writes the bundle of a BestEffort pod's container, or with no name of its sandbox. Returns the cgroup's path."""
    container_id = hash_of(f"{pod}/{name}/{life}")
    notes = {
        "io.kubernetes.cri.container-type": "container" if name else "sandbox",
        "io.kubernetes.cri.sandbox-name": pod,
        "io.kubernetes.cri.sandbox-namespace": namespace,
    } | ({"io.kubernetes.cri.container-name": name} if name else {})
    bundle = state / "io.containerd.runtime.v2.task/k8s.io" / container_id
    bundle.mkdir(parents=True)
    (bundle / "config.json").write_text(json.dumps({"annotations": notes, "process": {"oomScoreAdj": oom_score}}))
    uid = uuid.UUID(hash_of(pod)[:32])
    return f"kubepods/besteffort/pod{uid.hex if static else uid}/{container_id}"
