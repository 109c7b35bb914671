"""./dev demo: the agent's jobs, on throw-away containers and the real kernel."""

import os
import sys
import tempfile
import time
from pathlib import Path

from tests.harness.agent import select
from tests.harness.cgroups import GIB, MIB, V2, cores_used
from tests.harness.lab import Lab


def conclude(holds, text):
    if not holds:
        sys.exit(f"   NOT shown: {text}")
    print(f"   Shown: {text}\n")


def show_shares(lab):
    print("1. Memory requests become CPU weight. Three spinners compete for one core.")
    groups = [lab.container(f"{size}GiB", limit=size * GIB) for size in (8, 16, 32)]
    for group in groups:
        os.sched_setaffinity(group.start("spin").pid, {min(os.sched_getaffinity(0))})

    def measure(title):
        cores = cores_used(groups, 3)
        print(f"   {title}")
        for group, used in zip(groups, cores, strict=True):
            print(f"     {group.name:>6}  weight {group.weight:>3}  {used:4.0%} {'#' * round(used * 60)}")
        return [used / cores[0] for used in cores]

    measure("Without cgwarden:")
    lab.enforcer().snapshot()
    _, medium, large = measure("With it:")
    conclude(1.8 < medium < 2.2 and 3.6 < large < 4.4, f"the CPU splits 1 : {medium:.2f} : {large:.2f}")


def show_throttle(lab):
    print("2. A CPU streak ends in a throttle. The node has 1 core; a service needs 0.6, and a batch job spins.")
    service, batch = (lab.container(name, "spin", limit=4 * GIB) for name in ("service", "batch"))
    service.quota_cores = 0.6
    for group, pick in ((service, min), (batch, max)):
        os.sched_setaffinity(group.processes[0].pid, {pick(os.sched_getaffinity(0))})
    agent = lab.enforcer(interval="1s", node={"cores": 1})
    for seq in range(1, 8):
        node = agent.wait_for("node", seq=seq)
        use = "  ".join(
            f"{one['name']} {one['cpu_percent']:3.0f}%" for one in select(agent.records(), "container", seq=seq)
        )
        time.sleep(0.1)
        throttles = select(agent.records(), "action", action="throttle", seq=seq)
        print(
            f"     {use}  "
            + (
                f"throttle batch to {throttles[0]['cpu_limit_cores']} cores"
                if throttles
                else f"streak {node['cpu_streak']}"
            )
        )
    conclude(
        batch.quota_cores and service.quota_cores == 0.6, "the batch job is throttled, and the service is untouched"
    )


def show_kill(lab):
    print("3. A memory hog is ended. The node has 400 MiB; a database holds 200, and a batch job grows.")
    database = lab.container("database", "hold", 200)
    agent = lab.enforcer(400, interval="1s")
    hog = lab.container("batch", "hold", 800, 40, wait=False)
    while hog.processes[0].poll() is None:
        node = agent.snapshot(after=1)[1]
        print(
            f"     used {node['memory_used_bytes'] // MIB:3} MiB  headroom {node['memory_headroom_bytes'] // MIB:3} MiB"
        )
    action = agent.wait_for("action", action="terminate")
    print(f"     {action['action']} {action['name']}: {action['why']}")
    conclude(database.is_alive() and action["applied"], "the hog is gone, and the database lives")


def show_neighbour(lab):
    print("4. A service does not notice the batch work. It wants every core, and so do spinners in another slice.")
    cores = len(os.sched_getaffinity(0))
    service, batch = lab.container("service"), lab.group("work/spinners")
    for core in os.sched_getaffinity(0):
        for group in (service, batch):
            os.sched_setaffinity(group.start("spin").pid, {core})

    def measure(title):
        used = cores_used([service, batch], 1.5)
        print(f"     {title:<24} service {used[0] / cores:4.0%}  batch {used[1] / cores:4.0%}")
        return used

    measure("Without cgwarden:")
    lab.enforcer(rules=[{"path": "work/*", "class": "opportunistic"}]).snapshot()
    served, spun = measure("With it:")
    service.end()
    _, spare = measure("Once the service rests:")
    conclude(served > 9 * spun and spare > served / 2, "the service comes first, and the batch work gets what is left")


def main():
    sys.stdout.reconfigure(line_buffering=True)
    print(f"cgwarden in enforce mode, in a private cgroup v{2 if V2 else 1} subtree that is removed afterwards.\n")
    for show in (show_shares, show_throttle, show_kill, show_neighbour):
        # The sandbox's own /run, so that nothing is left even after Ctrl-C.
        with tempfile.TemporaryDirectory(dir="/run") as directory, Lab(Path(directory)) as lab:
            show(lab)


if __name__ == "__main__":
    main()
