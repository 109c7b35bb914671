"""The delay from line to signal while the agent is kept busy, beside the delay of the same agent left in peace."""

import contextlib
import json
import shutil
import statistics
import sys
import threading
import time
import urllib.request

from tests.bench.farm import farm, print_header, print_row, wait_for_names
from tests.bench.race import one_round
from tests.harness.cgroups import MIB, WORKLOAD, Group, meminfo

ROUNDS = 15
RULES = 10_000
ADDRESS = "127.0.0.1:19877"
DATABASE_MIB = 500
ROOM_MIB = 300


def scrape(_):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{ADDRESS}/metrics").read()


def reload(agent):
    agent.command("reload")


def status(agent):
    agent.command("status")


DISTRACTIONS = {
    "none": [],
    "reload": [reload],
    "scrape": [scrape],
    "status": [status],
    "all three": [reload, scrape, status],
}


@contextlib.contextmanager
def repeating(tasks, agent):
    """Gives a function that starts them. Each then runs back to back, so the line is crossed in the middle of it."""
    over = threading.Event()

    def repeat(task):
        while not over.is_set():
            task(agent)

    threads = [threading.Thread(target=repeat, args=[task]) for task in tasks]
    yield lambda: [thread.start() for thread in threads]
    over.set()
    for thread in threads:
        thread.join()


def figures(agent, record_type):
    lines = agent.command("status", "--json").stdout.splitlines()
    return next(json.loads(line) for line in lines if line.startswith(f'{{"type":"{record_type}"'))


def delay_ms(made, agent, record_type, tasks):
    with repeating(tasks, agent) as begin:

        def room_bytes():
            time.sleep(0.3)
            room = figures(agent, record_type)["memory_headroom_bytes"]
            begin()
            return room

        return one_round(made, ("paced", 500, []), 2 * ROOM_MIB, "own", room_bytes)[0]


def compare(made, agent, line, record_type):
    delays = {name: [] for name in DISTRACTIONS}
    for _ in range(ROUNDS):
        for name, tasks in DISTRACTIONS.items():
            delays[name].append(delay_ms(made, agent, record_type, tasks))
    for name, all_ms in delays.items():
        median_ms = statistics.median(all_ms)
        ninth_ms = statistics.quantiles(all_ms, n=10)[-1]
        print_row(line, name, median_ms, ninth_ms, max(all_ms), median_ms / statistics.median(delays["none"]))


def main(count):
    with farm(count, busy_one_in=1_000_000) as made:
        shutil.copy(WORKLOAD, made.directory / "batchjob")
        made.container("database", "hold", DATABASE_MIB)
        rules = [{"path": f"docker/*-team{index}-*", "priority": 1} for index in range(RULES - 2)]
        agent = made.prepare_monitor(
            mode="enforce",
            containers=[*rules, {"path": "apps/batch", "class": "opportunistic"}, {"path": "apps/*"}],
            output={"interval": "10s", "prometheus": ADDRESS},
        ).start()
        wait_for_names(agent, count)
        print_header("Line", "Distraction", "Delay ms, median", "9th decile", "worst", "× quiet")

        parent = Group("apps")
        # The job notes the times itself, so it must not have to wait for a core.
        parent.weight = 10_000
        parent.limit_memory((DATABASE_MIB + ROOM_MIB) * MIB * 100 // 95)
        compare(made, agent, "a parent's limit", "pool")
        parent.limit_memory(2 * meminfo()["MemTotal"])
        agent.reload(node={"memory": (figures(agent, "node")["memory_used_bytes"] + ROOM_MIB * MIB) * 100 // 95})
        compare(made, agent, "[node] memory", "node")
        agent.stop()
        # The log is too large to parse whole.
        with agent.log_path.open() as log:
            assert {json.loads(line)["name"] for line in log if '"action":"terminate"' in line} == {"batch"}


if __name__ == "__main__":
    main(int(sys.argv[1]))
