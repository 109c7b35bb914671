"""What the benchmarks share: many containers with Docker's paths and names, and ways to measure a process."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

from tests.harness.agent import process_cpu_seconds
from tests.harness.cgroups import GIB, IN_GUEST, Group, until
from tests.harness.fake_engine import FakeEngine
from tests.harness.lab import Lab, hash_of

# Only what every contender needs, so that no peer pays for hierarchies that cgwarden leaves unread.
CONTROLLERS = ("memory", "cpu", "cpuacct")
# One whole period of the slow refresh.
WINDOW_S = 9


class Farm(Lab):
    def __init__(self, directory, engine):
        super().__init__(directory)
        self.engine = engine
        self.members = []

    def plant(self, name, *workload, wait=True):
        self.engine.add(hash_of(name), name, {"com.example.team": "data"})
        group = Group(f"docker/{hash_of(name)}", CONTROLLERS).create()
        group.limit_memory(GIB)
        group.start(*workload, wait=wait)
        return group

    def grow_to(self, count, busy_one_in=1, change_kib=1024):
        for index in range(len(self.members), count):
            workload = ("fidget", change_kib) if index % busy_one_in == 0 else ("sleep",)
            self.members.append(self.plant(f"service-{index}", *workload, wait=False))
            self.groups.append(self.members[-1])
        until(lambda: all(group.read("cgroup.procs") for group in self.members), "the containers", timeout_s=120)
        time.sleep(1)

    def prepare_monitor(self, **config):
        """The default config, but for a full report every second."""
        usual = {"interval": "1s", "containers": [], "runtimes": {"docker_socket": self.engine.server_address}}
        return self.prepare_agent(**{**usual, **config})


@contextlib.contextmanager
def farm(count=0, **load):
    with (
        tempfile.TemporaryDirectory(dir="/tmp" if IN_GUEST else "/run") as name,
        FakeEngine(Path(name, "docker.sock")) as engine,
        Farm(Path(name), engine) as made,
    ):
        made.grow_to(count, **load)
        yield made


def cpu_ms_per_s(pid, seconds=WINDOW_S):
    started, before = time.monotonic(), process_cpu_seconds(pid)
    time.sleep(seconds)
    return (process_cpu_seconds(pid) - before) * 1000 / (time.monotonic() - started)


def wait_for_names(agent, count):
    def all_named():
        return agent.command("status", "--json").stdout.count('"settings":"settled"') >= count

    until(all_named, "the names", timeout_s=120)


@contextlib.contextmanager
def running(words, **options):
    with subprocess.Popen(list(map(os.fspath, words)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def print_header(*titles):
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells):
    print(
        "| "
        + " | ".join(
            f"{cell:.3g}"
            if isinstance(cell, float) and cell < 100
            else f"{cell:.0f}"
            if isinstance(cell, float)
            else str(cell)
            for cell in cells
        )
        + " |"
    )
