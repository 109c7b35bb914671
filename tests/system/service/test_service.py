"""The installed package under its hardened unit, beside real Docker and Podman. One story, in order."""

import os
import re
import signal
import time
import urllib.request
from pathlib import Path

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import GIB, MIB, V2, WORKLOAD, Group, until
from tests.harness.machine import (
    CONFIG,
    OPPORTUNISTIC,
    SCARCE_CPU,
    configure,
    import_image,
    journal,
    own_records,
    prepare_machine,
    run_container,
    seen,
    sh,
    unit_property,
    wait_for,
)


@pytest.fixture(scope="module", autouse=True)
def machine():
    prepare_machine()


@pytest.fixture(scope="module")
def sized():
    return [run_container("docker", f"d{size}", f"-m {size}g") for size in (8, 16)] + [
        run_container("podman", "p32", "-m 32g")
    ]


@pytest.fixture(scope="module")
def spinner():
    return run_container("docker", "spinner", f"{OPPORTUNISTIC} -m 16g", "spin")


@pytest.mark.also_on_v1
def test_containers_show_up_by_name_with_no_config(sized):
    time.sleep(1)
    for name, runtime, size in (("d8", "docker", 8), ("p32", "podman", 32)):
        record = seen(name)
        assert (record["runtime"], record["image"], record["memory_limit_bytes"]) == (
            runtime,
            "localhost/workload:1",
            size * GIB,
        )
    assert not Path("/run/podman/podman.sock").exists(), "Podman's name came from its files"
    assert sh("docker inspect -f '{{.State.StartedAt}}' d8")[:22] == seen("d8")["started"][:22]
    until(lambda: select(journal(), "container", name="p32"))
    assert [group.weight for group in sized] == [100] * 3, "it is installed in observe mode"
    until(lambda: re.match(r"observe: 3 containers, memory headroom", unit_property("StatusText")))


@pytest.mark.also_on_v1
def test_one_line_and_a_reload_set_weights_that_last(sized):
    chosen = run_container("docker", "chosen", "-m 8g --cpu-shares 4096")
    own_weight = chosen.weight
    sh(f"""sed -i 's/^mode = .*/mode = "enforce"/' {CONFIG} && systemctl reload cgwarden""")
    until(lambda: [group.weight for group in sized] == [200, 400, 800])
    wait_for("action", action="set_weight", name="p32", applied=True)
    for command in ("daemon-reload", "restart docker", "restart cgwarden"):
        sh(f"systemctl {command}")
        until(lambda: [group.weight for group in (*sized, chosen)] == [200, 400, 800, own_weight], command)
    until(lambda: seen("d8"))
    assert len(select(own_records(), "action", action="set_weight", applied=True)) <= 6, "only the reload needed repair"
    assert not [
        one
        for one in select(journal(), "message")
        if "no containers" not in one["message"] and "cannot ask" not in one["message"]
    ]


def test_a_container_s_filesystem_is_the_disk_under_its_overlay(sized):
    config = CONFIG.read_text()
    configure(mode="enforce", output={"prometheus": "127.0.0.1:9877", "interval": "1s"})

    def figures(family, label):
        lines = urllib.request.urlopen("http://127.0.0.1:9877/metrics").read().decode().splitlines()
        wanted = (f"container_fs_{family}{{", label, 'device="/dev/vda"')
        return [int(line.split()[-1]) for line in lines if all(part in line for part in wanted)]

    disk = os.statvfs("/")
    until(lambda: figures("limit_bytes", 'name="d8"') == [disk.f_blocks * disk.f_frsize])
    until(lambda: figures("inodes_free", 'name="p32"') == [pytest.approx(disk.f_ffree, rel=0.01)])
    assert figures("usage_bytes", 'id="/"') == [pytest.approx((disk.f_blocks - disk.f_bfree) * disk.f_frsize, rel=0.05)]
    CONFIG.write_text(config)
    sh("systemctl reload cgwarden")


def test_docker_update_and_rename_are_followed(sized):
    sh("docker update -m 4g --memory-swap 4g d16 && docker rename d16 d4")
    until(lambda: seen("d4") and sized[1].weight == 100 == seen("d4")["cpu_weight_target"])
    sh("docker update -m 16g --memory-swap 16g d4")
    until(lambda: sized[1].weight == 400)


@pytest.mark.also_on_v1
def test_a_labelled_hog_is_preempted_and_its_neighbour_lives():
    oom_kills = sh("grep oom_kill /proc/vmstat")
    neighbour = run_container("docker", "database", workload="hold 700")
    run_container("docker", "hog", OPPORTUNISTIC, "hold 2000 300")
    action = wait_for("action", action="terminate", name="hog", reason="memory", applied=True)
    assert "the host uses" in action["why"]
    assert wait_for("exit", name="hog")["ended_by"] == "agent"
    assert neighbour.pids() and sh("grep oom_kill /proc/vmstat") == oom_kills
    assert "terminate hog" in sh("cgwarden explain hog")
    sh("docker rm -f database")


def test_podman_s_socket_and_a_bad_label():
    sh("systemctl start podman.socket")
    run_container("podman", "typo", f"{OPPORTUNISTIC} --label cgwarden.priority=high")
    assert until(lambda: seen("typo"))["class"] == "guaranteed"
    assert "/json HTTP" in sh("journalctl -u podman.service -o cat")
    assert len([one for one in select(own_records(), "message") if "cgwarden.priority" in one["message"]]) == 1
    sh("systemctl stop podman.socket podman.service")


