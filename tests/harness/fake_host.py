"""A directory that looks like an odd host's cgroup tree and /proc."""

import shutil

from tests.harness.agent import Agent, merged, parse_lines, select
from tests.harness.cgroups import GIB, MIB


class FakeHost:
    def __init__(self, directory, hierarchies=()):
        """With no `hierarchies` it is cgroup v2."""
        self.directory, self.root, self.proc = directory, directory / "cgroup", directory / "proc"
        self.tops = [self.root / name for name in hierarchies] or [self.root]
        for path in (*self.tops, self.proc):
            path.mkdir(parents=True)
        if not hierarchies:
            (self.root / "cgroup.controllers").write_text("cpu memory pids io\n")
        self.set_memory(16 * GIB, 12 * GIB)

    def set_memory(self, total, available, **more):
        sizes = {"MemTotal": total, "MemFree": total // 100, "MemAvailable": available, **more}
        (self.proc / "meminfo").write_text("".join(f"{key}: {size // 1024} kB\n" for key, size in sizes.items()))

    def add(self, path, memory=100 * MIB, cpu_us=1_000_000, **files):
        """`files` adds or replaces files, with _ for the first dot; None removes one."""
        if self.tops == [self.root]:
            usual = {
                "cgroup.events": "populated 1\n",
                "cpu.stat": f"usage_usec {cpu_us}\n",
                "cpu.weight": "100\n",
                "memory.current": f"{memory}\n",
                "memory.max": "max\n",
                "memory.stat": f"anon {memory}\nshmem 0\ninactive_file 0\n",
            }
        else:
            usual = {
                "cpuacct.usage": f"{cpu_us * 1000}\n",
                "cpu.shares": "1024\n",
                "memory.usage_in_bytes": f"{memory}\n",
                "memory.limit_in_bytes": "9223372036854771712\n",
                "memory.stat": f"rss 1\ntotal_rss {memory}\ntotal_shmem 0\ntotal_inactive_file 0\n",
            }
        contents = {
            "cgroup.procs": "4194000\n",
            **usual,
            **{name.replace("_", ".", 1): text for name, text in files.items()},
        }
        for top in self.tops:
            (top / path).mkdir(parents=True, exist_ok=True)
            for name, text in contents.items():
                if text is not None and (top == self.root or name.split(".")[0] in ("cgroup", *top.name.split(","))):
                    (top / path / name).write_text(str(text))

    def remove(self, path):
        for top in self.tops:
            shutil.rmtree(top / path)

    def agent(self, **config):
        base = {
            "interval": "50ms",
            "output": {"interval": "50ms"},
            "node": {"cgroup_root": self.root, "proc_root": self.proc},
        }
        return Agent(self.directory / "agent", merged(base, config))

    def report(self, **config):
        return parse_lines(self.agent(**config).command("run", "--once").stdout)

    def containers(self, **config):
        return {one["cgroup"][1:]: one for one in select(self.report(**config), "container")}
