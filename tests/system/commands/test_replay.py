"""`replay` over hand-written lines. The worked cases and their figures are those of Apache Hadoop YARN's own tests."""

import json
from collections import Counter

import pytest

from tests.harness.agent import cgwarden, parse_lines, select, to_toml
from tests.harness.cgroups import GIB, MIB


def container(name, used_mib=0, cpu=0, opportunistic=True, **more):
    kind = "opportunistic" if opportunistic else "guaranteed"
    return {
        "type": "container",
        "id": name,
        "class": kind,
        "memory_unreclaimable_bytes": used_mib * MIB,
        "cpu_percent": cpu,
        **more,
    }


def as_lines(snapshots, capacity=2048 * MIB, step_s=1):
    lines = []
    for index, members in enumerate(snapshots):
        time = f"2027-01-01T00:{index * step_s // 60:02}:{index * step_s % 60:02}Z"
        lines += [*members, {"type": "node", "time": time, "memory_capacity_bytes": capacity, "cores": 4}]
    return "".join(json.dumps(line) + "\n" for line in lines)


@pytest.fixture
def replay(tmp_path):
    def run(text, *arguments, status=0, **config):
        (tmp_path / "trial.toml").write_text(to_toml(config))
        return cgwarden("replay", "-", "--config", tmp_path / "trial.toml", *arguments, stdin=text, status=status)

    return run


def ended(done):
    return [
        (one["seq"], one["id"]) for one in select(parse_lines(done.stdout), "action", action="terminate", applied=False)
    ]


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        ([(2000, 0.5)], [(464, 0)]),
        ([(1000, 0.5)], [(0, 0)]),
        ([(1000, 1), (1000, 0.5), (1000, 1), (1000, 1), (1000, 1)], [(0, 0)] * 4 + [(0, 0.25)]),
        ([(1000, 1), (2000, 0.5), (1000, 1), (1000, 1), (2000, 1)], [(0, 0), (464, 0), (0, 0), (0, 0), (464, 0.25)]),
    ],
)
def test_how_much_the_snapshot_policy_reclaims(replay, samples, expected):
    text = as_lines([container("a", mib, share * 400, opportunistic=False)] for mib, share in samples)
    done = replay(text, preemption={"memory_threshold": 0.75, "cpu_threshold": 0.75, "max_cpu_overruns": 2})
    assert [
        (one["reclaim_memory_bytes"] / MIB, one["reclaim_cpu"]) for one in select(parse_lines(done.stdout), "node")
    ] == expected


class TestOverAllocation:
    RULES = {"memory_threshold": 0.8, "cpu_threshold": 0.8, "max_cpu_overruns": 2, "cpu_action": "kill"}

    @staticmethod
    def launched(name, request_mib, vcores, used_mib, cpu):
        return container(name, used_mib, cpu, name.startswith("O"), memory_limit_bytes=request_mib * MIB, vcores=vcores)

    def test_memory_where_yarn_takes_o3_and_o1_but_o1_alone_is_enough_so_o3_is_spared(self, replay):
        node = [
            self.launched(*one)
            for one in (
                ("G0", 1024, 1, 618, 50),
                ("O1", 512, 1, 512, 50),
                ("G2", 1024, 1, 618, 50),
                ("O3", 300, 1, 300, 50),
            )
        ]
        assert ended(replay(as_lines([node]), preemption=self.RULES)) == [(1, "O1")]

    def test_a_full_node_that_is_not_over_allocated_loses_nobody(self, replay):
        node = [self.launched("G", 1024, 2, 1024, 200), self.launched("O", 1024, 2, 1024, 200)]
        assert select(parse_lines(replay(as_lines([node] * 6), preemption=self.RULES).stdout), "action") == []

    def test_cpu_takes_the_newest_at_every_third_sample(self, replay):
        def node(guaranteed_cpu):
            launches = (("G0", 2, guaranteed_cpu), ("O1", 1, 100), ("G2", 2, guaranteed_cpu), ("O3", 1, 100))
            return [self.launched(name, 512, vcores, 512, cpu) for name, vcores, cpu in launches]

        # The guaranteed ones take up the core that O3 leaves, so the node stays full.
        assert ended(replay(as_lines([node(100)] * 3 + [node(150)] * 3), preemption=self.RULES)) == [
            (3, "O3"),
            (6, "O1"),
        ]


