"""A service beside opportunistic spinners, wherever they sit: its p99, and how soon it gets the CPU that it wants."""

import contextlib
import os
import statistics
import time

from tests.bench.farm import farm, print_header, print_row
from tests.harness.cgroups import GIB, cores_used

CORES = os.cpu_count()
ROUNDS = 5
# The spinners' parent, and whether something else lives there, so that it cannot yield as a whole.
PLACES = {"the same slice": ("apps", False), "another slice": ("work", False), "another, mixed slice": ("work", True)}


def p99_and_spare_part(service, spinners):
    started, before = time.monotonic(), [group.cpu_seconds() for group in (service, *spinners)]
    p99_ms = int(service.start("serve", 1000).communicate(b"\n")[0]) / 1000
    own, *others = (group.cpu_seconds() - early for group, early in zip((service, *spinners), before, strict=True))
    return p99_ms, sum(others) / (CORES * (time.monotonic() - started) - own)


@contextlib.contextmanager
def frozen(groups):
    for group in groups:
        group.frozen = True
    yield
    for group in groups:
        group.frozen = False


def surge(service):
    """The seconds until it has nine tenths of the CPU, and its part after that."""
    started = time.monotonic()
    for core in range(CORES):
        os.sched_setaffinity(service.start("spin", wait=False).pid, {core})
    while cores_used([service], 0.5)[0] < 0.9 * CORES:
        if time.monotonic() - started > 10:
            return "never", cores_used([service], 2)[0] / CORES
    return time.monotonic() - started, cores_used([service], 5)[0] / CORES


def measure(parent, is_mixed, enforces):
    with farm() as made:
        service = made.container("service", "sleep")
        spinners = [made.group(f"{parent}/batch{index}", "spin", limit=4 * GIB) for index in range(3 * CORES)]
        if is_mixed:
            made.group(f"{parent}/stranger", "sleep")
        if enforces:
            rules = [{"path": "work/batch*", "class": "opportunistic"}]
            made.enforcer(rules=rules, interval="1s", output={"interval": "10s"})
        alone_ms, beside = [], []
        for _ in range(ROUNDS):
            with frozen(spinners):
                alone_ms.append(p99_and_spare_part(service, [])[0])
            beside.append(p99_and_spare_part(service, spinners))
        p99_ms, spare_part = map(statistics.median, zip(*beside, strict=True))
        seconds, part = surge(service)
        return p99_ms, p99_ms / statistics.median(alone_ms), f"{spare_part:.0%}", seconds, f"{part:.0%}"


print_header("Spinners in", "Agent", "p99 ms", "× alone", "Spinners, of the spare", "Seconds to 90%", "CPU after that")
for place, layout in PLACES.items():
    for enforces in (False, True):
        print_row(place, "cgwarden" if enforces else "none", *measure(*layout, enforces))
