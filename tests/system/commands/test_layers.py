"""The build keeps each folder to the layers above it."""

import json
import shlex
import subprocess

import pytest

from tests.harness.cgroups import BUILD


@pytest.mark.parametrize(
    ("folder", "allowed", "forbidden"),
    [
        ("policy", "policy/plan.hpp", "cgroup/file.hpp"),
        ("cgroup", "cgroup/file.hpp", "policy/plan.hpp"),
        ("agent/records", "agent/base/units.hpp", "agent/config/config.hpp"),
        ("agent/sampling", "agent/discovery/discovery.hpp", "agent/enforce/changes.hpp"),
        ("agent/control", "agent/core/warden.hpp", "agent/app/service.hpp"),
    ],
)
def test_an_include_against_the_layers_does_not_build(folder, allowed, forbidden):
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    target = f"/{folder.rpartition('/')[2]}_layer.dir/"
    words = shlex.split(next(one["command"] for one in commands if target in one["command"]))

    def errors(header):
        line = f'#include "{header}"\n'
        preprocess = [*words[: words.index("-o")], "-E", "-x", "c++", "-"]
        return subprocess.run(preprocess, input=line, cwd=BUILD, capture_output=True, text=True).stderr

    assert errors(allowed) == "" and forbidden in errors(forbidden)