def app(name, queue, used, pending, priority=0, user=None, master=True):
    common = {"queue": queue, "app": name, "priority": priority, "user": user}
    lines = [
        container(f"{name}-{index}", opportunistic=index > 0 or not master, memory_request_bytes=GIB, **common)
        for index in range(used)
    ]
    return lines + [{"type": "demand", "memory_bytes": GIB, "count": pending, **common}] * (pending > 0)


def fairness_victims(replay, lines, queues, cluster=100, **settings):
    settings = {"minimum_allocation": "1G", "per_round": 1, "termination_factor": 1, **settings}
    done = replay(as_lines([lines] * 2, cluster * GIB, step_s=16), queues=queues, queue_preemption=settings)
    warned = [one["id"] for one in select(parse_lines(done.stdout), "action", action="warn")]
    assert ended(done) == [(2, name) for name in warned]
    return Counter(name.rsplit("-", 1)[0] for name in warned)


P, U = "priority_first", "userlimit_first"
INSIDE_ONE_QUEUE = {
    "I1": (40, [(3, 4, 34, 20), (4, 4, 2, 10), (5, 5, 1, 10), (6, 6, 1, 10)], P, 0.2, 1, {"app4": 1, "app3": 7}),
    "I2": (60, [(3, 4, 40, 20), (4, 6, 5, 100)], P, 0.5, 1, {"app3": 30}),
    "I3": (60, [(3, 4, 40, 20), (4, 6, 5, 100)], P, 0.2, 0.1, {"app3": 10}),
    "I6": (40, [(3, 4, 35, 20, "u1"), (4, 6, 5, 30, "u2")], U, 0.5, 1, {"app3": 14}),
    "I7": (100, [(1, 1, 100, 0, "u1"), (2, 1, 0, 30, "u2")], U, 0.5, 1, {"app1": 30}),
    "I8": (100, [(1, 1, 100, 0, "u1"), (2, 1, 0, 30, "u1")], U, 0.5, 1, {}),
    "I9": (100, [(1, 1, 50, 0, "u1"), (2, 1, 30, 30, "u2")], U, 0.5, 1, {}),
    "I10": (100, [(1, 2, 100, 0, "u1"), (2, 1, 0, 30, "u2")], U, 0.5, 1, {"app1": 30}),
    "I11": (
        100,
        [(1, 1, 30, 30, "u1"), (2, 1, 20, 20, "u2"), (3, 1, 30, 30, "u1"), (4, 1, 0, 10, "u2")],
        U,
        0.5,
        1,
        {"app3": 9},
    ),
}


@pytest.mark.parametrize("case", INSIDE_ONE_QUEUE)
def test_preemption_inside_a_queue(replay, case):
    guarantee, apps, order, limit, per_round, expected = INSIDE_ONE_QUEUE[case]
    lines = [
        line
        for number, priority, used, pending, *user in apps
        for line in app(f"app{number}", "q", used, pending, priority, *user)
    ]
    queues = {"q": {"capacity": guarantee, "minimum_user_limit_percent": 50}, "rest": {"capacity": 100 - guarantee}}
    within = {"enabled": True, "order": order, "max_limit": limit}
    assert fairness_victims(replay, lines, queues, per_round=per_round, within_queue=within) == expected


