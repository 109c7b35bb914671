"""The agent's own bad days."""

import contextlib
import json
import resource
import shutil
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest

from tests.harness.agent import BINARY, open_descriptors, parse_lines, select
from tests.harness.cgroups import GIB, MIB, Group, until
from tests.harness.inotify import overflow_the_queue, under_limit
from tests.harness.lab import hash_of, memory_disk


def crowd(lab, count):
    return [lab.container(f"c{index}", "sleep") for index in range(count)]


def end_a_hog(lab):
    assert lab.container("batch", "hold", 900, 400, wait=False).processes[0].wait(15) == 128 + signal.SIGTERM


def node_now(agent):
    return select(parse_lines(agent.command("status", "--json").stdout), "node")[0]


def fill(path):
    with contextlib.suppress(OSError), open(path, "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_a_blocked_stdout_costs_samples_and_no_action(lab):
    crowd(lab, 40)
    agent = lab.prepare_agent(mode="enforce", interval="10ms", node={"memory": "200M"}).start(stdout=subprocess.PIPE)
    until(lambda: node_now(agent)["dropped_records"] > 0)
    end_a_hog(lab)
    dropped = node_now(agent)["dropped_records"]
    until(lambda: node_now(agent)["dropped_records"] > dropped + 3000)
    agent.process.terminate()
    records = parse_lines(agent.process.stdout.read().decode())
    assert len(select(records, "action", action="terminate", applied=True)) == 1
    assert select(records, "node")[-1]["dropped_records"] > 0


def test_a_pipe_that_nobody_reads_never_holds_half_a_line(lab):
    crowd(lab, 40)
    agent = lab.prepare_agent(interval="10ms").start(stdout=subprocess.PIPE)
    pipe = agent.process.stdout
    until(lambda: node_now(agent)["dropped_records"] > 0)
    agent.stop(signal.SIGKILL)
    assert len(parse_lines(pipe.read().decode())) > 50


def test_a_closed_stdout_is_survived(lab):
    agent = lab.prepare_agent(mode="enforce", node={"memory": "200M"}).start(stdout=subprocess.PIPE)
    until(lambda: b'"node"' in agent.process.stdout.readline())
    agent.process.stdout.close()
    until(lambda: node_now(agent)["dropped_records"] > 2)
    end_a_hog(lab)
    assert agent.messages().count("cannot write records") == 1


def test_a_full_disk_tears_no_line_and_keeps_the_actions(lab):
    crowd(lab, 5)
    with memory_disk(lab.directory / "disk", "8m") as disk:
        agent = lab.enforcer(200, interval="50ms", output={"file": disk / "log"})
        fill(disk / "ballast")
        until(lambda: node_now(agent)["dropped_records"] > 0)
        end_a_hog(lab)
        (disk / "ballast").unlink()
        until(lambda: '"action":"terminate"' in (disk / "log").read_text())
        agent.stop()
        assert len(select(parse_lines((disk / "log").read_text()), "action", action="terminate")) == 1


def test_half_a_line_from_an_agent_that_was_killed_spoils_no_later_record(lab):
    path, half = lab.directory / "records", '{"type":"node","ti'
    path.write_text(half)
    agent = lab.agent(output={"file": path})
    agent.reload()
    agent.stop()
    first, *rest = path.read_text().splitlines()
    assert first == half and all(rest) and parse_lines(rest[0])[0]["type"] == "start"


def test_lines_stay_far_under_the_journal_s_limit(lab, engine):
    huge = "\x01" * 100_000
    engine.add(
        hash_of("a"),
        huge,
        {"cgwarden.app": huge[:256], "cgwarden.user": huge[:256], "cgwarden.queue": huge[:256], "other": huge},
    )
    engine.containers[hash_of("a")]["Config"]["Image"] = huge
    lab.group(f"docker/{hash_of('a')}", "sleep")
    agent = lab.agent(runtimes={"docker_socket": engine.server_address})
    agent.snapshot()
    assert 10_000 < max(map(len, agent.log_path.read_text().splitlines())) < 24_000


def test_a_pause_skips_samples_and_restarts_the_streak(lab, one_core):
    lab.container("web", "spin")
    agent = lab.agent(interval="50ms", node={"cores": 0.2}, preemption={"max_cpu_overruns": 1000})
    agent.snapshot(after=5)
    agent.process.send_signal(signal.SIGSTOP)
    time.sleep(3)  # 60 intervals
    before = agent.records()[-1]["seq"]
    agent.process.send_signal(signal.SIGCONT)
    resumed = agent.wait_for("node", trigger="resume")
    assert resumed["cpu_streak"] == 1 and resumed["seq"] <= before + 2
    assert agent.snapshot(after=1)[1]["seq"] < before + 15
    assert all(one["cpu_percent"] < 125 for one in select(agent.records(), "container"))


def test_a_log_of_every_sample_has_the_one_that_comes_hard_on_a_late_one(lab):
    agent = lab.agent(interval="400ms")
    agent.snapshot(after=1)
    agent.process.send_signal(signal.SIGSTOP)
    time.sleep(0.68)
    agent.process.send_signal(signal.SIGCONT)
    last_seq = agent.snapshot()[1]["seq"]
    assert [one["seq"] for one in select(agent.records(), "node")][:last_seq] == list(range(1, last_seq + 1))


def test_a_clock_step_changes_only_the_timestamps(lab):
    lab.container("batch", "--ignore-term", "hold", 60)
    offset = lab.directory / "offset"
    offset.write_text("+0")
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    fake = {
        "LD_PRELOAD": library,
        "FAKETIME_TIMESTAMP_FILE": offset,
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    preemption = {"grace": "1h", "memory_threshold": 0.25}
    agent = lab.prepare_agent(mode="enforce", node={"memory": "200M"}, preemption=preemption).start(env=fake)
    for step in ("+2d", "-2d"):
        offset.write_text(step)
        agent.snapshot()
    assert len({one["time"][:10] for one in select(agent.records(), "node")}) >= 3
    assert agent.preemptions() == [("terminate", "batch")]
    assert not select(agent.records(), "node", trigger="resume")


@pytest.mark.parametrize(("limit", "value"), [("max_inotify_watches", 3), ("max_inotify_instances", 0)])
def test_without_inotify_it_polls_and_names_the_limit(lab, limit, value):
    crowd(lab, 5)
    agent = lab.prepare_agent().start(prefix=under_limit(limit, value))
    late = lab.group(f"elsewhere/deep/docker-{hash_of('late')}.scope", "sleep")
    assert len(agent.containers()) == 6
    late.remove()
    assert len(agent.containers()) == 5
    assert agent.messages().count(limit.replace("max_inotify", "fs.inotify.max_user")) == 1


def test_with_few_descriptors_it_still_reports_everything_and_kills(lab):
    crowd(lab, 60)
    agent = lab.prepare_agent(mode="enforce", node={"memory": "200M"})
    agent.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)))
    until(lambda: sum(one["memory_unreclaimable_bytes"] > 0 for one in agent.containers().values()) == 60)
    lab.container("batch")
    for _ in range(50):
        lab.groups[-1].start("sleep")
    end_a_hog(lab)
    assert agent.wait_for("action", action="terminate")["applied"]
    agent.wait_for("exit", name="batch")
    assert agent.messages().count("LimitNOFILE") == 1


