"""Real cgroups for tests, on v1 and v2 alike. Works only inside the sandbox or the guest."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
V2 = (ROOT / "cgroup.controllers").exists()
CONTROLLERS = ("memory", "cpu", "cpuacct", "freezer", "pids", "blkio")
BUILD = Path(__file__).resolve().parents[2] / "build"
WORKLOAD = BUILD / "workload"
MIB = 1 << 20
GIB = 1 << 30
IN_GUEST = "CGWARDEN_GUEST" in os.environ
# Emulation is up to 15 times slower.
PATIENCE_S = 120 if IN_GUEST else 15


def require_private_machine():
    if not IN_GUEST and "CGWARDEN_SANDBOX" not in os.environ:
        raise RuntimeError("this makes cgroups and kills processes: run it through ./dev, in the sandbox or the guest")


def until(condition, what="the condition", timeout_s=PATIENCE_S):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.1 if IN_GUEST else 0.02)
    return value


class Group:
    def __init__(self, path, controllers=CONTROLLERS):
        self.path = path
        self.hierarchies = [ROOT] if V2 else sorted({(ROOT / name).resolve() for name in controllers})
        self.name = path.rsplit("/", 1)[-1]
        self.processes = []

    def file(self, name):
        controller = name.split(".")[0]
        return (ROOT if V2 else ROOT / ("memory" if controller == "cgroup" else controller)) / self.path / name

    def read(self, name):
        return self.file(name).read_text().strip()

    def write(self, name, value):
        self.file(name).write_text(str(value))

    def keyed(self, name):
        return {key: int(value) for key, value in map(str.split, self.read(name).splitlines())}

    def directories(self):
        return [hierarchy / self.path for hierarchy in self.hierarchies]

    def create(self):
        require_private_machine()
        for directory in self.directories():
            directory.mkdir(parents=True, exist_ok=True)
        if V2:
            for parent in reversed(Path(self.path).parents):
                control = ROOT / parent / "cgroup.subtree_control"
                if not {"cpu", "memory", "pids", "io"} <= set(control.read_text().split()):
                    control.write_text("+cpu +memory +pids +io")
        return self

    def join_arguments(self):
        return [word for directory in self.directories() for word in ("--join", directory / "cgroup.procs")]

    def start(self, *workload, wait=True, prefix=()):
        """Starts a mode of the workload program in this group."""
        words = [*prefix, WORKLOAD, *self.join_arguments(), *map(str, workload)]
        racing = "race" in workload or "serve" in workload
        process = subprocess.Popen(
            words,
            stdin=subprocess.PIPE if racing else subprocess.DEVNULL,
            stdout=subprocess.PIPE if wait else subprocess.DEVNULL,
        )
        self.processes.append(process)
        if wait:
            assert process.stdout.readline() == b"ready\n"
            if not racing:
                process.stdout.close()
        return process

    def limit_memory(self, size):
        self.write("memory.max" if V2 else "memory.limit_in_bytes", size)

    @property
    def weight(self):
        """On the v2 scale, where an idle group has the lowest."""
        return max(1, int(self.read("cpu.weight")) if V2 else round(int(self.read("cpu.shares")) / 10.24))

    @weight.setter
    def weight(self, value):
        if self.is_idle:
            self.write("cpu.idle", 0)
        self.write(*(("cpu.weight", value) if V2 else ("cpu.shares", max(2, round(value * 10.24) * (value > 1)))))

    @property
    def is_idle(self):
        return self.read("cpu.idle") == "1"

    @property
    def quota_cores(self):
        quota = self.read("cpu.max" if V2 else "cpu.cfs_quota_us").split()[0]
        return None if quota in ("max", "-1") else int(quota) / 100_000

    @quota_cores.setter
    def quota_cores(self, cores):
        unlimited = "max" if V2 else -1
        self.write("cpu.max" if V2 else "cpu.cfs_quota_us", unlimited if cores is None else round(cores * 100_000))

    def refuse_quotas(self):
        """Has the kernel refuse any quota under 0.9 cores."""
        if V2:
            self.write("cpu.max.burst", 90_000)
        else:
            Group(f"{self.path}/child").create().quota_cores = 0.9

    @property
    def frozen(self):
        return self.read("cgroup.freeze" if V2 else "freezer.self_freezing") == "1"

    @frozen.setter
    def frozen(self, value):
        self.write(*(("cgroup.freeze", int(value)) if V2 else ("freezer.state", "FROZEN" if value else "THAWED")))

    def cpu_seconds(self):
        return self.keyed("cpu.stat")["usage_usec"] / 1e6 if V2 else int(self.read("cpuacct.usage")) / 1e9

    def pids(self):
        pids = []
        for directory, _, _ in os.walk(self.file("cgroup.procs").parent):
            with contextlib.suppress(OSError):
                pids += map(int, Path(directory, "cgroup.procs").read_text().split())
        return pids

    def go(self):
        """Lets the workload that was last started with --wait begin."""
        self.processes[-1].send_signal(signal.SIGUSR1)

    def oom_scores(self):
        return sorted(int(Path(f"/proc/{pid}/oom_score_adj").read_text()) for pid in self.pids())

    def is_alive(self):
        return all(process.poll() is None for process in self.processes) and bool(self.pids())

    def end(self):
        """Kills whatever runs in it, all of which was started through it."""
        with contextlib.suppress(OSError):
            self.write("pids.max", 0)
        for pid in [*self.pids(), *(process.pid for process in self.processes if process.poll() is None)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for directory, _, _ in os.walk(self.file("cgroup.freeze" if V2 else "freezer.state").parent):
            with contextlib.suppress(OSError):
                Group(os.path.relpath(directory, ROOT if V2 else ROOT / "freezer")).frozen = False
        for process in self.processes:
            process.communicate() if process.stdin and not process.stdin.closed else process.wait()
        self.processes = []
        with contextlib.suppress(OSError):
            if not self.pids():
                self.write("pids.max", "max")

    def remove(self):
        def attempt():
            self.end()
            for top in self.directories():
                for directory, _, _ in os.walk(top, topdown=False):
                    with contextlib.suppress(OSError):
                        os.rmdir(directory)
            return not any(top.exists() for top in self.directories())

        until(attempt, f"the removal of {self.path}")


def cores_used(groups, seconds):
    started, before = time.monotonic(), [group.cpu_seconds() for group in groups]
    time.sleep(seconds)
    after = [group.cpu_seconds() for group in groups]
    return [(late - early) / (time.monotonic() - started) for early, late in zip(before, after, strict=True)]


def meminfo():
    return {line.split(":")[0]: int(line.split()[1]) * 1024 for line in Path("/proc/meminfo").read_text().splitlines()}


def oom_kills():
    return int(Path("/proc/vmstat").read_text().split("oom_kill ")[1].split()[0])