@pytest.mark.parametrize(
    ("queues", "expected"),
    [
        pytest.param({"A": (10, 30, 20), "B": (40, 60, 5), "C": (20, 10, 20), "D": (30, 0, 0)}, {"A": 10}, id="X1"),
        pytest.param({"A": (40, 55, 10), "B": (40, 45, 10, 45), "C": (20, 0, 0)}, {}, id="X2"),
        pytest.param({"A": (40, 39, 10), "B": (40, 43, 0), "C": (20, 21, 0)}, {}, id="X4"),
    ],
)
def test_preemption_between_queues(replay, queues, expected):
    lines = [line for name, (_, used, pending, *_) in queues.items() for line in app(name, name, used, pending)]
    tree = {name: {"capacity": figures[0], "maximum_capacity": (*figures, 100)[3]} for name, figures in queues.items()}
    assert fairness_victims(replay, lines, tree) == expected


@pytest.mark.parametrize(("b_preemptable", "expected"), [(True, {"B": 10}), (False, {"E": 10})])
def test_x6_preemption_in_a_hierarchy(replay, b_preemptable, expected):
    tree = {
        "A": {"capacity": 50, "queues": {"B": {"capacity": 50, "preemptable": b_preemptable}, "C": {"capacity": 50}}},
        "D": {"capacity": 50, "queues": {"E": {"capacity": 10}, "F": {"capacity": 90}}},
    }
    lines = [*app("B", "B", 60, 0), *app("C", "C", 50, 0), *app("E", "E", 90, 0), *app("F", "F", 0, 10)]
    assert fairness_victims(replay, lines, tree, cluster=200) == expected


def test_nobody_inside_a_queue_is_ended_for_a_demand_that_can_never_fit(replay):
    def victims(mib):
        jobs = [container(f"job{index}", memory_request_bytes=100 * MIB, queue="q") for index in range(3)]
        database = container("db", opportunistic=False, memory_request_bytes=700 * MIB)
        demand = {"type": "demand", "queue": "q", "priority": 5, "memory_bytes": mib * MIB}
        within = {"enabled": True, "minimum_threshold": 0.1}
        done = replay(
            as_lines([[database, *jobs, demand]] * 2, 1000 * MIB, step_s=16),
            queues={"q": {"capacity": 100}},
            queue_preemption={"minimum_allocation": "1M", "per_round": 1, "within_queue": within},
        )
        return [name for _, name in ended(done)]

    assert victims(600) == []
    assert victims(200) == ["job2", "job1"]


def test_a_caller_gets_the_trial_config_s_own_verdict_and_lease(replay):
    def caller(ticket, **more):
        return {
            "type": "demand",
            "ticket": ticket,
            "queue": "b",
            "memory_bytes": 300 * MIB,
            "wait_left_ms": 600_000,
        } | more

    jobs = [container(f"job{index}", 90, memory_request_bytes=100 * MIB, queue="a") for index in range(10)]
    stranded = [*jobs, caller(1, takes_from_queues=False)]
    text = as_lines([stranded, stranded, [*stranded, caller(2, wait_left_ms=0)]], 1000 * MIB, step_s=16)
    even = {"queues": {"a": {"capacity": 50}, "b": {"capacity": 50}}, "admission": {"lease": "1m"}}
    assert ended(replay(text, **even)), "the recorded run's verdict is not the trial's"

    roomy = replay(text, **even, node={"memory": "1400M"})
    rulings = [(one["seq"], one["ticket"], one["granted"]) for one in select(parse_lines(roomy.stdout), "admission")]
    assert rulings == [(1, 1, True), (3, 2, False)] and ended(roomy) == []


def test_a_pool_s_victims_come_from_inside_it(replay):
    lines = [
        container("db", 500, opportunistic=False, cgroup="/pods/db"),
        container("job", 280, cgroup="/pods/job"),
        container("calm", 900, cgroup="/pods2/calm", priority=-5),
        {"type": "pool", "cgroup": "/pods", "memory_capacity_bytes": "800M"},
    ]
    assert ended(replay(as_lines([lines]))) == [(1, "job")]


