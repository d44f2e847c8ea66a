import contextlib

import pytest
from hypothesis import HealthCheck, settings

from harness.product import Server
from tests.support.fio import require
from tests.support.lab import Lab

settings.register_profile(
    "steady", deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("server"))) as running:
        yield running
    assert "Traceback" not in running.command.stderr, running.command.stderr


@pytest.fixture
def stack():
    with contextlib.ExitStack() as unwinding:
        yield unwinding


@pytest.fixture
def lab(server, tmp_path):
    """Put whatever its commands use on `lab.stack`, which unwinds when the test ends."""
    require("fio")
    with contextlib.ExitStack() as stack:
        yield Lab(server, tmp_path, stack)
