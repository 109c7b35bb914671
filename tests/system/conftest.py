import os

import pytest

from tests.harness.fake_engine import FakeEngine
from tests.harness.fake_host import FakeHost
from tests.harness.lab import Lab, memory_disk


@pytest.fixture
def lab(tmp_path_factory):
    # A short name, since a socket's path may have only 107 bytes.
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def host(tmp_path_factory):
    return FakeHost(tmp_path_factory.mktemp("host"))


@pytest.fixture
def engine(tmp_path_factory):
    with FakeEngine(tmp_path_factory.mktemp("engine") / "docker.sock") as engine:
        yield engine


@pytest.fixture
def one_core():
    """For all that the test starts. If a virtual core stands still, the agent and its containers do so together."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


@pytest.fixture
def shared_memory(lab):
    with memory_disk(lab.directory / "tmpfs", "1g") as path:
        yield path
