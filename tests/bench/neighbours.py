"""PostgreSQL and Redis beside bad neighbours, under each defender in turn."""

import argparse
import collections
import contextlib
import functools
import itertools
import json
import math
import os
import statistics
import time
from pathlib import Path

from tests.bench.farm import print_header, print_row
from tests.bench.servers import DATA, Servers
from tests.harness.agent import process_cpu_seconds, select, to_toml
from tests.harness.cgroups import MIB, WORKLOAD, Group
from tests.harness.machine import CONFIG, install_package, own_records, sh

REQUESTS_MIB = {"database": 600, "cache": 150}
DISK_MIB_PER_S = 120
LEAD_S = 4
SETTLE_S = 3
IDLE_S = 5
# Each job's commands, and the figure that shows how much it gets.
JOBS = {
    "leak": ([f"{WORKLOAD} hold 8000 150"], "touched"),
    "scan": ([f"dd if=/dev/vdc of=/dev/null bs=1M skip={1200 * part} count=1200" for part in range(6)], "read"),
    "write": ([f"dd if=/dev/zero of={DATA}/large bs=1M count=6000"], "written"),
    "spinners": ([f"{WORKLOAD} spin"] * 4, "cpu"),
}
SCENES = {"alone": [], **{job: [job] for job in JOBS}, "leak-swap": ["leak"], "all": list(JOBS)}
SWAPPING = ("leak-swap", "all")
BATCH = Group("batch.slice")


@contextlib.contextmanager
def properties(**by_unit):
    for unit, settings in by_unit.items():
        sh(f"systemctl set-property --runtime {unit} {settings}")
    yield
    sh(f"cd /run/systemd && rm -r {' '.join(f'system.control/{unit}.d' for unit in by_unit)}", check=False)
    sh("rm -rf /run/systemd/transient/*.service.d && systemctl daemon-reload")


@contextlib.contextmanager
def service(name, start):
    sh(start)
    yield
    sh(f"systemctl stop {name}")


def earlyoom():
    return service("early", "systemd-run -u early -p Nice=-20 earlyoom -m 5 -s 100 -r 0 --prefer workload")


@contextlib.contextmanager
def systemd_oomd():
    Path("/etc/systemd/oomd.conf").write_text("[OOM]\nDefaultMemoryPressureDurationSec=1s\n")
    settings = "ManagedOOMMemoryPressure=kill ManagedOOMMemoryPressureLimit=10% ManagedOOMSwap=kill"
    with service("systemd-oomd.socket systemd-oomd", "systemctl start systemd-oomd"):
        sh(f"systemctl set-property --runtime batch.slice {settings}")
        yield
        sh("systemctl set-property --runtime batch.slice ManagedOOMMemoryPressure=auto ManagedOOMSwap=auto")


def static_knobs():
    cap = f"'/dev/vdc {DISK_MIB_PER_S // 2}M'"
    return properties(
        **{f"{unit}.service": f"MemoryMin={mib}M" for unit, mib in REQUESTS_MIB.items()},
        **{
            "system.slice": f"MemoryMin={sum(REQUESTS_MIB.values())}M",
            "batch.slice": "CPUWeight=idle MemoryMax=900M MemorySwapMax=0 "
            f"IOReadBandwidthMax={cap} IOWriteBandwidthMax={cap}",
        },
    )


@contextlib.contextmanager
def cgwarden(requests_mib=REQUESTS_MIB):
    rules = [{"unit": unit, "memory_request": f"{mib}M"} for unit, mib in requests_mib.items()]
    CONFIG.write_text(to_toml({"mode": "enforce", "containers": [{"unit": "job-*", "class": "opportunistic"}, *rules]}))
    with service("cgwarden", "systemctl start cgwarden"):
        yield
    sh("cgwarden restore")


DEFENDERS = {
    "none": contextlib.nullcontext,
    "earlyoom": earlyoom,
    "systemd-oomd": systemd_oomd,
    "static": static_knobs,
    "cgwarden": cgwarden,
    "cgwarden-no-requests": lambda: cgwarden({}),
}


@functools.cache
def kswapd():
    return sh("pgrep kswapd0")


def cpu_seconds_in(path):
    return Group(path).cpu_seconds() if Group(path).file("cpu.stat").exists() else 0


def stall_seconds(resource):
    return int(Group("system.slice/database.service").read(f"{resource}.pressure").split("total=")[1].split()[0]) / 1e6


def read_counters():
    """In MiB, and in seconds for the CPU."""
    disk = [int(word) for word in Path("/sys/block/vdc/stat").read_text().split()]
    faults = BATCH.keyed("memory.stat")
    return {
        "read": disk[2] * 512 / MIB,
        "written": disk[6] * 512 / MIB,
        "touched": faults["pgfault"] / 256 + faults["thp_fault_alloc"] * 2,
        "cpu": BATCH.cpu_seconds(),
        "idle": sum(map(int, Path("/proc/stat").read_text().split()[4:6])) / os.sysconf("SC_CLK_TCK"),
        **{
            f"cpu of {name}": cpu_seconds_in(name)
            for name in ("system.slice", "clients.slice", "cgwarden.service", "init.scope")
        },
        "cpu of kswapd": process_cpu_seconds(int(kswapd())),
        **{f"{name} stall": stall_seconds(name) for name in ("cpu", "memory", "io")},
        "time": time.monotonic(),
    }


