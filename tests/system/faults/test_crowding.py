"""The defence and the control socket go on, whatever else is asked of the agent."""

import contextlib
import json
import os
import resource
import socket
import subprocess

from tests.harness.agent import BINARY, parse_lines, select
from tests.harness.cgroups import MIB, PATIENCE_S


@contextlib.contextmanager
def waiting_callers(agent, count):
    request = {"type": "admit", "memory_bytes": 200 * MIB, "class": "opportunistic", "wait_ms": 600_000}
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            caller = stack.enter_context(socket.socket(socket.AF_UNIX))
            caller.connect(str(agent.state_dir / "control.sock"))
            with contextlib.suppress(BrokenPipeError):
                caller.send(json.dumps(request).encode() + b"\n")
        yield


def test_with_256_callers_waiting_status_and_reload_are_still_answered(lab):
    lab.container("database", "hold", 20)
    agent = lab.enforcer(200)
    with waiting_callers(agent, 256):
        agent.until(lambda: "256 waiting in admit" in agent.command("status").stdout, "the callers")
        agent.command("reload")
        assert "already has 256 callers" in agent.command("admit", "--memory", "1M", status=1).stderr


def test_neither_callers_nor_a_deep_cgroup_use_up_the_descriptors_that_a_kill_needs(lab):
    lab.container("database", "hold", 20)
    hog = lab.container("batch" + "/d" * 40, "--wait", "hold", 400, 400)
    agent = lab.prepare_agent(mode="enforce", node={"memory": "200M"})
    agent.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    with waiting_callers(agent, 100):
        agent.wait_for("demand")
        hog.go()
        assert agent.wait_for("action", action="terminate")["applied"]
        agent.wait_for("exit", name="batch")
        agent.command("status")


def test_a_reload_holds_no_kill_up_and_applies_10000_rules_before_it_returns(lab):
    lab.container("web-team9000-a", "sleep")
    hog = lab.container("batch", "--wait", "hold", 400, 400)
    agent = lab.enforcer(200)
    rules = [{"path": f"apps/*-team{index}-*", "priority": index} for index in range(9998)]
    agent.configure(containers=[*rules, *agent.config["containers"]])
    text = agent.config_path.read_text()
    # The reload lasts for as long as this pipe is open.
    agent.config_path.unlink()
    os.mkfifo(agent.config_path)
    with subprocess.Popen([BINARY, "reload", "--state-dir", agent.state_dir]) as reload:
        with agent.config_path.open("w") as pipe:
            hog.go()
            agent.wait_for("exit", name="batch", ended_by="agent")
            pipe.write(text)
        assert reload.wait(PATIENCE_S) == 0
    assert select(parse_lines(agent.command("status", "--json").stdout), "container")[0]["priority"] == 9000


def test_status_shows_limits_of_hundreds_of_tebibytes(lab):
    for index in range(3):
        lab.container(f"web{index}", "sleep", limit=(1 << 49) + (1 << 48))
    agent = lab.agent(queues={"a": {"capacity": 100}}, rules=[{"path": "apps/*", "queue": "a"}])
    assert agent.command("status").stdout.count("768 TiB") == 3
    agent.command("replay", agent.log_path)


def test_a_caller_who_closes_its_sending_side_still_gets_its_answer(lab):
    agent = lab.agent()
    with socket.socket(socket.AF_UNIX) as caller:
        caller.connect(str(agent.state_dir / "control.sock"))
        caller.sendall(b'{"type":"reload"}\n')
        caller.shutdown(socket.SHUT_WR)
        assert json.load(caller.makefile())["status"] == 0
