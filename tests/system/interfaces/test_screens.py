"""`status`, `explain`, and `top` driven in tmux."""

import subprocess
import unicodedata

import pytest

from tests.harness.agent import BINARY, cgwarden, parse_lines, select
from tests.harness.cgroups import GIB, MIB, until


class Tmux:
    def __init__(self, socket):
        self.socket = socket

    def __call__(self, *arguments):
        return subprocess.run(
            ["tmux", "-u", "-S", self.socket, *map(str, arguments)],
            capture_output=True,
            text=True,
            env={"LANG": "C.UTF-8", "PATH": "/usr/bin"},
        ).stdout

    def start(self, command):
        self("new-session", "-d", "-x", 80, "-y", 24, f"{command}; echo status $?; sleep 60")

    def wait_for(self, condition):
        return until(
            lambda: condition(screen := self("capture-pane", "-p")) and screen, lambda: self("capture-pane", "-p")
        )


@pytest.fixture
def tmux(lab):
    tmux = Tmux(lab.directory / "tmux")
    yield tmux
    tmux("kill-server")


def width(line):
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in line)


def names(screen):
    return [line[5:].split()[0] for line in screen.splitlines() if " guaran " in line or " opport " in line]


def test_top_sorts_filters_and_resizes(lab, tmux):
    lab.container("database", "hold", 50, limit=8 * GIB)
    lab.container("batch", "spin", 20, limit=GIB)
    lab.container("日本語のとても長いコンテナの名前です", "hold", 5)
    lab.container("\033[2Jx", "sleep")
    agent = lab.agent(queues={"a": {"capacity": 100}})
    tmux.start(f"{BINARY} top --state-dir {agent.state_dir}")
    screen = tmux.wait_for(lambda screen: names(screen)[:2] == ["database", "batch"])
    assert "Next in line: batch" in screen and "streak 0 of 4" in screen and "QUEUE" in screen and "\\x1b[2Jx" in screen
    assert {width(line) for line in screen.splitlines() if " guaran " in line} == {80}
    assert "\033[32m" in tmux("capture-pane", "-p", "-e")

    tmux("send-keys", "c")
    tmux.wait_for(lambda screen: names(screen)[0] == "batch")
    tmux("send-keys", "/", "data", "Enter")
    tmux.wait_for(lambda screen: names(screen) == ["database"])
    for columns, rows, expected in ((20, 4, "cgwarden"), (200, 50, "IMAGE")):
        tmux("resize-window", "-x", columns, "-y", rows)
        tmux.wait_for(lambda screen, expected=expected: expected in screen)
    tmux("send-keys", "q")
    tmux.wait_for(lambda screen: "status 0" in screen)


def test_top_and_status_sample_for_themselves_and_say_so(lab, tmux):
    lab.container("web", "spin")
    config = lab.prepare_agent(mode="enforce").config_path
    tmux.start(f"NO_COLOR=1 {BINARY} top --config {config}")
    tmux.wait_for(lambda screen: "sampling for itself" in screen and names(screen) == ["web"])
    assert "\033[3" not in tmux("capture-pane", "-p", "-e").replace("\033[39m", "")
    lab.container("late", "sleep")
    tmux.wait_for(lambda screen: "late" in names(screen))
    done = cgwarden("status", "--config", config, "--json")
    assert "sampling for itself" in done.stderr
    assert select(parse_lines(done.stdout), "container", name="web")[0]["cpu_percent"] > 20


def test_explain_gives_sources_arithmetic_standing_and_actions_also_after_the_end(lab):
    lab.container("database", "sleep", limit=8 * GIB)
    lab.container("batch", "hold", 30, limit=100 * MIB)
    agent = lab.enforcer()
    agent.snapshot()
    database, batch = (agent.command("explain", name).stdout for name in ("database", "batch"))
    assert "8 GiB / 4 GiB per core = 2 cores; x 100 = weight 200" in database
    assert "(the cgroup's memory limit)" in database and "never preempted" in database
    line = next(number for number, text in enumerate(agent.config_path.read_text().splitlines(), 1) if "batch*" in text)
    assert f"(rule at {agent.config_path}:{line})" in batch and "number 1 in line" in batch

    agent.reload(node={"memory": "20M"})
    agent.wait_for("exit", name="batch")
    after = agent.command("explain", "batch").stdout
    assert "ended by the agent" in after and "terminate batch: containers use" in after
    assert "terminate batch" in agent.command("status").stdout
    assert parse_lines(agent.command("explain", "batch", "--json").stdout)[0]["ended_by"] == "agent"
    assert "no container" in agent.command("explain", "nobody", status=2).stderr
