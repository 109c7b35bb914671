"""One round of queue planning, beside one sample of the same number of real containers."""

import subprocess

from tests.bench.farm import cpu_ms_per_s, farm, print_header, print_row, wait_for_names
from tests.harness.cgroups import BUILD

small, large, crowded = (
    float(subprocess.check_output([BUILD / "planning_bench", *size]))
    for size in (["500", "20"], ["5000", "200"], ["5000", "20", "236"])
)
with farm(5000, busy_one_in=10) as made:
    agent = made.prepare_monitor(output={"interval": "1h"}).start()
    wait_for_names(agent, 5000)
    sample = cpu_ms_per_s(agent.process.pid)
print_header("Work", "ms", "Ratio")
print_row("planning 500 containers in 20 queues", small, "")
print_row("planning 5,000 in 200", large, f"{large / small:.1f} times that")
print_row("planning 5,000 in 20, with 256 callers waiting", crowded, "")
print_row("sampling 5,000, nine in ten idle", sample, f"{sample / large:.1f} times the planning")
