"""A mix of jobs that does not fit, beside a service that surges.

A runner keeps six jobs going in a pool of 1.5 GiB, of which the service holds a third. Half of the jobs have a memory
limit, a quarter above their peak, and the others say nothing of their size. A job that is ended runs again after 1 s,
and then after 2, 4 and so on, up to 16.
"""

import argparse
import collections
import contextlib
import os
import random
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tests.bench.farm import farm, print_header, print_row, running
from tests.harness.agent import BINARY, select
from tests.harness.cgroups import MIB, V2, WORKLOAD, Group

POOL_MIB, SERVICE_MIB, SURGE_MIB, SURGE_MIB_PER_S = 1536, 500, 200, 400
SURGE_EVERY_S, SURGE_LASTS_S = 20, 3
SLOTS = 6
GIVE_UP_S = 400
EARLYOOM = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cgwarden/earlyoom/usr/bin/earlyoom"
RULES = [{"path": "apps/batch*", "class": "opportunistic"}, {"path": "apps/*"}]
SOURCE = """#include <{}>
#include <map>
#include <regex>
#include <string>
bool fits(const std::map<std::string, std::{}>& all, const std::string& text) {{
    for (const auto& [name, pattern] : all) if (pattern.mark_count() == {} && name == text) return true;
    return std::regex_search(text, std::regex(text));
}}
"""
COMPILE_PEAK_MIB = 260


@dataclass(eq=False)
class Job:
    words: list
    peak_mib: int
    has_limit: bool


def make_jobs(directory, count, seed):
    chance, jobs = random.Random(seed), []
    for index in range(count):
        if index % 4 == 0:
            source = directory / f"unit{index}.cpp"
            header = chance.choice(("filesystem", "future", "ranges", "random"))
            source.write_text(SOURCE.format(header, chance.choice(("regex", "wregex")), index))
            words, peak_mib = (
                ["exec", "g++", "-std=c++20", "-pipe", "-g", "-c", source, "-o", f"{source}.o"],
                COMPILE_PEAK_MIB,
            )
        else:
            peak_mib = chance.randint(120, 560)
            words = ["job", peak_mib, chance.choice((150, 300, 600, 0)), chance.randint(500, 2500)]
        jobs.append(Job(words, peak_mib, chance.random() < 0.5))
    return jobs


class Service:
    """Its surge is a second process, which the kernel may take too."""

    def __init__(self, made):
        self.group = made.container("service", "hold", SERVICE_MIB)
        self.base, self.surge, self.surged_at, self.lost = self.group.processes[0], None, time.monotonic() - 10, 0

    def tend(self):
        since_s = time.monotonic() - self.surged_at
        if self.base.poll() is not None:
            self.lost += 1
            self.base = self.group.start("hold", SERVICE_MIB, wait=False)
        if self.surge and (since_s > SURGE_LASTS_S or self.surge.poll() is not None):
            self.lost += self.surge.poll() is not None
            self.surge.kill()
            self.surge = self.surge.wait() and None
        if since_s > SURGE_EVERY_S:
            self.surge, self.surged_at = (
                self.group.start("hold", SURGE_MIB, SURGE_MIB_PER_S, wait=False),
                time.monotonic(),
            )

    def is_rising(self):
        return time.monotonic() - self.surged_at < SURGE_MIB / SURGE_MIB_PER_S + 0.2


