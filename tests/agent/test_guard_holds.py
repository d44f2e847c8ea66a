"""A device on a fio server is held while it is written, and is free again afterwards."""

import errno
import os
import time

import pytest

from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import TargetFacts
from iofleet_agent.guard.exclusive import ExclusiveOpens
from tests.support.bench import MIB, bench_on, guest_without, offered
from tests.support.disks import loop_disk, mounted
from tests.support.fio import new_fio


@pytest.fixture
def disk(tmp_path):
    with loop_disk(tmp_path, 8 * MIB) as made:
        yield made


def is_held(path):
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_EXCL))
    except OSError as problem:
        return problem.errno == errno.EBUSY
    return False


def wait_until_free(path):
    deadline = time.monotonic() + 30
    while is_held(path):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("lacks", [(), ("perl",)])
def test_a_hold_and_a_mount_keep_each_other_out(tmp_path, disk, lacks):
    opens, facts = ExclusiveOpens(), [TargetFacts(disk.path, True, kind="block")]
    with guest_without(tmp_path, *lacks) as bench:
        with mounted(disk, tmp_path / "mnt") as root:
            (root / "kept").write_text("precious")
            with pytest.raises(IofleetError, match=r"exclusively \(.*busy\)"):
                opens.take(bench.worker(), facts)
            opens.release()
        wait_until_free(disk.path)
        opens.take_again()
        with pytest.raises(RuntimeError, match="busy"), mounted(disk, root, make=False):
            pass
        opens.release()
        wait_until_free(disk.path)
    with mounted(disk, root, make=False):
        assert (root / "kept").read_text() == "precious"


def test_a_hold_lasts_as_long_as_the_connection_to_fio_3_41(tmp_path, disk):
    opens = ExclusiveOpens()
    with bench_on("wire", tmp_path, fio=new_fio()) as bench:
        opens.take(bench.worker(), [TargetFacts(disk.path, True, kind="block")])
        assert "(iofleet-hold)" in bench.inspect_one(offered(disk.path)).write_refusal
        opens.release()
        wait_until_free(disk.path)


@pytest.mark.long
@pytest.mark.parametrize("lacks", [(), ("perl", "python3")])
def test_writes_follow_each_other_and_are_held_where_the_guest_can(tmp_path, disk, lacks):
    target, held = offered(disk.path), []

    class Watching(list):
        def append(self, sample):
            held.append(is_held(disk.path))

    with guest_without(tmp_path, *lacks) as bench:
        bench.samples = Watching()
        for write in (bench.fill, bench.load):
            held.clear()
            outcome = write(target)
            assert (outcome.status, outcome.error) == ("finished", None)
            assert set(held) == {not lacks}
        wait_until_free(disk.path)
