"""The whole process's cost of a full report every second, beside its peers on the same containers."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from tests.bench.farm import CONTROLLERS, cpu_ms_per_s, farm, print_header, print_row, running, wait_for_names
from tests.harness.agent import resident_bytes
from tests.harness.cgroups import IN_GUEST, MIB, V2, WORKLOAD, Group, until

# A busy container uses CPU, and allocates or frees this much, in every second.
LOADS = {"busy, 1 MiB": {}, "busy, 128 KiB": {"change_kib": 128}, "9 in 10 idle": {"busy_one_in": 10}}
NETDATA = Path(os.environ.get("XDG_CACHE_HOME", ""), "cgwarden/netdata-core/usr")
NETDATA_CONFIG = """
[global]
run as user = root
update every = 1
memory mode = ram
history = 5
process scheduling policy = keep
[directories]
{directories}
plugins = {empty}
stock config = {empty}
[web]
bind to = 127.0.0.1:19999
[health]
enabled = no
[ml]
enabled = no
[statsd]
enabled = no
[plugins]
enable running new plugins = no
{plugins}
[plugin:cgroups]
use unified cgroups = no
max cgroups to allow = 10000
enable by default cgroups matching = /docker/*
run script to rename cgroups matching = !*
script to get cgroup network interfaces = /bin/true
{extras}
"""
NETDATA_OFF = ("proc", "diskspace", "tc", "idlejitter", "timex", "checks", "netdata monitoring", "statsd")
NETDATA_EXTRAS = (
    "cpuacct stat (total CPU)",
    "cpuacct cpu throttling",
    "swap memory",
    "memory limits fail count",
    "systemd services",
)


@contextlib.contextmanager
def cgwarden(made, prefix):
    # Enforce mode, since it locks its code in memory.
    agent = made.prepare_monitor(mode="enforce").start(prefix=prefix)
    wait_for_names(agent, len(made.members))
    time.sleep(2)
    yield agent.process.pid
    agent.stop()
    last = [json.loads(line) for line in agent.log_path.read_text().splitlines()[-len(made.members) - 1 :]]
    assert sum(one.get("cpu_percent") is not None and one["memory_usage_bytes"] > 0 for one in last) == len(
        made.members
    )


@contextlib.contextmanager
def cgtop(made, prefix):
    path = made.directory / "cgtop"
    with path.open("w") as out, running([*prefix, "systemd-cgtop", "-b", "-d", "1", "-n", "0"], stdout=out) as process:
        time.sleep(3)
        yield process.pid
    assert len(set(re.findall(r"docker/(\w{64})", path.read_text()))) == len(made.members)


@contextlib.contextmanager
def netdata(made, prefix):
    home = made.directory / "netdata"
    (home / "empty").mkdir(parents=True)
    (home / "netdata.conf").write_text(
        NETDATA_CONFIG.format(
            directories="\n".join(
                f"{name} = {home}" for name in ("config", "log", "web", "cache", "lib", "home", "lock")
            ),
            empty=home / "empty",
            plugins="\n".join(f"{name} = no" for name in NETDATA_OFF),
            extras="\n".join(f"enable {name} = no" for name in NETDATA_EXTRAS),
        )
    )
    (home / ".opt-out-from-anonymous-statistics").touch()
    (home / "cloud.d").mkdir()
    (home / "cloud.d/cloud.conf").write_text("[global]\nenabled = no\n")

    def has_them_all():
        time.sleep(2)
        with contextlib.suppress(OSError):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            text = opener.open("http://127.0.0.1:19999/api/v1/allmetrics?format=shell").read().decode()
            return len(set(re.findall(r"CGROUP_DOCKER_(\w{64})_MEM_USAGE_RAM=\"\d", text))) == len(made.members)

    with running(
        [*prefix, NETDATA / "sbin/netdata", "-D", "-c", home / "netdata.conf"], stderr=subprocess.DEVNULL
    ) as process:
        until(has_them_all, "netdata to report every container", timeout_s=600)
        time.sleep(2)
        yield process.pid


@contextlib.contextmanager
def bare_loop(made, prefix):
    names = (
        ("cpu.stat", "memory.current", "memory.stat")
        if V2
        else ("cpuacct.usage", "memory.usage_in_bytes", "memory.stat")
    )
    (made.directory / "files").write_text("\n".join(str(group.file(name)) for group in made.members for name in names))
    with running([*prefix, WORKLOAD, "reread", made.directory / "files"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(1)
        yield process.pid


def calls_per_sample(pid, path, seconds=2):
    with subprocess.Popen(
        ["strace", "-f", "-c", "-U", "calls", "-o", path, "-p", str(pid)], stderr=subprocess.DEVNULL
    ) as tracer:
        time.sleep(seconds)
        tracer.send_signal(signal.SIGINT)
    return int(re.search(r"(\d+) total", path.read_text())[1]) / seconds


def measure(made, contender):
    home = Group(f"contenders/{contender.__name__}", CONTROLLERS).create()
    made.groups.append(home)
    with contender(made, [WORKLOAD, *home.join_arguments(), "exec"]) as pid:
        cpu = cpu_ms_per_s(pid)
        kernel = home.keyed("memory.stat")["kernel"] if V2 else int(home.read("memory.kmem.usage_in_bytes"))
        figures = cpu, resident_bytes(pid) / MIB, kernel / MIB
        # Tracing slows the peers so much that they would miss samples, and the count would be wrong.
        calls = (
            calls_per_sample(pid, made.directory / "calls")
            if len(made.members) <= 100 or contender in (cgwarden, bare_loop)
            else "-"
        )
    return *figures, calls


def main():
    print_header(
        "Containers",
        "Load",
        "Contender",
        "CPU ms/s",
        "µs each",
        "Resident MiB",
        "Kernel MiB",
        "Calls/sample",
        "× cgwarden",
    )
    for count in map(int, sys.argv[1:]):
        for load, options in LOADS.items():
            if "change_kib" in options and count not in (100, 1000):
                continue
            with farm(count, **options) as made:
                own_cpu = None
                # 500 is only there to be compared with 5,000, where netdata would take minutes to find them all.
                peers = [] if count == 500 else [bare_loop, cgtop] + [netdata] * (count <= 1000 and not IN_GUEST)
                for contender in (cgwarden, *peers):
                    cpu, *rest = measure(made, contender)
                    own_cpu = own_cpu or cpu
                    print_row(count, load, contender.__name__, cpu, cpu * 1000 / count, *rest, cpu / own_cpu)


if __name__ == "__main__":
    main()