@contextlib.contextmanager
def earlyoom(made):
    """It watches a whole machine, so it is shown the pool's figures as /proc/meminfo."""
    meminfo, done = made.directory / "meminfo", threading.Event()
    file = os.open(meminfo, os.O_WRONLY | os.O_CREAT)

    def publish():
        free_kib = POOL_MIB * 1024 - Group("apps").keyed("memory.stat")["anon" if V2 else "total_rss"] // 1024
        sizes = {"MemTotal": POOL_MIB * 1024, "MemFree": free_kib, "MemAvailable": free_kib}
        sizes |= {"AnonPages": POOL_MIB * 1024 - free_kib, "SwapTotal": 0, "SwapFree": 0}
        os.pwrite(file, "".join(f"{key}: {max(0, kib):9} kB\n" for key, kib in sizes.items()).encode(), 0)

    def keep_publishing():
        while not done.wait(0.02):
            publish()

    publish()
    publisher = threading.Thread(target=keep_publishing)
    publisher.start()
    # At its own default of 10%, and told the jobs' process names.
    script = f"mount --bind {meminfo} /proc/meminfo && exec {EARLYOOM} -r 0 -p --prefer '^(batchjob|cc1plus)$'"
    with running(["unshare", "--mount", "sh", "-c", script], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        yield
    done.set()
    publisher.join()


@contextlib.contextmanager
def cgwarden(made, **preemption):
    agent = made.prepare_agent(mode="enforce", containers=RULES, interval="1s", preemption=preemption).start()
    yield agent
    agent.assert_replay_agrees()


def start(job, group, made, agent):
    """With an agent, through `cgwarden exec`."""
    words = [made.directory / "batchjob", *([] if agent else group.join_arguments()), *map(str, job.words)]
    size = f"{job.peak_mib * 5 // 4}M"
    if agent:
        options = ["--state-dir", agent.state_dir, "--cgroup-parent", "/apps", *(["--memory", size] * job.has_limit)]
        words = [BINARY, "exec", *options, "--", *words]
    elif job.has_limit:
        group.limit_memory(size)
    return subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def run_all(made, jobs, slots, through=None):
    """Returns the time taken, the runs ended, their CPU time by cause, and the service's losses."""
    service, waiting, runs, began = Service(made), collections.deque(jobs), {}, time.monotonic()
    endings, lost_s, resting_until, number = collections.Counter(), collections.Counter(), {}, 0
    while (waiting or runs or resting_until) and time.monotonic() - began < GIVE_UP_S:
        service.tend()
        for job in [job for job, until_s in resting_until.items() if until_s <= time.monotonic()]:
            del resting_until[job]
            waiting.appendleft(job)
        while waiting and len(runs) + len(resting_until) < slots:
            job, group = waiting.popleft(), Group(f"apps/batch{(number := number + 1)}")
            runs[start(job, through or group.create(), made, through)] = job, group
        for process, (job, group) in list(runs.items()):
            pid, status, usage = os.wait4(process.pid, os.WNOHANG)
            if pid == 0:
                continue
            process.returncode = status
            if status != 0:
                resting_until[job] = time.monotonic() + 2 ** min(4, endings[job])
                endings[job] += 1
                cpu_s = usage.ru_utime + usage.ru_stime if through else group.cpu_seconds()
                lost_s["surge" if service.is_rising() else "growth"] += cpu_s
            del runs[process]
            group.remove()
        time.sleep(0.01)
    took_s = f"over {GIVE_UP_S}" if waiting or runs or resting_until else time.monotonic() - began
    for process, (_, group) in runs.items():
        process.kill()
        process.wait()
        group.remove()
    service.group.remove()
    return took_s, endings.total(), float(lost_s["growth"]), float(lost_s["surge"]), service.lost


WAYS = {
    "kernel": (lambda _: contextlib.nullcontext(), SLOTS),
    "earlyoom": (earlyoom, SLOTS),
    "kill": (lambda made: cgwarden(made, memory_action="kill"), SLOTS),
    "one-at-a-time": (lambda _: contextlib.nullcontext(), 1),
    "default": (cgwarden, SLOTS),
    "exec": (cgwarden, SLOTS),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--jobs", type=int, default=60)
    parser.add_argument("--seed", type=int, default=15)
    options = parser.parse_args()
    with farm() as made:
        (made.directory / "batchjob").symlink_to(WORKLOAD)
        Group("apps").create().limit_memory(POOL_MIB * MIB)
        jobs = make_jobs(made.directory, options.jobs, options.seed)
        together_mib = SLOTS * sum(job.peak_mib for job in jobs) // len(jobs)
        print(f"{SLOTS} peaks come to {together_mib} MiB, and {POOL_MIB * 95 // 100 - SERVICE_MIB} MiB are spare.\n")
        print_header(
            "Way", "Time s", "Runs ended", "CPU s lost to growth", "to surges", "Service lost", "Paused s", "Pauses"
        )
        for name in options.ways:
            defender, slots = WAYS[name]
            with defender(made) as agent:
                figures = run_all(made, jobs, slots, agent if name == "exec" else None)
                paused_s = agent.snapshot(after=1)[1]["paused_ms"] / 1000 if agent else 0.0
                print_row(
                    name, *figures, paused_s, len(select(agent.records(), "action", action="pause")) if agent else 0
                )
