"""Ways to make inotify fail for one agent, with the machine's own limits left alone."""

import os
from pathlib import Path

from tests.harness.cgroups import V2


def under_limit(name, value):
    """A prefix for a command. A user namespace has inotify limits of its own."""
    return [
        "unshare",
        "--user",
        "--map-root-user",
        "sh",
        "-c",
        f'echo {value} >/proc/sys/user/{name} && exec "$@"',
        "_",
    ]


def overflow_the_queue(group):
    """For an agent that is stopped. Two files take turns, since the kernel merges equal events."""
    files = [group.file(name) for name in ("cpu.idle", "cpu.max" if V2 else "cpu.cfs_quota_us")]
    writes = [(os.fspath(file), file.read_bytes()) for file in files]
    for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 10):
        for path, unchanged in writes:
            descriptor = os.open(path, os.O_WRONLY)
            os.write(descriptor, unchanged)
            os.close(descriptor)