def test_a_systemd_that_reads_no_notification_delays_nothing(lab):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as deaf:
        deaf.bind("\0deaf")
        agent = lab.prepare_agent(mode="enforce", node={"memory": "200M"})
        agent.start(env={"NOTIFY_SOCKET": "@deaf", "WATCHDOG_USEC": "3000"})
        # Enough pings, one each millisecond, to fill the socket.
        agent.snapshot(after=8)
        end_a_hog(lab)
        assert deaf.recv(100) == b"READY=1" and deaf.recv(100).startswith(b"WATCHDOG=1")


def test_an_inotify_overflow_loses_nothing(lab):
    web, noisy = lab.container("web", "sleep"), lab.container("noisy", "sleep")
    agent = lab.agent()
    agent.process.send_signal(signal.SIGSTOP)
    overflow_the_queue(noisy)
    web.limit_memory(GIB)
    lab.container("late", "sleep")
    agent.process.send_signal(signal.SIGCONT)
    containers = agent.containers()
    assert containers["web"]["memory_limit_bytes"] == GIB and "late" in containers
    assert agent.messages().count("overflowed") == 1


def test_cgroups_that_vanish_at_any_moment_leave_no_wrong_figure_and_no_leak(lab):
    steady = lab.container("steady", "hold", 20)
    agent = lab.enforcer(interval="10ms", output={"interval": "50ms", "prometheus": "127.0.0.1:9877"})
    descriptors = open_descriptors(agent.process.pid)
    deadline = time.monotonic() + 3

    def churn(name):
        while time.monotonic() < deadline:
            group = Group(f"apps/{name}").create()
            group.limit_memory(8 * GIB)
            group.start("sleep")
            time.sleep(hash(time.monotonic()) % 30 / 1000)
            group.remove()

    threads = [threading.Thread(target=churn, args=(f"churn{index}",)) for index in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert list(agent.containers()) == ["steady"] and steady.is_alive()
    until(lambda: open_descriptors(agent.process.pid) <= descriptors + 1)
    assert len(select(agent.records(), "exit")) > 20
    assert all(0 <= (one["cpu_percent"] or 0) < 250 for one in select(agent.records(), "container"))
    assert "cannot be read" not in agent.messages()


def test_a_plain_user_monitors_and_is_told_what_is_out_of_reach(lab):
    lab.container("web", "hold", 8)
    hidden = lab.group(f"private/docker-{hash_of('a')}.scope", "sleep")
    hidden.file("cgroup.procs").parent.parent.chmod(0o700)
    binary = shutil.copy(BINARY, "/run/cgwarden-for-all")
    Path("/run/for-all.toml").write_text('interval = "100ms"\n[[containers]]\npath = "apps/*"\n')

    def as_nobody(*arguments):
        return subprocess.run(
            [binary, *arguments], user=65534, group=65534, extra_groups=[100], capture_output=True, text=True
        )

    with subprocess.Popen(
        [binary, "run", "-c", "/run/for-all.toml"], user=65534, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        record = [json.loads(process.stdout.readline()) for _ in range(2)][1]
        process.terminate()
        messages = process.stderr.read().decode()
    assert record["name"] == "web" and record["memory_unreclaimable_bytes"] > 7 * MIB
    assert "cannot use state_dir" in messages and messages.count("cannot list") == 1
    assert "NO   enforce: run as root" in as_nobody("check").stdout

    agent = lab.agent(node={"state_dir": "/run/guarded"})
    agent.state_dir = "/run/guarded"
    refused = as_nobody("admit", "--state-dir", "/run/guarded", "--memory", "1M")
    assert refused.returncode == 1 and "only root and the [admission] group" in refused.stderr
    agent.reload(admission={"group": "users"})
    assert as_nobody("admit", "--state-dir", "/run/guarded", "--memory", "1M").returncode == 0


def test_with_an_unwritable_ledger_nothing_reversible_is_done_but_memory_is_defended(lab):
    web = lab.container("web", "sleep", limit=8 * GIB)
    agent = lab.prepare_agent(mode="enforce", interval="50ms", node={"memory": "200M"})
    with memory_disk(agent.state_dir, "64k") as disk:
        fill(disk / "ballast")
        agent.start()
        assert "ledger" in agent.wait_for("action", action="set_weight", applied=False)["error"]
        end_a_hog(lab)
        assert web.weight == 100 and agent.messages().count("cannot write the ledger") == 1
        (disk / "ballast").unlink()
        until(lambda: web.weight == 200)


def test_a_corrupt_ledger_is_reported_and_its_good_lines_are_still_undone(lab):
    web = lab.container("web", "sleep", limit=8 * GIB)
    agent = lab.enforcer()
    until(lambda: web.weight == 200)
    agent.stop(signal.SIGKILL)
    with (agent.state_dir / "ledger").open("ab") as ledger:
        ledger.write(b'\xff\x00rubbish\n{"cut')
    assert "2 damaged line(s)" in agent.command("restore").stderr
    assert web.weight == 100


def test_a_reload_storm_stops_neither_sampling_nor_defence(lab):
    crowd(lab, 10)
    agent = lab.enforcer(200)
    first = agent.snapshot()[1]["seq"]
    lab.container("batch", "hold", 900, 200, wait=False)
    for _ in range(2000):
        agent.process.send_signal(signal.SIGHUP)
        time.sleep(0.001)
    assert agent.records()[-1]["seq"] >= first + 8
    assert agent.victims() == ["batch"]
    agent.configure(node={"proc_root": "/elsewhere"})
    assert "only with a restart" in agent.command("reload", status=2).stderr


def test_control_clients_that_stall_flood_or_talk_rubbish(lab):
    agent = lab.enforcer(200)
    descriptors = open_descriptors(agent.process.pid)

    def connect(data):
        caller = socket.socket(socket.AF_UNIX)
        caller.connect(str(agent.state_dir / "control.sock"))
        caller.sendall(data)
        return caller

    for request in (b"\xff\n", b"x" * 9000, b'{"type":"admit","memory_bytes":-1}\n', b'{"type":"dance"}\n'):
        with connect(request) as caller:
            assert json.loads(caller.makefile().readline())["status"] == 2
    stalled = [connect(b"{") for _ in range(400)]
    assert node_now(agent)["containers"] == 0
    end_a_hog(lab)
    lab.groups[-1].remove()
    until(lambda: open_descriptors(agent.process.pid) <= descriptors + 1)
    for caller in stalled:
        caller.close()
