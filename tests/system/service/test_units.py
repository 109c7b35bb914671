"""What enforce mode does to systemd's units, and what it leaves alone. The package runs under its hardened unit."""

import ctypes
import os
import struct
import subprocess
from pathlib import Path

import pytest

from tests.harness.cgroups import GIB, MIB, V2, WORKLOAD, Group, until
from tests.harness.machine import CONFIG, OPPORTUNISTIC, configure, prepare_machine, run_container, seen, sh, wait_for


@pytest.fixture(scope="module", autouse=True)
def machine():
    prepare_machine()
    sh("docker ps -q | xargs -r docker rm -f; podman rm -fa -t 0")


def preempt(unit):
    rule = {"path": f"system.slice/{unit}", "class": "opportunistic"}
    configure(mode="enforce", node={"memory": "60M"}, containers=[rule])


def show(unit, name):
    return sh(f"systemctl show {unit} --value -p {name}")


@pytest.mark.parametrize(
    ("unit", "workload", "result"),
    [
        pytest.param("backup", "--default-term hold 100", "signal", marks=pytest.mark.also_on_v1),
        ("tidy", "--default-term tidy 100", "exit-code"),
    ],
)
def test_a_preempted_service_fails_and_its_journal_says_why(unit, workload, result):
    configure(mode="enforce")
    Path("/run/systemd/system/alarm@.service").write_text("[Service]\nExecStart=touch /run/alarm-%i\n")
    sh(f"systemd-run -u {unit} -p OnFailure=alarm@{unit}.service -p CPUAccounting=yes {WORKLOAD} {workload}")
    until(lambda: sh(f"journalctl -u {unit} -o cat").endswith("ready"))
    preempt(f"{unit}.service")
    until(Path(f"/run/alarm-{unit}").exists)
    assert show(unit, "Result") == result
    until(lambda: f"preempted {unit}.service, which is opportunistic: containers use" in sh(f"journalctl -u {unit}"))


def test_cron_comes_back_after_one_of_its_jobs_was_the_hog():
    Path("/etc/cron.d/hog").write_text(f"@reboot root {WORKLOAD} hold 200 50\n")
    preempt("cron.service")
    sh("systemctl start cron")
    wait_for("exit", name="cron.service", ended_by="agent")
    until(lambda: (show("cron", "NRestarts"), show("cron", "SubState")) == ("1", "running"))
    sh("systemctl stop cron")


def test_a_service_s_weight_goes_through_systemd_and_outlasts_a_reload_with_the_agent_away():
    sh(f"systemd-run -u sized -p MemoryMax=8G -p CPUWeight=100 {WORKLOAD} sleep")
    configure(mode="enforce", containers=[{"path": "system.slice/sized.service"}])
    until(lambda: show("sized", "CPUWeight") == "200")
    sh("systemctl stop cgwarden && systemctl daemon-reload")
    assert Group("system.slice/sized.service").weight == 200
    sh("systemctl stop sized && systemctl start cgwarden")


def allow_all_devices(group):
    """Behind systemd's back, as NVIDIA's container toolkit allows a GPU."""
    if not V2:
        return group.write("devices.allow", "b *:* rwm")
    sys_bpf, detach, fd_by_id, query, cgroup_device = 321, 9, 13, 16, 6

    def bpf(command, layout, *values):
        attributes = ctypes.create_string_buffer(struct.pack(layout, *values), 128)
        result = ctypes.CDLL(None).syscall(sys_bpf, command, attributes, len(attributes))
        assert result >= 0
        return result

    directory, ids = os.open(group.directories()[0], os.O_RDONLY), (ctypes.c_uint32 * 16)()
    bpf(query, "4IQI", directory, cgroup_device, 0, 0, ctypes.addressof(ids), len(ids))
    for program in filter(None, ids):
        bpf(detach, "3I", directory, bpf(fd_by_id, "I", program), cgroup_device)


def may_open_the_disk(group):
    procs = group.file("cgroup.procs" if V2 else "devices.allow").with_name("cgroup.procs")
    return (
        subprocess.run([WORKLOAD, "--join", procs, "exec", "head", "-c1", "/dev/vda"], capture_output=True).stdout
        != b""
    )


