"""Services and batch work on one slow disk."""

import signal
import struct
import time
from pathlib import Path

import pytest

from tests.harness.agent import select
from tests.harness.cgroups import MIB, V2, until
from tests.harness.machine import sh

DISK = "/dev/vdc"


def scan(group, device, *options):
    for part in range(3):
        dd = f"dd if={device} of=/dev/null bs=4M skip={300 * part} status=none {' '.join(options)}"
        group.start("exec", "sh", "-c", f"while {dd}; do :; done", wait=False)
    return group


def limits(group):
    return group.read("io.max" if V2 else "blkio.throttle.read_bps_device")


@pytest.fixture
def volume_and_array():
    """A logical volume and a RAID array, each on a partition of the one disk."""
    entries = b"".join(struct.pack("<4xB3xII", 0x83, *sectors) for sectors in ((2048, 2**21), (2**22, 5 * 2**21)))
    Path(DISK).write_bytes(bytes(446) + entries.ljust(64, b"\0") + b"\x55\xaa")
    until(lambda: sh(f"udevadm settle && partx --update {DISK} && udevadm settle && echo done", check=False))
    sh(f"vgcreate data {DISK}1 && lvcreate --yes --name database --size 512M data")
    sh(f"mdadm --create /dev/md0 --run --force --level 0 --raid-devices 1 {DISK}2")
    yield "/dev/data/database", "/dev/md0"
    sh(f"mdadm --stop /dev/md0 && vgremove --yes data && udevadm settle && wipefs --all {DISK}")


@pytest.fixture
def filesystem(tmp_path):
    sh(f"mke2fs -q -F -t ext4 -E nodiscard /dev/vdd 2G && mount -o noinit_itable /dev/vdd {tmp_path}")
    yield tmp_path
    sh(f"umount {tmp_path}")


def test_a_scan_is_slowed_through_partitions_lvm_and_md_until_the_service_rests(volume_and_array, lab):
    volume, array = volume_and_array
    service = lab.container("service", "browse", volume, 500, 50, "direct")
    job = scan(lab.container("batch"), array, "iflag=direct")
    agent = lab.agent()
    assert not agent.wait_for("action", action="throttle", reason="disk", name="batch")["applied"]
    assert limits(job) == "", "observe mode only says so"
    stalled = agent.containers()["service"]
    assert stalled["io_stall_percent"] > 20 and {use["disk"] for use in stalled["disks"]} == {"vdc"}

    agent.reload(mode="enforce")
    until(lambda: limits(job))
    agent.until(lambda: agent.containers(after=1)["service"]["io_stall_percent"] < 15, "the service's relief")
    service.processes[0].send_signal(signal.SIGSTOP)
    until(lambda: limits(job) == "")
    agent.assert_replay_agrees()


def test_a_buffered_writer_is_slowed_and_a_crash_leaves_its_own_limit(filesystem, lab):
    lab.container("service", "browse", "/dev/vdd", 500, 50, "direct")
    job = lab.container("batch", limit=100 * MIB)
    job.write("io.max", f"{sh('cat /sys/block/vdd/dev')} wbps={500 * MIB} riops=900")
    before = limits(job), job.read("io.weight")
    agent = lab.enforcer()
    job.start("exec", "dd", "if=/dev/zero", f"of={filesystem}/large", "bs=1M", "count=1900", wait=False)
    cut = agent.wait_for("action", action="throttle", reason="disk", applied=True)
    assert 4 * MIB <= cut["disk_write_limit_bytes_per_s"] < 120 * MIB
    agent.stop(signal.SIGKILL)
    assert limits(job) != before[0] and job.read("io.weight") == "default 10"
    agent.command("restore")
    assert (limits(job), job.read("io.weight")) == before


def test_a_direct_scan_is_slowed_and_freed_when_the_agent_stops(lab):
    lab.container("service", "browse", DISK, 500, 50, "direct")
    agent = lab.enforcer()
    job = scan(lab.container("batch"), DISK, "iflag=direct")
    until(lambda: limits(job))
    agent.stop()
    assert limits(job) == ""


@pytest.mark.parametrize("cause", ["own limit", "own load", "cold start"])
def test_a_service_that_stalls_by_its_own_doing_costs_batch_work_one_brief_trial_at_most(lab, cause):
    job = lab.container("batch", "browse", DISK, 500, 200, "direct")
    service = lab.container("service", limit=300 * MIB)
    agent = lab.enforcer(interval="1s")
    if cause == "own limit":
        service.write("io.max", f"{sh('cat /sys/block/vdc/dev')} riops=40")
        service.start("browse", DISK, 500, 200, "direct")
    else:
        scan(service, DISK, "iflag=direct" * (cause == "own load"))
    agent.until(lambda: (agent.containers(after=1).get("service", {}).get("io_stall_percent") or 0) > 30, "a stall")
    time.sleep(5)
    until(lambda: limits(job) == "")
    releases = select(agent.records(), "action", action="release")
    assert len(releases) <= 1 and all("did not help" in one["why"] for one in releases) and job.is_alive()
