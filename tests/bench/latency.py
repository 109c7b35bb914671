"""A guaranteed service's p99 beside opportunistic spinners, and how much of the spare CPU those still get."""

import os
import statistics
import time

from tests.bench.farm import farm, print_header, print_row
from tests.harness.cgroups import GIB


def measure(service, spinners):
    p99s_ms = []
    started, before = time.monotonic(), [group.cpu_seconds() for group in (service, *spinners)]
    for _ in range(5):
        p99s_ms.append(int(service.start("serve", 1000).communicate(b"\n")[0]) / 1000)
    own, *others = (group.cpu_seconds() - early for group, early in zip((service, *spinners), before, strict=True))
    return statistics.median(p99s_ms), sum(others) / (os.cpu_count() * (time.monotonic() - started) - own)


with farm() as made:
    service = made.container("service", "sleep", limit=4 * GIB)
    print_header("Case", "p99 ms", "× alone", "Spinners' share of the spare CPU")
    alone, _ = measure(service, [])
    print_row("alone", alone, 1, "-")
    spinners = [made.container(f"batch{index}", "spin", limit=4 * GIB) for index in range(3 * os.cpu_count())]
    for case in ("beside spinners", "with cgwarden"):
        if case == "with cgwarden":
            made.enforcer(interval="1s", output={"interval": "10s"})
            time.sleep(10)
        p99, share = measure(service, spinners)
        print_row(case, p99, p99 / alone, f"{share:.0%}")
