"""A runtime that is slow, hung, broken, or of another version."""

import time

import pytest

from tests.harness.agent import resident_bytes, select
from tests.harness.cgroups import GIB, MIB, until
from tests.harness.lab import hash_of

ID = hash_of("job")
OPPORTUNISTIC = {"cgwarden.class": "opportunistic"}


def sockets(engine):
    return {"docker_socket": engine.server_address}


@pytest.mark.parametrize("versions", [("1.12", "1.24"), ("1.44", "1.52")])
def test_the_api_version_is_negotiated(lab, engine, versions):
    engine.versions = versions
    engine.add(ID, "job", OPPORTUNISTIC)
    lab.group(f"docker/{ID}", "sleep")
    record = lab.agent(runtimes=sockets(engine)).containers()["job"]
    assert (record["image"], record["class"], record["started"]) == (
        "example:1",
        "opportunistic",
        "2027-01-01T00:00:00.500Z",
    )


def test_events_are_followed_and_caught_up_on_after_a_break(lab, engine):
    engine.add(ID, "job")
    lab.group(f"docker/{ID}", "sleep")
    agent = lab.agent(runtimes=sockets(engine))
    until(lambda: engine.listeners)
    engine.add(ID, "renamed")
    engine.announce("rename", ID)
    agent.wait_for("container", name="renamed")
    engine.add(ID, "unannounced")
    engine.listeners[0].write(b"0\r\n\r\n")
    agent.wait_for("container", name="unannounced")


def test_a_container_is_measured_but_neither_weighted_nor_ended_while_its_lookup_is_pending(lab, engine):
    engine.delay_s = 1
    engine.add(ID, "database")
    group = lab.group(f"docker/{ID}", "hold", 60, limit=8 * GIB)
    rules = [
        {"name": "database", "class": "guaranteed", "memory_request": "16G"},
        {"path": "docker/*", "class": "opportunistic"},
    ]
    agent = lab.enforcer(50, rules=rules, runtimes=sockets(engine))
    assert agent.wait_for("container", settings="pending")["memory_unreclaimable_bytes"] > 59 * MIB
    until(lambda: group.weight == 400)
    agent.wait_for("action", action="set_weight")
    assert [one["cpu_weight_target"] for one in select(agent.records(), "action", action="set_weight")] == [400]
    assert group.is_alive()


def stay_silent(handler):
    handler.rfile.read()


def send_rubbish(handler):
    handler.wfile.write(b"\xff\x00 not HTTP\r\n\r\n")


def send_other_json(handler):
    handler.reply(200, [[]])


def send_deep_json(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + b"[" * 1_000_000 + b"]" * 1_000_000)


def never_finish(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while handler.server.misbehave:
        handler.wfile.write(b"x" * 65536)


def trickle(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while handler.server.misbehave:
        handler.wfile.write(b" ")
        time.sleep(0.1)


@pytest.mark.parametrize(
    "misbehave", [stay_silent, send_rubbish, send_other_json, send_deep_json, never_finish, trickle]
)
def test_a_broken_daemon_is_reported_once_and_holds_nothing_up(lab, engine, misbehave):
    engine.misbehave = misbehave
    engine.add(ID, "job", OPPORTUNISTIC)
    stranger = lab.group(f"docker/{ID}", "sleep", limit=8 * GIB)
    agent = lab.enforcer(100, runtimes=sockets(engine))
    lab.container("batch", "hold", 200, 200, wait=False)
    agent.wait_for("exit", name="batch", ended_by="agent")
    agent.wait_for("container", id=ID, settings="unanswered")
    assert stranger.is_alive() and stranger.weight == 100
    assert resident_bytes(agent.process.pid) < 40 * MIB

    until(lambda: "cannot ask" in agent.messages())
    agent.snapshot(after=6)
    assert agent.messages().count("cannot ask docker") == 1
    engine.misbehave = None
    agent.wait_for("container", name="job", settings="settled")
