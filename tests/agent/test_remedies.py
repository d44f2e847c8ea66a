import pytest

from iofleet_agent.drivers.base import Exit
from iofleet_agent.drivers.faults import Log, diagnose

SETUP = "fio: pid=7, err={}/file:engines/{}.c:1049, func=io_queue_init, error=\n"


@pytest.mark.parametrize(
    ("said", "remedy"),
    [
        (SETUP.format(1, "io_uring"), "kernel.io_uring_disabled"),
        (
            "fio: your kernel doesn't support io_uring\n" + SETUP.format(38, "io_uring"),
            "has no io_uring",
        ),
        (SETUP.format(11, "libaio"), "fs.aio-max-nr"),
        ("fio: engine libaio not loadable\nfio: failed to load engine\n", "fio-engine-libaio"),
    ],
)
def test_an_engine_that_does_not_start_gets_its_own_remedy(said, remedy):
    log = Log()
    log.add(said)
    assert remedy in diagnose("fio", [], log, Exit(status=1, signal=0))
