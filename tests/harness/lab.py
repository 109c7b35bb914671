"""A set of throw-away containers and agents, removed together."""

import contextlib
import hashlib
import signal
import subprocess

from tests.harness.agent import Agent, merged
from tests.harness.cgroups import IN_GUEST, Group, require_private_machine

INTERVAL_S = 0.4 if IN_GUEST else 0.2
# A container's class goes by its name.
RULES = [{"path": "apps/batch*", "class": "opportunistic"}, {"path": "apps/*"}]


def hash_of(name):
    return hashlib.sha256(name.encode()).hexdigest()


@contextlib.contextmanager
def memory_disk(path, size):
    require_private_machine()
    path.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


class Lab:
    def __init__(self, directory):
        require_private_machine()
        self.directory = directory
        self.groups = []
        self.agents = []
        self.requests = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            for agent in self.agents:
                agent.stop(signal.SIGTERM)
        finally:
            for group in self.groups:
                group.end()
            for top in {group.path.split("/")[0] for group in self.groups}:
                Group(top).remove()

    def group(self, path, *workload, limit=None, request=None, wait=True):
        """`request` goes into the config of later agents, since recent kernels have no v1 reservation."""
        group = Group(path).create()
        self.groups.append(group)
        if limit:
            group.limit_memory(limit)
        if request:
            self.requests.append({"path": path, "memory_request": request})
        if workload:
            group.start(*workload, wait=wait)
        return group

    def container(self, name, *workload, **options):
        return self.group(f"apps/{name}", *workload, **options)

    def prepare_agent(self, rules=(), **config):
        """`rules` come before the usual ones. Every sample is reported."""
        interval = config.get("interval", f"{INTERVAL_S}s")
        base = {"interval": interval, "output": {"interval": interval}, "containers": [*rules, *self.requests, *RULES]}
        self.agents.append(Agent(self.directory / f"agent{len(self.agents)}", merged(base, config)))
        return self.agents[-1]

    def agent(self, **config):
        return self.prepare_agent(**config).start()

    def enforcer(self, memory=None, **config):
        """`memory` is the node's, in MiB."""
        return self.agent(**merged({"mode": "enforce", "node": {"memory": f"{memory}M"} if memory else {}}, config))
