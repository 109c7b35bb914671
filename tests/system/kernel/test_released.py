"""What each release stored still opens. `tests/released` has a config, and the records and ledger of a run with it."""

import json
from pathlib import Path

import pytest

from tests.harness.agent import cgwarden, parse_lines, select
from tests.harness.cgroups import V2

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parents[2].glob("released/*")), ids=lambda path: path.name
)


def test_its_records_replay_whole_under_its_config(release):
    def decisions(text):
        return [(one["seq"], one["action"], one["name"]) for one in select(parse_lines(text), "action")]

    done = cgwarden("replay", "--config", release / "cgwarden.toml", release / "records.jsonl")
    assert decisions(done.stdout) == decisions((release / "records.jsonl").read_text()) != []
    assert done.stderr == ""


def test_its_ledger_is_restored(release, lab):
    header, *entries = parse_lines((release / "ledger").read_text())
    header["boot_id"] = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    knob = "cpu.weight" if V2 else "cpu.shares"
    groups = {entry["inode"]: lab.group(entry["cgroup"][1:]) for entry in entries if "cgroup" in entry}
    expected = {}
    for entry in entries:
        group = groups[entry["inode"]]
        entry["inode"] = group.file("memory.stat").parent.stat().st_ino
        if entry.get("undone"):
            expected[group] = group.read(knob)
        else:
            group.write(knob, entry["ours"])
            expected[group] = str(entry["before"])
    agent = lab.prepare_agent()
    agent.state_dir.mkdir(mode=0o700)
    (agent.state_dir / "ledger").write_text("".join(json.dumps(line) + "\n" for line in (header, *entries)))
    agent.command("restore")
    assert {group: group.read(knob) for group in expected} == expected
