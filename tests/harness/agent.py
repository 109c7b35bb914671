"""Runs the built binary and reads its records."""

import json
import os
import signal
import subprocess
from pathlib import Path

from tests.harness.cgroups import BUILD, PATIENCE_S, until

BINARY = Path(os.environ.get("CGWARDEN_BINARY", BUILD / "cgwarden"))
PREEMPTIONS = ("warn", "terminate", "kill", "throttle", "freeze", "pause", "release", "no_victim")


def to_toml(config):
    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{json.dumps(key)} = {value(inner)}" for key, inner in item.items()) + "}"
        if isinstance(item, list):
            return "[\n" + "".join(f"  {value(inner)},\n" for inner in item) + "]"
        return json.dumps(str(item) if isinstance(item, Path) else item, ensure_ascii=False)

    return "".join(f"{key} = {value(item)}\n" for key, item in config.items())


def merged(base, changes):
    result = dict(base)
    for key, item in changes.items():
        result[key] = merged(base[key], item) if isinstance(item, dict) and key in base else item
    return result


def cgwarden(*arguments, status=0, stdin=None, **options):
    done = subprocess.run(
        [BINARY, *map(str, arguments)], input=stdin, capture_output=True, text=True, timeout=4 * PATIENCE_S, **options
    )
    assert status is None or done.returncode == status, f"exit status {done.returncode}: {done.stderr}"
    return done


def parse_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def select(records, record_type, **fields):
    return [one for one in records if one["type"] == record_type and fields.items() <= one.items()]


def process_cpu_seconds(pid):
    """Of all its threads, to the nanosecond."""
    return sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir()) / 1e9


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def open_descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


class Agent:
    def __init__(self, directory, config):
        directory.mkdir(exist_ok=True)
        self.config_path, self.log_path, self.messages_path = (
            directory / name for name in ("cgwarden.toml", "log", "messages")
        )
        self.state_dir = directory / "state"
        self.config = {"node": {"state_dir": self.state_dir}}
        self.configure(**config)
        self.process = None
        self.log_path.touch()
        self._records, self._offset = [], 0

    def configure(self, **changes):
        self.config = merged(self.config, changes)
        self.config_path.write_text(to_toml(self.config))

    def start(self, prefix=(), stdout=None, **options):
        reports = len(select(self.records(), "node"))
        # A kill may have left half a line.
        self._offset = self.log_path.stat().st_size
        with self.log_path.open("a") as log, self.messages_path.open("a") as messages:
            words = [*prefix, BINARY, "run", "--config", self.config_path]
            self.process = subprocess.Popen(words, stdout=stdout or log, stderr=messages, **options)
        if stdout is None and "file" not in self.config.get("output", {}):
            self.until(lambda: len(select(self.records(), "node")) > reports, "the first report")
        else:
            self.until(lambda: self.command("reload", status=None).returncode == 0, "the control socket")
        return self

    def stop(self, how=signal.SIGTERM):
        process, self.process = self.process, None
        if process is not None:
            process.send_signal(signal.SIGCONT)
            process.send_signal(how)
            status = process.wait(PATIENCE_S)
            assert status == (-how if how == signal.SIGKILL else 0), f"exit status {status}: {self.messages()}"

    def reload(self, **changes):
        self.configure(**changes)
        self.command("reload")

    def command(self, name, *arguments, **options):
        where = (
            ("--config", self.config_path)
            if name in ("restore", "replay", "check", "run")
            else ("--state-dir", self.state_dir)
        )
        return cgwarden(name, *where, *arguments, **options)

    def messages(self):
        return self.messages_path.read_text()

    def records(self):
        with self.log_path.open("rb") as log:
            log.seek(self._offset)
            whole_lines = log.read().rpartition(b"\n")[0]
        if whole_lines:
            self._offset += len(whole_lines) + 1
            self._records += parse_lines(whole_lines.decode())
        return self._records

    def until(self, condition, what, **options):
        def checked():
            assert self.process is None or self.process.poll() is None, f"the agent died: {self.messages()}"
            return condition()

        return until(
            checked, lambda: f"{what}\n{self.messages()}\n{self.preemptions()}\n{self.records()[-3:]}", **options
        )

    def wait_for(self, record_type, **fields):
        return self.until(lambda: select(self.records(), record_type, **fields), f"{record_type} {fields}")[-1]

    def snapshot(self, after=2):
        """A report that was begun after this call: the containers by name or else id, and the node."""
        wanted = len(select(self.records(), "node", trigger="sample")) + after
        self.until(lambda: len(select(self.records(), "node", trigger="sample")) >= wanted, "a report")
        last = max(index for index, one in enumerate(self._records) if one["type"] == "node")
        node = self._records[last]
        containers = select(self._records[max(0, last - node["containers"] - 500) : last], "container", seq=node["seq"])
        return {one["name"] or one["id"]: one for one in containers}, node

    def containers(self, after=2):
        return self.snapshot(after)[0]

    def snapshot_with_rate(self, name, cpu_percent):
        """On a virtual machine a core can stand still for a moment, which spoils the rates of a sample or two."""

        def attempt():
            containers, node = self.snapshot(after=1)
            return containers[name]["cpu_percent"] == cpu_percent and (containers, node)

        return self.until(attempt, f"{name} to use {cpu_percent}% of a core")

    def preemptions(self):
        return [
            (one["action"], one["name"]) for one in select(self.records(), "action") if one["action"] in PREEMPTIONS
        ]

    def assert_replay_agrees(self):
        """Ends the agent, with no chance to tidy up."""
        self.snapshot()
        self.stop(signal.SIGKILL)
        # The kill may have come between the last snapshot and its actions.
        last_seq = select(self.records(), "node")[-1]["seq"]
        keys = ("seq", "action", "id", "pool", "ticket", "granted", "why", "device", "memory_low_bytes")
        keys += ("cpu_limit_cores", "cpu_weight_target", "disk_read_limit_bytes_per_s")

        def decisions(records):
            decided = [one for one in records if one["type"] in ("action", "admission") and one["seq"] < last_seq]
            return sorted(([one.get(key) for key in keys] for one in decided), key=str)

        replayed, live = decisions(parse_lines(self.command("replay", self.log_path).stdout)), decisions(self.records())
        assert replayed == live, (
            f"only replayed: {[one for one in replayed if one not in live]}\n"
            f"only live: {[one for one in live if one not in replayed]}"
        )

    def victims(self):
        return [name for action, name in self.preemptions() if action == "terminate"]
