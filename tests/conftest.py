import contextlib
import gc

import pytest
from hypothesis import HealthCheck, settings

from iofleet.store.database.embedded import embedded_postgres
from iofleet.store.database.pool import open_pool
from tests.support.databases import STOPPED_CLOCK, Template
from tests.support.fio import require
from tests.support.lab import Lab

settings.register_profile(
    "steady", deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The modules and the list of tests last for the whole run, so none of that is garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    return Template(tmp_path_factory)


@pytest.fixture(scope="session")
def shared_server(template, tmp_path_factory):
    with contextlib.closing(template.serve(tmp_path_factory.mktemp("server"))) as running:
        yield running
    assert "Traceback" not in running.command.stderr, running.command.stderr


@pytest.fixture(scope="session")
def server(shared_server):
    """A module that counts on all that an orchestrator holds overrides this with its own."""
    return shared_server


@pytest.fixture(autouse=True)
def no_campaign_outlasts_its_test(request):
    """It may still be stopping in the next test, if its agent is played and says no more."""
    shared = "shared_server" in request.fixturenames and request.getfixturevalue("shared_server")
    yield
    if shared:
        for status in ("queued", "running"):
            for campaign in shared.get(f"campaigns?status={status}"):
                shared.api.post(f"campaigns/{campaign['id']}/cancel")


@pytest.fixture(scope="session")
def stopped_clock_pool(template, tmp_path_factory):
    """A database with no orchestrator, whose time is what its table `clock` says."""
    data = template.copy_to(tmp_path_factory.mktemp("stopped-clock") / "postgres")
    with embedded_postgres(data) as url, open_pool(url) as pool:
        with pool.connection() as db:
            db.execute(STOPPED_CLOCK)
        yield pool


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