def rates_since(before):
    after = read_counters()
    return {name: (after[name] - before[name]) / (after["time"] - before["time"]) for name in after}


def write_units():
    for job, (commands, _) in JOBS.items():
        for index, command in enumerate(commands):
            Path(f"/etc/systemd/system/job-{job}{index}.service").write_text(
                "[Unit]\nStartLimitIntervalSec=0\n"
                f"[Service]\nSlice=batch.slice\nExecStart={command}\nRestart=always\nRestartSec=1\n"
            )
    # Only the servers are to run short, not their clients.
    sh("systemctl daemon-reload && systemctl start batch.slice clients.slice")
    sh("systemctl set-property --runtime clients.slice CPUWeight=1000 MemoryMin=64M")
    clients = Path("/sys/fs/cgroup/clients.slice/bench")
    clients.mkdir()
    (clients / "cgroup.procs").write_text(str(os.getpid()))


def run_scene(servers, scene, defender, seconds):
    """The neighbours start under load, and go on for a while after it has ended."""
    units = [f"job-{job}{index}" for job in SCENES[scene] for index in range(len(JOBS[job][0]))]
    if scene in SWAPPING:
        sh("swapon /dev/vdd")
    with DEFENDERS[defender]():
        servers.warm_up()
        clients = servers.load(LEAD_S + seconds + 1)
        time.sleep(LEAD_S - time.time() % 1)
        first_second, before, cached = math.floor(time.time() + 0.5), read_counters(), []
        sh(f"systemctl start --no-block batch.slice {' '.join(units)}")
        while time.time() < first_second + seconds:
            time.sleep(max(0, min(5, first_second + seconds - time.time())))
            cached.append(servers.cached_part())
        result = {"cached": min(cached), "busy": rates_since(before)}
        for name, client in clients.items():
            result[name] = [client.result()[first_second + second] for second in range(seconds)]
        # The database is not idle until it has written out what the load has changed.
        servers.query("checkpoint")
        time.sleep(SETTLE_S)
        before = read_counters()
        time.sleep(IDLE_S)
        result["idle"] = rates_since(before)
        sh(f"systemctl stop {' '.join(units)}; rm -f {DATA}/large; blockdev --flushbufs /dev/vdc; swapoff -a")
    return result


def print_results(results, options):
    def mean(scene, defender, figure):
        return statistics.mean(map(figure, results[scene, defender]))

    def batch_parts(scene, defender, phase):
        for figure in (JOBS[job][1] for job in SCENES[scene]):
            own = mean("alone", "none", lambda run, figure=figure: run[phase][figure])
            got = mean(scene, defender, lambda run, figure=figure: run[phase][figure]) - own
            whole = mean(scene, options.defenders[0], lambda run, figure=figure: run["idle"][figure])
            if phase == "busy" and figure == "cpu" and scene != "all":
                whole = mean("alone", "none", lambda run: run["busy"]["idle"])
            yield f"{got / max(whole - own, 1e-3):.0%}"

    titles = ("PostgreSQL on time", "worst second", "Redis on time", "worst second", "Hot cache")
    print_header("Scene", "Defender", *titles, "Batch, of the spare", "Batch, service idle")
    for (scene, defender), runs in results.items():
        cells = []
        for name in ("PostgreSQL", "Redis"):
            alone = mean("alone", "none", lambda run, name=name: statistics.mean(run[name]))
            seconds = [count for run in runs for count in run[name]]
            cells += [f"{statistics.mean(seconds) / alone:.0%}", f"{min(seconds) / alone:.0%}"]
        cells.append(f"{min(run['cached'] for run in runs):.0%}")
        print_row(
            scene, defender, *cells, *(" ".join(batch_parts(scene, defender, phase)) for phase in ("busy", "idle"))
        )


def print_trace(result, since_record):
    print(json.dumps(json.loads(json.dumps(result), parse_float=lambda text: round(float(text), 2))))
    actions = [one for one in select(own_records()[since_record:], "action") if one["action"] != "set_weight"]
    for (_, action, why), alike in itertools.groupby(actions, lambda one: (one["seq"], one["action"], one["why"])):
        first, *others = alike
        limit = first["disk_read_limit_bytes_per_s"] or first["cpu_limit_cores"] or ""
        print(first["time"][14:23], action, first["cgroup"], f"+{len(others)}", limit, first["error"] or "", why)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=list(SCENES)[1:])
    parser.add_argument(
        "--defenders",
        nargs="+",
        choices=DEFENDERS,
        default=list(DEFENDERS),
        help="batch work is compared with the first",
    )
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--trace", action="store_true", help="print each run's figures and the agent's actions")
    options = parser.parse_args()

    install_package()
    sh("systemctl stop cgwarden; mkswap /dev/vdd")
    write_units()
    servers = Servers()
    print(f"Linux {os.uname().release}; pgbench at {servers.per_s} transactions a second\n")
    runs = [("alone", "none")]
    runs += [(scene, defender) for scene in options.scenes for defender in options.defenders]
    results = collections.defaultdict(list)
    for turn in range(options.rounds):
        for run in reversed(runs) if turn % 2 else runs:
            since_record = options.trace and len(own_records())
            results[run].append(run_scene(servers, *run, options.seconds))
            if options.trace:
                print(*run, end=" ")
                print_trace(results[run][-1], since_record)
    print_results(results, options)


if __name__ == "__main__":
    main()
