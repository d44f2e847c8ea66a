"""A device on a fio server is held while it is written, and is free again afterwards."""

import errno
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import Job, TargetFacts
from iofleet_agent.guard.exclusive import ExclusiveOpens
from tests.support.bench import MIB, READ, WRITE, bench_on, guest_without, offered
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


@pytest.mark.parametrize("driver", ["local", pytest.param("wire", marks=pytest.mark.long)])
def test_loads_side_by_side_share_one_hold_until_the_last_ends(tmp_path, disk, driver):
    target, stop = offered(disk.path), threading.Event()
    reads, writes = ([Job([disk.path], options)] for options in (READ, WRITE))
    with bench_on(driver, tmp_path) as bench, ThreadPoolExecutor() as pool:

        def load(jobs, beside, **more):
            return bench.perform([target], "load", jobs=jobs, beside=beside, **more)

        assert "does not allow writes" in load(reads, writes, runtime_s=1).error
        reader = pool.submit(load, reads, writes, id=1, runtime_s=120, stop=stop, allow_writes=True)
        try:
            while not (bench.samples or reader.done()):
                time.sleep(0.05)
            assert is_held(disk.path)
            assert "does not allow writes" in load(writes, reads, id=2, runtime_s=1).error
            too_far = [Job([disk.path], WRITE | {"offset": 4096, "size": 8 * MIB})]
            refused = load(too_far, reads, id=3, runtime_s=1, allow_writes=True)
            assert "would write up to byte" in refused.error
            writer = load(writes, reads, id=4, runtime_s=1, allow_writes=True)
            assert (writer.status, writer.error) == ("finished", None)
            assert is_held(disk.path)
        finally:
            stop.set()
        assert reader.result().status == "stopped"
        wait_until_free(disk.path)
        assert bench.inspect_one(target).write_refusal is None


@pytest.mark.long
def test_a_trim_needs_consent_and_undoes_the_fill(tmp_path, disk):
    target, trim = offered(disk.path), WRITE | {"rw": "trim", "size": 4096}
    with bench_on("local", tmp_path) as bench:
        assert bench.fill(target).facts.targets[0].filled
        assert "does not allow writes" in bench.load(target, options=trim, allow_writes=False).error
        assert bench.inspect_one(target).filled
        assert bench.load(target, options=trim).status == "finished"
        assert not bench.inspect_one(target).filled