def test_one_kill_is_enough_while_the_freed_pages_are_slow_to_show(replay):
    def snapshot(second, available_mib, *members):
        sizes = {"memory_capacity_bytes": 8192, "host_memory_bytes": 8192, "host_memory_available_bytes": available_mib}
        node = {"type": "node", "time": f"2027-01-01T00:00:{second:02}Z", "cores": 4}
        return [*members, node | {key: mib * MIB for key, mib in sizes.items()}]

    first, second = container("first", 200), container("second", 100)
    lines = (
        snapshot(0, 300, first, second) + snapshot(1, 310, second) + snapshot(3, 326, second) + snapshot(8, 480, second)
    )
    assert ended(replay("".join(json.dumps(line) + "\n" for line in lines))) == [(1, "first")]


def test_a_trial_config_overrides_the_record_and_the_summary_adds_up(replay):
    job = container("1f", 900, opportunistic=False, cpu_time_ms=90_000, started="2026-12-31T23:59:00Z") | {
        "name": "ci-1"
    }
    text = (
        "Started cgwarden.\n"
        + as_lines([[container("db", mib, 100, False), job] for mib in (500, 1000, 1000)], step_s=10)
        + '{"other":1}\n'
    )
    assert ended(replay(text)) == []
    trial = {"preemption": {"memory_threshold": 0.9}, "containers": [{"name": "ci-*", "class": "opportunistic"}]}
    summary = json.loads(replay(text, "--summary", "--json", **trial).stdout)
    assert summary["victims"] == [
        {
            "name": "ci-1",
            "ended": 1,
            "held_back": 0,
            "pauses": 0,
            "paused_ms": 0,
            "cpu_time_lost_ms": 90_000,
            "run_time_lost_ms": 70_000,
        }
    ]
    assert (summary["peak_memory_bytes"], summary["over_memory_threshold_ms"], summary["peak_cpu_used"]) == (
        1900 * MIB,
        10_000,
        0.25,
    )
    done = replay(text, "--summary", **trial)
    assert "1 ended (1 for memory)" in done.stdout and "passed over 2 line(s)" in done.stderr


def test_a_coarse_or_cut_off_log_is_said_to_be(replay):
    node = '{"type":"node","time":"2027-01-01T00:00:%02dZ","seq":%d,"memory_capacity_bytes":100,"cores":1}\n'
    done = replay(node % (1, 1) + node % (11, 11) + (node % (21, 21))[:60])
    assert "2 of 11 snapshots" in done.stderr and "too coarse" in done.stderr and "cut off" in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no snapshot found"),
        ('\n{"type":"container"}', "-:2: id is missing"),
        ("{'type': 'container'}", "-:1: expected one whole JSON object"),
        ('{"type":"container","id":"a","cpu_percent":"high"}', 'cpu_percent is "high"'),
        ('{"type":"container","id":"a","memory_unreclaimable_bytes":-1}', "memory_unreclaimable_bytes is -1"),
        ('{"type":"container","id":"a","class":"spot"}', 'expected "guaranteed" or "opportunistic"'),
        ('{"type":"container","id":"a"}\n' * 2, "-:2: id"),
        ('{"type":"node","time":"yesterday"}', 'time is "yesterday"'),
        ('{"type":"node","time":"2027-01-01T00:00:00Z","memory_capacity_bytes":1}', "cores is missing"),
        ('{"type":"container","id":"a"}\r{"type":"node"}', "bare carriage return"),
        ('{"type":"pool","cgroup":"host","memory_capacity_bytes":1}', 'cgroup is "host"'),
        ('{"type":"start","format":2}', "later cgwarden"),
        pytest.param("x" * (2 * MIB), "-:1: the line is longer than 1 MiB", id="long line"),
    ],
)
def test_bad_input_names_the_line_and_the_cause(replay, text, message):
    assert message in replay(text, status=2).stderr