@pytest.mark.also_on_v1
def test_a_container_keeps_devices_that_were_allowed_behind_systemd_s_back():
    configure(mode="observe")
    # Podman's scopes have no device policy, and Docker has scopes only on v2.
    if V2:
        group = run_container("docker", "gpu", "-m 8g")
    else:
        sh(f"systemd-run -u gpu -p DevicePolicy=closed -p MemoryLimit=8G -p CPUShares=1024 {WORKLOAD} sleep")
        group = Group("system.slice/gpu.service")
    assert not may_open_the_disk(group)
    allow_all_devices(group)
    rules = [{"path": "system.slice/gpu.service"}]
    for mode, weight in (("enforce", 200), ("observe", 100)):
        configure(mode=mode, containers=rules)
        until(lambda weight=weight: group.weight == weight)
        assert may_open_the_disk(group)
    sh(f"systemctl set-property --runtime {group.name} {'CPUWeight=50' if V2 else 'CPUShares=500'}")
    assert not may_open_the_disk(group), "a setting through systemd is what takes the device away"
    sh("docker rm -f gpu" if V2 else "systemctl stop gpu")


def test_a_small_container_beside_plain_services_keeps_the_default_weight():
    configure(mode="enforce")
    web = run_container("docker", "web", "-m 512m", "spin")
    until(lambda: (seen("web") or {}).get("cpu_weight_target") == 100)
    assert (web.weight, seen("web")["memory_request_bytes"], seen("web")["cpu_weight_scale"]) == (100, GIB // 2, 8)
    sh("docker rm -f web")


def test_under_the_hardened_unit_a_job_s_own_dev_shm_is_a_gain_and_its_oom_score_is_raised():
    job = run_container("docker", "holder", f"{OPPORTUNISTIC} --user 1000", "hold 40 0 /dev/shm/file")
    until(lambda: ((seen("holder") or {}).get("memory_shared_own_bytes") or 0) > 39 * MIB)
    until(lambda: job.oom_scores() == [1000])
    sh("systemctl kill -s STOP --kill-who=main docker")
    try:
        sh("systemctl restart cgwarden")
        configure(mode="enforce", node={"memory": "30M"})
        wait_for("exit", name="holder", ended_by="agent")
    finally:
        sh("systemctl kill -s CONT --kill-who=main docker")


def test_a_podman_service_as_quadlet_writes_it_gets_its_limit_and_its_weight_from_its_unit():
    configure(mode="enforce")
    run = f"podman run --rm --cgroups=split --network none --name quad {OPPORTUNISTIC} localhost/workload:1"
    sh(f"systemd-run -u quad -p Delegate=yes -p MemoryMax=300M {run} /workload sleep")
    until(lambda: show("quad", "CPUWeight") in ("0", "idle"))
    assert [seen("quad")[key] for key in ("memory_limit_bytes", "cpu_weight_on_parent")] == [300 * MIB, True]
    configure(mode="observe")
    until(lambda: show("quad", "CPUWeight") == "[not set]")
    sh("systemctl stop quad")


def test_ranks_go_through_systemd_outlast_a_reload_and_are_undone_after_a_crash():
    sh(f"systemd-run -u shop --slice front {WORKLOAD} hold 20")
    sh(f"systemd-run -u nightly --slice work {WORKLOAD} spin")
    rules = [{"unit": "shop", "memory_request": "100M"}, {"unit": "nightly", "class": "opportunistic"}]
    configure(mode="enforce", containers=rules)
    front, shop, work = Group("front.slice"), Group("front.slice/shop.service"), Group("work.slice")

    def ranks():
        return front.read("memory.low"), shop.read("memory.low"), work.is_idle, work.read("io.weight")

    until(lambda: (show("shop", "MemoryLow"), show("work.slice", "IOWeight")) == (str(100 * MIB), "10"))
    until(lambda: show("work.slice", "CPUWeight") in ("0", "idle"))
    sh("systemctl daemon-reload")
    assert ranks() == (str(100 * MIB), str(100 * MIB), True, "default 10")
    CONFIG.write_text("")
    sh("systemctl kill -s KILL cgwarden")
    until(lambda: [show(unit, "MemoryLow") for unit in ("front.slice", "shop")] == ["0", "0"])
    until(lambda: [show("work.slice", name) for name in ("CPUWeight", "IOWeight")] == ["[not set]"] * 2)
    assert (front.read("memory.low"), shop.read("memory.low")) == ("0", "0")
    sh("systemctl stop shop nightly && systemctl reset-failed && systemctl start cgwarden")
