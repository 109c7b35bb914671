"""Finding out who pods are, on each distribution's layout."""

import json

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import GIB, MIB
from tests.harness.lab import hash_of
from tests.harness.pods import add_pod_container

USUAL = "run/containerd"


@pytest.fixture
def full_host(host):
    host.set_memory(4 * GIB, 100 * MIB)
    return host


def report(host, **runtimes):
    records = host.report(runtimes={"containerd_state": host.directory / USUAL, **runtimes})
    return select(records, "container"), [one["name"] for one in select(records, "action", action="terminate")]


def add_system_and_batch_pods(host, state):
    host.add(add_pod_container(state, "proxy", "proxy", oom_score=-997), 400 * MIB)
    host.add(add_pod_container(state, "proxy", None), MIB)
    host.add(add_pod_container(state, "job", "crawler"), 300 * MIB)


@pytest.mark.parametrize("from_a_pod", [False, True])
@pytest.mark.parametrize(
    "place", [USUAL, "run/k3s/containerd", "run/k0s/containerd", "var/snap/microk8s/common/run/containerd"]
)
def test_the_usual_distributions_containerd_is_found(full_host, place, from_a_pod):
    state = full_host.directory / place
    add_system_and_batch_pods(full_host, full_host.proc / "1/root" / state.relative_to("/") if from_a_pod else state)
    containers, victims = report(full_host)
    assert (sorted(one["name"] for one in containers), victims) == (["crawler", "proxy"], ["crawler"])


def test_pods_that_cannot_be_named_are_never_victims_and_check_says_why(full_host):
    add_system_and_batch_pods(full_host, full_host.directory / "unheard-of")
    containers, victims = report(full_host)
    assert ({one["settings"] for one in containers}, victims) == ({"unanswered"}, [])
    agent = full_host.agent(runtimes={"containerd_state": full_host.directory / USUAL})
    assert "NO   name 3 container(s) of pods: their bundles are not under" in agent.command("check").stdout
    agent.start().until(lambda: "`cgwarden check` says why" in agent.messages(), "the warning")
    agent.stop()


def test_pods_under_cri_dockerd_are_named_by_docker(full_host, engine):
    for name, namespace, kind, mib in (
        ("logs", "kube-system", "container", 400),
        ("POD", "jobs", "podsandbox", 1),
        ("crawler", "jobs", "container", 300),
    ):
        full_host.add(f"kubepods/besteffort/pod-{namespace}/{hash_of(name)}", mib * MIB)
        bundle = full_host.directory / USUAL / "io.containerd.runtime.v2.task/moby" / hash_of(name)
        bundle.mkdir(parents=True)
        (bundle / "config.json").write_text(json.dumps({"process": {}}))
        labels = {"pod.name": "pod", "pod.namespace": namespace, "docker.type": kind}
        engine.add(hash_of(name), name, {f"io.kubernetes.{key}": value for key, value in labels.items()})
    containers, victims = report(full_host, docker_socket=engine.server_address)
    assert sorted((one["name"], one["runtime"]) for one in containers) == [("crawler", "docker"), ("logs", "docker")]
    assert victims == ["crawler"]


def test_static_pods_and_kube_system_are_guaranteed_unless_a_rule_says_otherwise(full_host):
    state = full_host.directory / USUAL
    full_host.add(add_pod_container(state, "ingress", "ingress", namespace="kube-system"), 400 * MIB)
    full_host.add(add_pod_container(state, "balancer", "balancer", static=True), 400 * MIB)
    containers, victims = report(full_host)
    assert ([one["class"] for one in containers], victims) == (["guaranteed"] * 2, [])
    rules = [{"name": "ingress", "class": "opportunistic"}]
    records = full_host.report(runtimes={"containerd_state": state}, containers=rules)
    assert [one["name"] for one in select(records, "action", action="terminate")] == ["ingress"]
