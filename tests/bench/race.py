"""The memory race: a database holds half the node, and a batch job grows through the line at 95%.

The job itself notes the last moment at which it was under the line, after every 128 KiB, and the moment of the signal.
"""

import contextlib
import json
import random
import shutil
import statistics
import struct
import subprocess
import sys
import time

from tests.bench.farm import farm, print_header, print_row, running, wait_for_names
from tests.harness.cgroups import MIB, WORKLOAD, Group, meminfo, oom_kills

ROUNDS = 20
RULES = [{"path": "apps/batch", "class": "opportunistic"}, {"path": "apps/*"}]
PACES = (("paced", 200, []), ("flat out", 0, []))
STUBBORN = ("flat out, ignores SIGTERM", 0, ["--ignore-term"])
chance = random.Random(3)


def one_round(made, pace, size_mib, signal_name, line):
    """Returns the delay in ms and the overshoot in MiB. `line` is asked once the job is ready."""
    _, mib_per_s, options = pace
    log, job = made.directory / "race", Group("apps/batch").create()
    log.unlink(missing_ok=True)
    words = [
        made.directory / "batchjob",
        *job.join_arguments(),
        *options,
        "race",
        log,
        str(size_mib),
        str(mib_per_s),
        signal_name,
    ]
    with running(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        line_bytes = line()
        # A defender's own rhythm must not line up with the start.
        time.sleep(chance.uniform(0, 1))
        process.stdin.write(b"%d\n" % line_bytes)
        process.stdin.flush()
        process.wait(120)
    under_ns, bytes_at_line, end_ns, bytes_at_end = struct.unpack("4q", log.read_bytes())
    time.sleep(0.2)
    job.remove()
    return (end_ns - under_ns) / 1e6, (bytes_at_end - bytes_at_line) / MIB


def summary(results):
    delays, overshoots = zip(*results, strict=True)
    return statistics.median(delays), max(delays), statistics.median(overshoots), max(overshoots)


@contextlib.contextmanager
def cgwarden(made, rules=RULES):
    agent = made.prepare_monitor(mode="enforce", containers=rules, output={"interval": "10s"}).start()
    yield
    agent.stop()


def earlyoom(_):
    # It cannot tell containers apart, so it is told the job's process name.
    words = ["earlyoom", "-m", "5", "-s", "100", "-r", "0", "-p", "--prefer", "^batchjob$"]
    return running(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def oomd(made):
    memory = meminfo()
    at_line = Group("apps").keyed("memory.stat")["anon"] + memory["MemAvailable"] - memory["MemTotal"] // 20
    detector = {
        "name": "memory_above",
        "args": {"cgroup": "apps", "threshold_anon": f"{at_line // MIB}M", "duration": "0"},
    }
    action = {"name": "kill_by_memory_size_or_growth", "args": {"cgroup": "apps/batch"}}
    ruleset = {"name": "race", "post_action_delay": "0", "detectors": [["full", detector]], "actions": [action]}
    (made.directory / "oomd.json").write_text(json.dumps({"rulesets": [ruleset]}))
    return running(["oomd", "--interval", "1", "--config", made.directory / "oomd.json"], stderr=subprocess.DEVNULL)


def restart_if_lost(database, size_mib):
    if database.is_alive():
        return False
    database.end()
    database.start("hold", size_mib)
    return True


def race_on_host(made):
    total = meminfo()["MemTotal"]
    database = made.container("database", "hold", total // 2 // MIB)
    # Shortens the run-up, which takes seconds under emulation.
    made.container("other", "hold", total // 5 // MIB)
    print_header(
        "Defender",
        "Job",
        f"Database lost, of {ROUNDS}",
        "Kernel OOM kills",
        "Delay ms, median",
        "worst",
        "Overshoot MiB, median",
        "worst",
    )
    for defender, paces in ((cgwarden, (*PACES, STUBBORN)), (earlyoom, PACES), (oomd, PACES)):
        with defender(made):
            for pace in paces:
                lost, kills_before, results = 0, oom_kills(), []
                for _ in range(ROUNDS):
                    results.append(one_round(made, pace, total * 3 // 4 // MIB, "host", lambda: total // 20))
                    lost += restart_if_lost(database, total // 2 // MIB)
                print_row(defender.__name__, pace[0], lost, oom_kills() - kills_before, *summary(results))


def race_in_pool(made):
    Group("apps").create().limit_memory(800 * MIB)
    database, outside = made.container("database", "hold", 480), made.group("other/calm", "hold", 100)
    rules = [*RULES, {"path": "other/*", "class": "opportunistic", "priority": -5}]
    print_header("Defender", "Job", f"Database lost, of {ROUNDS}", "Kernel OOM kills", "Job outside lost")
    for defender, paces in ((cgwarden(made, rules), (*PACES, STUBBORN)), (contextlib.nullcontext(), PACES[1:])):
        with defender:
            for pace in paces:
                lost, kills_before = 0, oom_kills()
                for _ in range(ROUNDS):
                    one_round(made, pace, 2000, "own", lambda: 0)
                    lost += restart_if_lost(database, 480)
                name = "none" if isinstance(defender, contextlib.nullcontext) else "cgwarden"
                print_row(name, pace[0], lost, oom_kills() - kills_before, int(not outside.is_alive()))


def race_on_node(made):
    database = made.container("database", "hold", 1024)
    print_header("Bystanders", "Job", "Delay ms, median", "worst", "Overshoot MiB, median", "worst")
    for bystanders in (10, 1000):
        made.grow_to(bystanders, busy_one_in=1_000_000)
        agent = made.prepare_monitor(
            mode="enforce", containers=RULES, node={"memory": "2G"}, output={"interval": "10s"}
        ).start()
        wait_for_names(agent, bystanders)

        def room_bytes(agent=agent):
            time.sleep(1.1)
            lines = agent.command("status", "--json").stdout.splitlines()
            return next(json.loads(line) for line in lines if line.startswith('{"type":"node"'))[
                "memory_headroom_bytes"
            ]

        for pace in (("paced", 500, []), PACES[1]):
            print_row(
                bystanders, pace[0], *summary([one_round(made, pace, 2048, "own", room_bytes) for _ in range(ROUNDS)])
            )
        agent.stop()
        assert set(agent.victims()) == {"batch"} and database.is_alive()


if __name__ == "__main__":
    with farm() as made:
        shutil.copy(WORKLOAD, made.directory / "batchjob")
        {"host": race_on_host, "pool": race_in_pool, "node": race_on_node}[sys.argv[1]](made)
