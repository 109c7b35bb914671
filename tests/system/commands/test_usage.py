"""The small commands, the stated limits, the package, and the manual's truth."""

import re
import resource
import subprocess

import pytest
import yaml

from tests.harness.agent import BINARY, cgwarden, parse_lines
from tests.harness.cgroups import BUILD, GIB, MIB

SOURCE = BUILD.parent


def test_shares():
    assert parse_lines(cgwarden("shares", "8G", "16Gi", "32 GiB", "--json").stdout) == [
        {"memory_request_bytes": size * GIB, "cores_entitled": size / 4, "cpu_weight": size * 25}
        for size in (8, 16, 32)
    ]
    assert cgwarden("shares", "512g", "1t").stdout.split()[-8:] == [
        "512",
        "GiB",
        "128",
        "5000",
        "1",
        "TiB",
        "256",
        "10000",
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("dance",),
        ("shares", "lots"),
        ("admit",),
        ("admit", "--memory", "4"),
        ("admit", "--memory", "1G", "--wait", "5"),
        ("top",),
        ("run", "--config", "/nonexistent"),
        ("check", "--config", "/"),
        ("replay", "/nonexistent"),
    ],
)
def test_bad_usage_is_status_2_with_nothing_on_stdout(arguments):
    done = cgwarden(*arguments, status=2)
    assert done.stdout == "" and done.stderr


def test_with_no_agent_admit_fails_and_restore_has_nothing_to_do():
    assert "no agent is running" in cgwarden("admit", "--memory", "1G", status=1).stderr
    assert "nothing to undo" in cgwarden("restore").stderr


def test_enforce_refuses_a_tree_that_is_not_real(host):
    for command in ("run", "check"):
        assert "real cgroup filesystem" in host.agent(mode="enforce").command(command, status=2).stderr


def under_a_cap():
    resource.setrlimit(resource.RLIMIT_AS, (512 * MIB, 512 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


PAST_A_LIMIT = {
    "larger than the limit": lambda: "# padding\n" * 500_000,
    "nest at most 16": lambda: "[queues.a" + ".queues.a" * 17 + "]",
    "dots in one line": lambda: "a" + ".a" * 500_000 + " = 1",
    "nested": lambda: "a = " + "[" * 500_000,
    "more than 10000 rules": lambda: '[[containers]]\nname = "x"\n' * 10_001,
    "more than 10000 queues": lambda: "".join(f"[queues.q{index}]\n" for index in range(10_001)),
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_a_config_past_a_limit_is_refused(message):
    assert (
        message
        in cgwarden(
            "check", "--config", "/dev/stdin", stdin=PAST_A_LIMIT[message](), status=2, preexec_fn=under_a_cap
        ).stderr
    )


@pytest.mark.parametrize("arguments", [("check", "--config"), ("replay",), ("queues", "--import")])
def test_endless_input_is_refused(arguments):
    assert "than" in cgwarden(*arguments, "/dev/zero", status=2, preexec_fn=under_a_cap).stderr


def test_a_snapshot_that_never_closes_is_refused():
    text = "".join(f'{{"type":"container","id":"{index}"}}\n' for index in range(50_001))
    assert "at most 50000 containers" in cgwarden("replay", "-", stdin=text, status=2, preexec_fn=under_a_cap).stderr


def test_the_reference_page_has_every_field_and_metric():
    assert (SOURCE / "docs/reference.md").read_text() == cgwarden("reference").stdout, (
        "run: cgwarden reference >docs/reference.md"
    )


def test_every_documented_config_passes_check():
    pages = [SOURCE / "README.md", *SOURCE.glob("docs/*.md")]
    configs = [block for page in pages for block in re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)]
    example = (SOURCE / "packaging/cgwarden.toml").read_text()
    manifest = next(yaml.safe_load_all((SOURCE / "packaging/kubernetes/daemonset.yaml").read_text()))
    configs += [
        example,
        re.sub(r"^#(?=\S)", "", example, flags=re.MULTILINE),
        manifest["data"]["cgwarden.toml"].replace("/host", "/sys/fs"),
    ]
    assert len(configs) > 8
    for config in configs:
        cgwarden("check", "--config", "/dev/stdin", stdin=config)


def test_links_in_the_manual_lead_somewhere():
    pages = [SOURCE / "README.md", *SOURCE.glob("docs/*.md")]
    links = [page.parent / target for page in pages for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert len(links) > 10 and [link for link in links if not link.exists()] == []


def test_every_command_is_in_the_man_page_and_completes():
    script = f"""source {SOURCE}/packaging/completion.bash
        COMP_WORDS=(cgwarden "$@") COMP_CWORD=$#
        _cgwarden {BINARY}
        echo "${{COMPREPLY[@]}}"
    """

    def complete(*words):
        return subprocess.check_output(["bash", "-c", script, "_", *words], text=True).split()

    man_page = (SOURCE / "packaging/man/cgwarden.8").read_text()
    assert len(complete("")) == 13 and all(command in man_page for command in complete(""))
    assert complete("admit", "--c") == ["--config", "--class", "--count", "--cgroup-parent"]
