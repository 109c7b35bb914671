"""./dev bench [NAME]...: each benchmark in the sandbox or the guest. With no name, all of them (about 3 hours)."""

import argparse
import subprocess
import sys

SANDBOX = ["tests/harness/sandbox", sys.executable, "-B", "-u", "-m"]
GUEST = ["tests/harness/guest", "--debian", "12", "--timeout", "2400"]
SERVERS = ("postgresql", "redis-server", "systemd-oomd", "lvm2", "mdadm")
NEIGHBOURS = ["tests/harness/guest", "--disks", "--timeout", "5400", *(w for s in SERVERS for w in ("--install", s))]
BENCHMARKS = {
    "cost": [*SANDBOX, "tests.bench.cost", "10", "100", "1000", "500", "5000"],
    "cost-1000": [*SANDBOX, "tests.bench.cost", "1000"],
    "cost-guest": [*GUEST, "python3 -u -m tests.bench.cost 100"],
    "steady": [*SANDBOX, "tests.bench.steady"],
    "race": [*SANDBOX, "tests.bench.race", "node"],
    "race-guest": [*GUEST, "python3 -u -m tests.bench.race host"],
    "race-pool": [*GUEST, "python3 -u -m tests.bench.race pool"],
    "distractions": [*SANDBOX, "tests.bench.distractions", "5000"],
    "redis": [*GUEST, "--install", "redis-server", "python3 -u -m tests.bench.redis"],
    "neighbours": [*NEIGHBOURS, "--debian", "13", "python3 -u -m tests.bench.neighbours"],
    "neighbours-12": [*NEIGHBOURS, "--debian", "12", "python3 -u -m tests.bench.neighbours --defenders none cgwarden"],
    "batch": [*SANDBOX, "tests.bench.batch"],
    "latency": [*SANDBOX, "tests.bench.latency"],
    "commands": [*SANDBOX, "tests.bench.commands"],
    "replay": [*SANDBOX, "tests.bench.replay"],
    "planning": [*SANDBOX, "tests.bench.planning"],
}

parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
names = parser.parse_args().names or [name for name in BENCHMARKS if name != "cost-1000"]
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
for name in names:
    print(f"\n## {name}\n", flush=True)
    if subprocess.run(BENCHMARKS[name]).returncode != 0:
        sys.exit(f"the benchmark {name} failed")
