"""Each command and the metrics endpoint, on small and large nodes, with systemd-cgtop as the yardstick."""

import os
import socket
import statistics
import subprocess
import time
import urllib.request

from tests.bench.farm import cpu_ms_per_s, farm, print_header, print_row, running, wait_for_names
from tests.harness.agent import BINARY, process_cpu_seconds

QUEUES = {
    f"team{index}": {"capacity": 5, "queues": {f"q{index}-{leaf}": {"capacity": 10} for leaf in range(10)}}
    for index in range(20)
}


def wall_ms(*words, repeats=7):
    times = []
    for _ in range(repeats):
        started = time.monotonic()
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        times.append((time.monotonic() - started) * 1000)
    return statistics.median(times)


def start_up_ms(agent):
    """Until it tells systemd that it is ready."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("\0ready")
        started = time.monotonic()
        with running(
            [BINARY, "run", "-c", agent.config_path],
            stdout=subprocess.DEVNULL,
            env={**os.environ, "NOTIFY_SOCKET": "@ready"},
        ):
            listener.recv(100)
            return (time.monotonic() - started) * 1000


def scrape_ms(pid, encoding):
    """The agent's CPU for one scrape. Each follows a new sample, so that none is served from the one before."""
    request = urllib.request.Request("http://127.0.0.1:9877/metrics", headers={"Accept-Encoding": encoding})
    costs = []
    for _ in range(7):
        time.sleep(1.15)
        before = process_cpu_seconds(pid)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
        time.sleep(0.01)
        costs.append((process_cpu_seconds(pid) - before) * 1000)
    return statistics.median(costs)


def measure(made):
    figures = {"systemd-cgtop -n 1": wall_ms("systemd-cgtop", "-b", "-n", "1")}
    with running(["systemd-cgtop", "-b", "-d", "1", "-n", "0"], stdout=subprocess.DEVNULL) as cgtop:
        time.sleep(2)
        figures["CPU of one cgtop refresh"] = cpu_ms_per_s(cgtop.pid, 5)
    agent = made.prepare_monitor(
        node={"memory": "100T"},
        queues=QUEUES,
        containers=[{"name": "service-*", "queue": "q0-0"}],
        output={"interval": "10s", "prometheus": "127.0.0.1:9877"},
    )
    figures["start-up"] = start_up_ms(agent)
    figures["check"] = wall_ms(BINARY, "check", "-c", agent.config_path)
    figures["run --once"] = wall_ms(BINARY, "run", "--once", "-c", agent.config_path, repeats=3)
    agent.start()
    wait_for_names(agent, len(made.members))
    for command in ("status", "explain service-1", "queues", "admit --memory 1M --queue q1-1", "reload"):
        figures[command.split()[0]] = wall_ms(BINARY, *command.split(), "--state-dir", agent.state_dir)
    for encoding in ("identity", "gzip"):
        figures[f"CPU of one scrape, {encoding}"] = scrape_ms(agent.process.pid, encoding)
    agent.stop()
    return figures


with farm() as made:
    columns = {}
    for count in (10, 1000, 5000):
        made.grow_to(count, busy_one_in=10)
        columns[count] = measure(made)
print_header("ms", *(f"{count} containers" for count in columns))
for name in columns[10]:
    print_row(name, *(figures[name] for figures in columns.values()))
