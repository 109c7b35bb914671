"""What protects services while the agent is away: oom_score_adj, and its memory of who is who."""

import signal

from tests.harness.cgroups import until
from tests.harness.lab import hash_of


def test_opportunistic_processes_are_the_kernel_s_first_choice_until_that_is_undone(lab):
    web, job = lab.container("web", "sleep"), lab.container("batch", "sleep")
    (usual,) = web.oom_scores()
    job.start("sleep", prefix=["choom", "-n", str(usual + 1), "--"])
    untouched = [usual, usual + 1]
    agent = lab.agent()
    agent.snapshot()
    assert job.oom_scores() == untouched, "observe mode changes nothing"

    agent.reload(mode="enforce")
    until(lambda: job.oom_scores() == [usual + 1, 1000])
    job.start("sleep")
    until(lambda: job.oom_scores() == [usual + 1, 1000, 1000])
    assert web.oom_scores() == [usual]

    untouched.insert(0, usual)
    rules = agent.config["containers"]
    agent.reload(containers=[{"path": "apps/*"}])
    until(lambda: job.oom_scores() == untouched)
    agent.reload(containers=rules)
    until(lambda: job.oom_scores()[1] == 1000)
    agent.stop(signal.SIGKILL)
    agent.command("restore", "--keep-weights")
    assert job.oom_scores() == [usual + 1, 1000, 1000], "the backstop is for when the agent is away"
    agent.command("restore")
    assert job.oom_scores() == untouched


def test_a_restarted_agent_knows_who_is_who_while_the_daemon_hangs(lab, engine):
    engine.add(hash_of("job"), "job", {"cgwarden.class": "opportunistic"})
    engine.add(hash_of("database"), "database")
    job = lab.group(f"docker/{hash_of('job')}", "--wait", "hold", 200, 100)
    database = lab.group(f"docker/{hash_of('database')}", "hold", 20)
    agent = lab.enforcer(80, runtimes={"docker_socket": engine.server_address})
    agent.until(lambda: set(agent.containers()) == {"job", "database"}, "the names")
    agent.stop(signal.SIGKILL)
    engine.misbehave = lambda handler: handler.rfile.read()
    assert set(agent.start().containers()) == {"job", "database"}
    job.go()
    agent.wait_for("exit", name="job", ended_by="agent")
    assert database.is_alive()
