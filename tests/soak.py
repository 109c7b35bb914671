"""./dev soak: churn, hogs, spinners, callers, reloads and kill -9, with the invariants checked throughout."""

import argparse
import collections
import contextlib
import json
import os
import random
import signal
import tempfile
import time
import urllib.request
from pathlib import Path

from tests.harness.agent import open_descriptors, resident_bytes
from tests.harness.cgroups import GIB, MIB, Group
from tests.harness.lab import Lab

# The last part has no crashes, so that one process lives long enough to show a leak.
CRASHING_PART = 0.6


class Soak:
    def __init__(self, lab, seed):
        self.lab, self.chance = lab, random.Random(seed)
        self.totals = collections.Counter()
        self.services = [lab.container(f"service{index}", "hold", 30, limit=4 * GIB) for index in range(4)]
        self.paused = lab.container("paused", "sleep")
        self.paused.frozen = True
        self.jobs = collections.deque()
        self.log, self.log_offset = lab.directory / "records", 0
        self.agent = lab.prepare_agent(
            rules=[{"path": "apps/batch*", "queue": "a"}],
            mode="enforce",
            interval="100ms",
            node={"memory": "500M", "cores": 0.3},
            preemption={"grace": "300ms", "max_cpu_overruns": 1},
            admission={"lease": "500ms"},
            output={"file": self.log, "interval": "1s", "prometheus": "127.0.0.1:9877"},
            queues={"a": {"capacity": 50}, "b": {"capacity": 50}},
            queue_preemption={"warning": "100ms"},
        )
        self.start()

    def start(self):
        # ASan holds freed memory back, and a small quarantine lets the resident size level off early.
        self.agent.start(env={**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=4:malloc_context_size=4"})

    def launch(self, prefix, *workload, quota_cores=None):
        self.totals["containers"] += 1
        group = Group(f"apps/{prefix}-{self.totals['containers']}").create()
        group.limit_memory(self.chance.choice((100 * MIB, GIB)) if prefix == "batch" else 64 * MIB)
        group.quota_cores = quota_cores
        group.start(*workload, wait=False)
        self.jobs.append((group, quota_cores))
        if len(self.jobs) > 12:
            self.retire(*self.jobs.popleft())

    def retire(self, group, _):
        assert group.name.startswith("batch") or group.is_alive(), f"the guaranteed {group.name} was harmed"
        group.remove()

    def churn(self):
        self.launch(self.chance.choice(("batch", "web")), "sleep")

    def hog(self):
        self.launch("batch", *self.chance.choice(([], ["--ignore-term"])), "hold", 600, self.chance.choice((300, 1000)))

    def spinner(self):
        self.launch("batch", "spin", quota_cores=0.4)

    def ask(self):
        words = self.chance.choice(
            ("status", "queues", "explain service0", "admit --memory 100M --queue b --wait 300ms")
        )
        assert self.agent.command(*words.split(), status=None).returncode in (0, 3)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://127.0.0.1:9877/metrics").read()

    def reload(self):
        if self.chance.random() < 0.3:
            self.agent.config_path.write_text("mode = ")
            self.agent.command("reload", status=2)
        self.agent.reload(
            mode="observe" if self.chance.random() < 0.1 else "enforce",
            preemption={"cpu_action": self.chance.choice(("throttle", "freeze", "kill"))},
        )

    def crash(self):
        self.agent.stop(signal.SIGKILL)
        if self.chance.random() < 0.5:
            self.agent.command("restore")
            self.assert_nothing_held()
        self.start()

    def assert_nothing_held(self):
        for group, quota_cores in self.jobs:
            assert (group.frozen, group.quota_cores) == (False, quota_cores), f"{group.name} is still held"

    def check(self):
        assert self.agent.process is None or self.agent.process.poll() is None, self.agent.messages()
        assert all(group.is_alive() and not group.frozen and group.quota_cores is None for group in self.services)
        assert self.paused.frozen, "somebody else's freeze was lifted"
        with self.log.open("rb") as log:
            log.seek(self.log_offset)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                self.log_offset += len(line)
                self.totals["lines"] += 1
                record = json.loads(line)
                if record["type"] == "action" and record["applied"] and record["action"] != "set_weight":
                    assert record["name"].startswith("batch"), record
                    self.totals[record["action"]] += 1

    def run(self, seconds):
        steps = {self.churn: 10, self.hog: 1, self.spinner: 1, self.ask: 1, self.reload: 1, self.crash: 0.3}
        started, footprints = time.monotonic(), []
        while (done := (time.monotonic() - started) / seconds) < 1:
            if done > CRASHING_PART:
                steps[self.crash] = 0
                footprints.append(
                    (resident_bytes(self.agent.process.pid) / MIB, open_descriptors(self.agent.process.pid))
                )
            step = self.chance.choices(list(steps), list(steps.values()))[0]
            self.totals[step.__name__] += 1
            step()
            time.sleep(self.chance.uniform(0, 0.2))
            self.check()
        self.agent.stop()
        self.check()
        self.assert_nothing_held()
        print(dict(self.totals))
        quarter = len(footprints) // 4
        for index, (name, slack) in enumerate((("resident MiB", 3), ("descriptors", 12))):
            early, late = (
                max(one[index] for one in part) for part in (footprints[quarter : 2 * quarter], footprints[-quarter:])
            )
            print(f"{name}: {early:.1f} early in the last process's life, {late:.1f} late")
            assert late <= early + slack
        assert "Sanitizer" not in self.agent.messages() and "runtime error" not in self.agent.messages()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir="/run") as directory,
        Lab(Path(directory)) as lab,
        contextlib.ExitStack() as stack,
    ):
        soak = Soak(lab, options.seed)
        stack.callback(lambda: [group.end() for group, _ in soak.jobs])
        soak.run(options.minutes * 60)
    print("soak: passed")


if __name__ == "__main__":
    main()
