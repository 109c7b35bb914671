"""`replay` of a 1 GB log, recorded from 1,000 containers and repeated, beside `jq -c .type`."""

import json
import os
import subprocess
import time

from tests.bench.farm import farm, print_header, print_row, wait_for_names
from tests.harness.agent import BINARY

with farm(1000) as made:
    agent = made.prepare_monitor().start()
    wait_for_names(agent, 1000)
    time.sleep(10)
    agent.stop()
    for group in made.members:
        group.end()
    recorded, log = agent.log_path.read_bytes(), made.directory / "long"
    with log.open("wb") as out:
        while out.tell() < 10**9:
            out.write(recorded)
    agent.configure(containers=[{"name": "service-1*", "class": "opportunistic"}])

    print_header("Command", "Seconds", "MB/s", "Peak resident MiB")
    for name, words in (
        ("replay --summary", [BINARY, "replay", log, "-c", agent.config_path, "--summary", "--json"]),
        ("jq -c .type", ["jq", "-c", ".type", log]),
    ):
        started = time.monotonic()
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%M", *map(os.fspath, words)], capture_output=True, text=True, check=True
        )
        seconds = time.monotonic() - started
        print_row(name, seconds, log.stat().st_size / 1e6 / seconds, int(done.stderr.split()[-1]) / 1024)
        assert words[0] == "jq" or json.loads(done.stdout)["snapshots"] > 800
