"""Real Redis in `docker run -m 512m`, beside two busy plain services: requests a second in each mode, in turn."""

import re
import statistics
import time
from pathlib import Path

from tests.bench.farm import farm, print_header, print_row
from tests.harness.cgroups import WORKLOAD, Group
from tests.harness.machine import prepare_runtimes, sh

ROUNDS = 8
# In a slice of its own and at a high weight, so that the server is what runs short.
CLIENT = (
    "systemd-run --quiet --scope --slice client -p CPUWeight=1000 "
    "redis-benchmark -s /run/sockets/redis -t set -P 64 -c 20 -n 150000 --csv"
)

prepare_runtimes()
sh("systemctl set-property --runtime client.slice CPUWeight=1000")
libraries = " ".join(re.findall(r"/\S+", sh("ldd /usr/bin/redis-server")))
sh(f"tar -ch /usr/bin/redis-server {libraries} | docker import - redis")
Path("/run/sockets").mkdir()
server = "/usr/bin/redis-server --port 0 --unixsocket /sockets/redis --save ''"
redis = Group(
    f"system.slice/docker-{sh(f'docker run -d --network none -m 512m -v /run/sockets:/sockets redis {server}')}.scope"
)
for name in ("one", "two"):
    sh(f"systemd-run -u {name} sh -c '{WORKLOAD} spin & {WORKLOAD} spin'")

with farm() as made:
    agent = made.prepare_monitor(runtimes={"docker_socket": "/run/docker.sock"}).start()
    rates, weights = {"observe": [], "enforce": []}, {}
    for turn in range(ROUNDS):
        for mode in sorted(rates, reverse=turn % 2 == 0):
            agent.reload(mode=mode)
            time.sleep(3)
            rates[mode].append(float(sh(CLIENT).splitlines()[-1].split(",")[1].strip('"')))
            weights[mode] = redis.weight
    print_header("Mode", "Weight", "Requests a second, median", "lowest", "highest", "× observe")
    for mode, figures in rates.items():
        median = statistics.median(figures)
        print_row(mode, weights[mode], median, min(figures), max(figures), median / statistics.median(rates["observe"]))