def test_a_rootless_user_s_labels_can_harm_only_their_own_container():
    sh("useradd -m ada && loginctl enable-linger ada")
    user_id = sh("id -u ada")
    sh(f"systemctl start user@{user_id}")
    podman = f"runuser -u ada -- env -C /tmp XDG_RUNTIME_DIR=/run/user/{user_id} podman"
    import_image(podman)
    run_container(
        podman, "rootless", f"{OPPORTUNISTIC} --label cgwarden.priority=99 --label cgwarden.memory-request=1T"
    )
    record = until(lambda: seen("rootless"))
    assert (record["class"], record["priority"], record["memory_request_bytes"]) == ("opportunistic", 0, None)
    sh(f"{podman} rm -f -t 0 rootless")


def test_a_bad_reload_fails_visibly_and_keeps_the_old_config():
    good = CONFIG.read_text()
    CONFIG.write_text('mode = "enforse"\n')
    assert sh("systemctl reload cgwarden; echo $?") != "0"
    assert "cgwarden.toml:1: mode" in sh("journalctl -t cgwarden -o cat")
    assert "enforce mode" in sh("cgwarden status")
    CONFIG.write_text(good)


@pytest.mark.also_on_v1
def test_a_throttle_outlasts_a_daemon_reload_and_is_lifted_after_a_crash(spinner):
    configure(**SCARCE_CPU)
    limit = until(lambda: spinner.quota_cores)
    sh("systemctl daemon-reload")
    until(lambda: spinner.quota_cores == limit)
    CONFIG.write_text('mode = "enforce"\n')
    sh("systemctl kill -s KILL --kill-who=main cgwarden")
    until(lambda: spinner.quota_cores is None and unit_property("ActiveState") == "active")
    sh("systemctl daemon-reload")
    assert spinner.quota_cores is None


def test_a_service_does_not_inherit_a_throttle_in_its_next_life():
    Path("/etc/systemd/system/job.service").write_text(f"[Service]\nExecStart={WORKLOAD} spin\n")
    sh("docker pause spinner && systemctl start job")
    configure(**SCARCE_CPU, containers=[{"path": "system.slice/job.service", "class": "opportunistic"}])
    job = Group("system.slice/job.service")
    until(lambda: job.file("cpu.max").exists() and job.quota_cores)
    sh("systemctl stop job && docker unpause spinner")
    until(lambda: sh("systemctl show job --value -p CPUQuotaPerSecUSec") == "infinity")


def test_a_stopped_agent_is_restarted_by_the_watchdog_and_leaves_nothing_frozen(spinner):
    # A job that is already throttled to its floor has too little left to be worth a freeze.
    configure(mode="observe")
    until(lambda: spinner.quota_cores is None)
    run_container("docker", "busy", workload="spin")
    configure(**SCARCE_CPU, preemption={"cpu_action": "freeze", "max_cpu_overruns": 0})
    until(lambda: spinner.frozen)
    CONFIG.write_text('mode = "enforce"\n')
    pid = unit_property("MainPID")
    os.kill(int(pid), signal.SIGSTOP)
    sh("docker rm -f busy")
    until(lambda: unit_property("MainPID") not in (pid, "0") and unit_property("ActiveState") == "active")
    assert not spinner.frozen
    sh("docker rm -f spinner")


def test_the_defence_goes_on_with_dockerd_stopped():
    victim = run_container("docker", "victim", OPPORTUNISTIC, "hold 200")
    until(lambda: seen("victim"))
    sh("systemctl kill -s STOP --kill-who=main docker")
    try:
        stranger = Group(f"stranger/{'e' * 64}").create()
        stranger.start("sleep")
        configure(mode="enforce", node={"memory": 150 * MIB}, output={"interval": "1s"})
        until(lambda: not victim.pids())
        wait_for("container", id="e" * 64, settings="unanswered")
        assert wait_for("exit", name="victim")["ended_by"] == "agent"
    finally:
        sh("systemctl kill -s CONT --kill-who=main docker")
        stranger.remove()
        configure(mode="enforce")


def test_the_unit_is_hardened_and_the_agent_protected():
    exposure = float(re.search(r"Overall exposure level.*: ([\d.]+)", sh("systemd-analyze security cgwarden"))[1])
    print(f"exposure {exposure}")
    assert exposure <= 2.8
    assert sh("systemd-analyze verify --man=no /usr/lib/systemd/system/cgwarden.service 2>&1") == ""
    process = Path("/proc", unit_property("MainPID"))
    assert (process / "oom_score_adj").read_text() == "-1000\n"
    assert int(re.search(r"VmLck:\s*(\d+)", (process / "status").read_text())[1]) > 1000
    assert not V2 or Group("cgwarden.service").read("memory.min") == str(64 * MIB)


def test_the_journal_drops_nothing_in_a_flood_of_samples(sized):
    configure(mode="enforce", interval="10ms", output={"interval": "10ms"}, containers=[{"path": "system.slice/*"}])
    time.sleep(8)
    configure(mode="enforce")
    assert sh("journalctl -u systemd-journald -o cat | grep -c Suppressed", check=False) == "0"
    assert sh("readlink /run/systemd/units/log-rate-limit-burst:cgwarden.service") == "1000000"


@pytest.mark.also_on_v1
def test_an_upgrade_keeps_the_config_and_a_purge_leaves_no_trace(sized):
    edited = CONFIG.read_text()
    sh("dpkg -i build/cgwarden_*.deb")
    assert CONFIG.read_text() == edited and unit_property("ActiveState") == "active"
    until(lambda: sized[0].weight == 200)
    sh("dpkg --purge cgwarden")
    assert [group.weight for group in sized] == [100] * 3
    places = "/etc /usr/lib /usr/bin /usr/share /var/lib/systemd /var/lib/dpkg /var/log /run"
    assert sh(f"find {places} -xdev -name '*cgwarden*' -not -path '/run/systemd/*'") == ""
