"""Real PostgreSQL and Redis as systemd services on the guest's slow disk, and clients that ask at a fixed rate."""

import collections
import ctypes
import mmap
import os
import random
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness.cgroups import Group, until
from tests.harness.machine import sh

DATA = Path("/mnt/data")
ON_TIME_MS = 50
REDIS_PER_S = 50
REDIS_KEYS = 100_000
REDIS_SOCKET = "/run/redis.sock"
# Nine reads for each write that commits.
PGBENCH = "pgbench -n -M prepared -c 1 -b select-only@9 -b simple-update@1"


class Servers:
    def __init__(self):
        programs = next(Path("/usr/lib/postgresql").glob("*/bin"))
        os.environ.update(
            PATH=f"{programs}:{os.environ['PATH']}", PGHOST="/tmp", PGUSER="postgres", PGDATABASE="postgres"
        )
        sh(f"mke2fs -q -t ext4 -E lazy_itable_init=0,nodiscard /dev/vdc && mkdir -p {DATA} && mount /dev/vdc {DATA}")
        sh(f"install -d -o postgres {DATA}/pg && runuser -u postgres -- initdb -N --locale=C {DATA}/pg")
        settings = "-k /tmp -c shared_buffers=32MB -c max_wal_size=64MB -c min_wal_size=32MB -c autovacuum=off"
        sh(f"systemd-run -u database --uid postgres {programs}/postgres -D {DATA}/pg {settings}")
        settings = f"--port 0 --unixsocket {REDIS_SOCKET} --save '' --enable-debug-command yes"
        sh(f"systemd-run -u cache redis-server {settings}")
        until(lambda: "accepting" in sh("pg_isready", check=False))
        sh("pgbench -i -I dtGvp -s 25")
        sh(f"redis-cli -s {REDIS_SOCKET} debug populate {REDIS_KEYS} key 800")
        self.hot_files = [
            DATA / "pg" / self.query(f"select pg_relation_filepath('pgbench_accounts{part}')") for part in ("", "_pkey")
        ]
        self.warm_up()
        most_per_s = float(re.search(r"tps = ([\d.]+)", sh(f"{PGBENCH} -T 10"))[1])
        self.per_s = round(most_per_s / 2)

    @staticmethod
    def query(text):
        return sh(f'psql -Atc "{text}"')

    def warm_up(self):
        """The hot set is read in the database's own cgroup, so that its pages are charged there."""
        self.query("checkpoint")
        for _ in range(2):
            Group("system.slice/database.service").start("exec", "cat", *self.hot_files, wait=False).wait()

    def cached_part(self):
        libc = ctypes.CDLL(None)
        resident = b""
        for path in self.hot_files:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE) as pages:
                flags = ctypes.create_string_buffer(len(pages) // mmap.PAGESIZE)
                assert libc.mincore(ctypes.byref(ctypes.c_char.from_buffer(pages)), len(pages), flags) == 0
                resident += flags.raw
        return 1 - resident.count(0) / len(resident)

    def ask_postgres(self, seconds):
        """Requests that were answered on time, by the second of the clock. One that is already late is not sent."""
        log = Path("/run/pgbench")
        words = f"{PGBENCH} -T {seconds} -R {self.per_s} -L {ON_TIME_MS} -l --log-prefix {log}".split()
        subprocess.run(words, capture_output=True)
        on_time = collections.Counter()
        for path in log.parent.glob(f"{log.name}.*"):
            for _, _, latency_us, _, second, *_ in map(str.split, path.read_text().splitlines()):
                on_time[int(second)] += latency_us.isdigit() and int(latency_us) <= ON_TIME_MS * 1000
            path.unlink()
        return on_time

    @staticmethod
    def ask_redis(seconds):
        on_time, started = collections.Counter(), time.time()
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(REDIS_SOCKET)
            for index in range(seconds * REDIS_PER_S):
                due = started + index / REDIS_PER_S
                time.sleep(max(0, due - time.time()))
                if time.time() - due < ON_TIME_MS / 1000:
                    server.sendall(b"GET key:%d\r\n" % random.randrange(REDIS_KEYS))
                    assert server.recv(4096).startswith(b"$800")
                    on_time[int(due)] += time.time() - due <= ON_TIME_MS / 1000
        return on_time

    def load(self, seconds):
        """Starts both clients, and returns their futures."""
        pool = ThreadPoolExecutor()
        return {"PostgreSQL": pool.submit(self.ask_postgres, seconds), "Redis": pool.submit(self.ask_redis, seconds)}
