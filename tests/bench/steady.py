"""What the agent costs with nothing to do, resting just under the line, and under churn."""

import collections
import threading
import time

from tests.bench.farm import cpu_ms_per_s, farm, print_header, print_row, wait_for_names
from tests.harness.agent import open_descriptors, resident_bytes
from tests.harness.cgroups import MIB


def empty_host():
    with farm() as made:
        agent = made.prepare_monitor(output={"interval": "10s"}).start()
        print_row("default config, no containers", f"{cpu_ms_per_s(agent.process.pid, 30) / 10:.3f}% of a core")


def resting_under_the_line():
    with farm(100, busy_one_in=1000) as made:
        made.container("batch", "hold", 1900)
        rules = [{"path": "apps/batch", "class": "opportunistic"}]
        agent = made.prepare_monitor(mode="enforce", containers=rules).start()
        used = agent.snapshot()[1]["memory_used_bytes"]
        agent.reload(node={"memory": int(used / 0.94)}, output={"interval": "10s"})
        print_row(
            "2 GiB node resting 1% under the line, 101 containers",
            f"{cpu_ms_per_s(agent.process.pid, 20) / 10:.2f}% of a core",
        )
        assert agent.preemptions() == []


def churn():
    with farm(1000) as made:
        agent = made.prepare_monitor().start()
        pid = agent.process.pid
        wait_for_names(agent, 1000)
        steady = cpu_ms_per_s(pid)
        stop, born = threading.Event(), collections.Counter()

        def come_and_go():
            alive, started = collections.deque(), time.monotonic()
            while not stop.wait(max(0, started + born["all"] / 50 - time.monotonic())):
                alive.append(made.plant(f"job-{born['all']}", "sleep"))
                born["all"] += 1
                if len(alive) > 50:
                    alive.popleft().remove()
            born["per_s"] = born["all"] / (time.monotonic() - started)
            made.groups += alive

        thread = threading.Thread(target=come_and_go)
        thread.start()
        time.sleep(10)
        before = resident_bytes(pid), open_descriptors(pid)
        churning = cpu_ms_per_s(pid, 30)
        after = resident_bytes(pid), open_descriptors(pid)
        stop.set()
        thread.join()
        print_row(
            f"{born['per_s']:.0f} starts and ends a second beside 1,000",
            f"{churning:.1f} ms/s, {churning / steady:.2f} times the steady {steady:.1f}",
        )
        print_row(
            "over 30 s of that",
            f"resident {before[0] / MIB:.1f} to {after[0] / MIB:.1f} MiB, descriptors {before[1]} to {after[1]}",
        )


if __name__ == "__main__":
    print_header("Case", "Cost")
    empty_host()
    resting_under_the_line()
    churn()
