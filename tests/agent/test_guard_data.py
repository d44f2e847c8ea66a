"""Data without a signature is kept, and iofleet's own is never taken for somebody's."""

import contextlib
import io
import json
import os
import random
import tarfile
import threading
from pathlib import Path

import pytest

from iofleet_agent.guard.exclusive import ExclusiveOpens
from iofleet_agent.guard.existing_data import was_written_since
from iofleet_agent.setup.volume import blank
from tests.support.bench import (
    MIB,
    WRITE,
    Bench,
    bench_on,
    digest,
    doomed,
    forget_time,
    guest_without,
    held_open,
    offered,
    plant,
)
from tests.support.disks import loop_disk, mounted, run
from tests.support.fio import require

both_drivers = pytest.mark.parametrize("bench", ["local", "wire"], indirect=True)
wire_is_long = pytest.mark.parametrize(
    "bench", ["local", pytest.param("wire", marks=pytest.mark.long)], indirect=True
)
NOISE = random.Random(1).randbytes(8 * MIB)


@pytest.fixture
def disk(tmp_path):
    with loop_disk(tmp_path, 8 * MIB) as made:
        yield made


def archive():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        tar.add(__file__, "thesis")
    return stream.getvalue()


def assert_kept(bench, path, reason, **consent):
    before = digest(path)
    outcome = bench.fill(offered(path), **consent)
    assert outcome.status == "refused"
    assert reason in outcome.error
    assert "destroy_existing_data: true" in outcome.error
    assert digest(path) == before


@wire_is_long
def test_an_archive_needs_consent_once_and_the_next_one_needs_it_again(bench, disk):
    plant(disk.path, archive())
    assert_kept(bench, disk.path, "holds data that is not iofleet's (at byte 0)")
    assert bench.fill(doomed(disk.path)).status == "finished"
    assert bench.inspect_one(offered(disk.path)).write_refusal is None
    plant(disk.path, archive())
    assert_kept(bench, disk.path, "is not iofleet's")


def test_one_byte_is_found_but_only_within_the_offer(bench, disk):
    plant(disk.path, b"!", 5 * MIB + 123_456)
    assert_kept(bench, disk.path, f"at byte {5 * MIB + 123_392:,}")
    assert bench.inspect_one(offered(disk.path, 5 * MIB + 4096)).write_refusal is None


def test_what_a_cancelled_fill_left_needs_no_new_consent(bench, disk):
    plant(disk.path, NOISE)
    assert_kept(bench, disk.path, "is not iofleet's")
    stop = threading.Event()
    assert bench.fill(doomed(disk.path), stop=stop, in_touch=stop.set).status == "stopped"
    fill_with_fio(require("fio"), disk.path, "--size=1M")
    assert disk.image.read_bytes()[MIB:] == NOISE[MIB:]
    assert bench.inspect_one(offered(disk.path)).write_refusal is None


def fill_with_fio(fio, path, *options):
    run(str(fio), "--name=x", f"--filename={path}", "--rw=write", "--refill_buffers=1", *options)


def test_a_device_in_the_first_releases_ledger_is_filled_and_writable(bench, disk, tmp_path):
    fill_with_fio(require("fio"), disk.path, "--bs=1M")
    entry = {"pin": "", "filled_bytes": 8 * MIB, "fingerprint": f"anonymous, {8 * MIB} bytes"}
    (tmp_path / "state").mkdir()
    (tmp_path / "state/ledger.json").write_text(json.dumps({"vm01": {disk.path: entry}}))
    facts = bench.inspect_one(offered(disk.path))
    assert (facts.filled, facts.write_refusal) == (True, None)


@pytest.mark.parametrize("percent", [95, 96, 97, 98, 99])
def test_the_most_compressible_data_is_recognised_without_a_ledger(bench, disk, percent):
    fill_with_fio(require("fio"), disk.path, "--bs=64k", f"--buffer_compress_percentage={percent}")
    assert bench.inspect_one(offered(disk.path)).write_refusal is None


@pytest.mark.parametrize(
    "records",
    [
        [NOISE[:10]],
        [b"record %03d" % n for n in range(9)],
        [b"\xc0\xde\xfe\xed%c" % n for n in range(1, 9)],
    ],
    ids=["one key", "text", "counters"],
)
def test_short_records_are_not_taken_for_compressible_data(bench, disk, records):
    plant(disk.path, b"".join(each.ljust(512, b"\0") for each in records))
    assert_kept(bench, disk.path, "is not iofleet's (at byte 0)")


def test_data_that_begins_well_into_a_large_device_is_found(bench, tmp_path):
    with loop_disk(tmp_path, 1024 * MIB) as large:
        plant(large.path, archive(), 16 * MIB)
        assert f"(at byte {16 * MIB:,})" in bench.inspect_one(offered(large.path)).write_refusal


def test_anothers_sparse_file_is_not_filled_beyond_its_file_system(bench, disk, tmp_path):
    with mounted(disk, tmp_path / "mnt") as root:
        plant(image := root / "image")
        os.truncate(image, 32 * MIB)
        before = digest(image)
        outcome = bench.fill(doomed(image))
        assert (outcome.status, digest(image)) == ("refused", before)
        assert "has no room" in outcome.error
        assert bench.inspect_one(doomed(image)).problem is None


def test_data_unlike_fios_is_known_by_the_ledger(bench, disk, tmp_path):
    options = WRITE | {"buffer_compress_percentage": 90, "buffer_compress_chunk": 64}
    assert bench.load(offered(disk.path), options=options).status == "finished"
    assert bench.inspect_one(offered(disk.path)).write_refusal is None
    assert Bench(tmp_path / "new-state").inspect_one(offered(disk.path)).write_refusal


def test_a_drive_that_a_stack_blanked_is_free(bench, disk):
    run("mkfs.ext4", "-q", "-F", disk.path)
    blank(disk.path)
    assert bench.inspect_one(offered(disk.path)).write_refusal is None


@both_drivers
def test_a_scratch_file_survives_its_own_loads_but_not_a_small_reuse(bench, tmp_path):
    target = offered(path := tmp_path / "bench.dat", 2 * MIB)
    assert bench.fill(target).status == "finished"
    assert bench.load(target).status == "finished"
    facts = bench.inspect_one(target)
    assert (facts.ours, facts.filled, facts.write_refusal) == (True, True, None)
    plant(path, b"precious", 700_000)
    assert_kept(bench, path, "something else has changed it", allow_writes=False)


def test_a_marker_without_a_time_is_judged_by_the_files_data(bench, tmp_path):
    target = offered(path := tmp_path / "bench.dat", 2 * MIB)
    assert bench.fill(target).status == "finished"
    forget_time(path)
    fill_with_fio(require("fio"), path, "--size=2M")
    facts = bench.inspect_one(target)
    assert (facts.ours, facts.filled, facts.write_refusal) == (True, True, None)
    with Path(path).open("wb") as file:
        file.write(archive())
    os.truncate(path, 2 * MIB)
    assert_kept(bench, path, "something else has changed it", allow_writes=False)


def test_a_scratch_file_stays_ours_if_the_agent_dies_during_a_load(bench, tmp_path, monkeypatch):
    target = offered(tmp_path / "bench.dat", MIB)
    assert bench.fill(target).status == "finished"
    monkeypatch.setattr("iofleet_agent.targets.path.PathKind.end_write", lambda *_: None)
    assert bench.load(target).status == "finished"
    assert Bench(tmp_path / "new-state").inspect_one(target).filled


BETWEEN_SAMPLES = 77 * MIB + 8192


@pytest.fixture
def large(tmp_path):
    with loop_disk(tmp_path, 128 * MIB) as made:
        yield made


def scan(bench, target, **more):
    return bench.perform([target], "scan", targets=[target.path], **more)


@wire_is_long
def test_data_between_the_samples_is_kept_from_every_kind_of_write(bench, large):
    plant(large.path, offset=BETWEEN_SAMPLES)
    target, before = offered(large.path), large.counters().written_bytes
    assert bench.inspect_one(target).write_refusal is None
    purge = bench.perform([target], "purge", targets=[target.path], allow_writes=True)
    for outcome in (purge, bench.fill(target), bench.load(target)):
        assert outcome.status == "refused"
        assert f"(at byte {BETWEEN_SAMPLES:,})" in outcome.error
    assert large.counters().written_bytes == before
    assert large.image.read_bytes()[BETWEEN_SAMPLES:].startswith(b"precious" * 512)


AMID_FIOS_DATA = 5 * MIB + 70_144


def assert_one_sector_is_kept(bench, disk):
    fill_with_fio(require("fio"), disk.path, "--bs=1M")
    plant(disk.path, NOISE[:512], AMID_FIOS_DATA)
    assert_kept(bench, disk.path, f"is not iofleet's (at byte {AMID_FIOS_DATA:,})")


@both_drivers
def test_one_sector_amid_fios_data_is_kept(bench, disk):
    assert_one_sector_is_kept(bench, disk)


@pytest.mark.long
def test_python_finds_that_sector_where_there_is_no_perl(disk, tmp_path):
    with guest_without(tmp_path, "perl") as bench:
        assert_one_sector_is_kept(bench, disk)


def test_without_perl_and_python_a_scan_vouches_for_no_data(disk, tmp_path):
    fill_with_fio(require("fio"), disk.path, "--bs=1M", "--offset=2M")
    with guest_without(tmp_path, "perl", "python3") as bench:
        reason = f"(at byte {2 * MIB:,}), and telling whether it is fio's needs perl or python3"
        assert_kept(bench, disk.path, reason)


def test_a_scan_goes_on_after_a_sector_that_the_ledger_vouches_for(bench, disk):
    plant(disk.path, NOISE[:512], 4 * MIB)
    assert bench.load(doomed(disk.path), options=WRITE | {"rate_iops": 10}).status == "finished"
    fill_with_fio(require("fio"), disk.path, "--bs=1M", "--offset=5M")
    assert scan(bench, offered(disk.path)).status == "finished"
    plant(disk.path, NOISE[:512], AMID_FIOS_DATA)
    assert f"(at byte {AMID_FIOS_DATA:,})" in scan(bench, offered(disk.path)).error


@pytest.mark.long
def test_a_scan_passes_ones_and_a_cancelled_fill_but_no_byte_beyond_them(bench, large):
    fill_with_fio(require("fio"), large.path, "--bs=1M", "--size=69M")
    plant(large.path, b"\xff" * (3 * MIB + 512), 75 * MIB)
    target = offered(large.path)
    for at, byte in ((69 * MIB + 511, b"\0"), (BETWEEN_SAMPLES + 511, b"\xff")):
        plant(large.path, b"!", at)
        assert f"(at byte {at - 511:,})" in scan(bench, target).error
        plant(large.path, byte, at)
    bench.samples.clear()
    assert scan(bench, target).status == "finished"
    assert sum(sample.read.bytes for sample in bench.samples) == 128 * MIB


@pytest.mark.long
def test_a_scan_holds_only_for_the_bytes_and_the_device_that_it_read(bench, large, tmp_path):
    (link := tmp_path / "link").symlink_to(large.path)
    part = offered(link, 70 * MIB)
    plant(large.path, offset=BETWEEN_SAMPLES)
    assert scan(bench, part).status == "finished"
    assert not bench.inspect_one(part).needs_scan
    assert bench.inspect_one(offered(link)).needs_scan
    with loop_disk(tmp_path, 128 * MIB) as other:
        link.unlink()
        link.symlink_to(other.path)
        assert bench.inspect_one(part).needs_scan


@wire_is_long
def test_a_device_is_scanned_again_once_something_else_wrote_to_it(bench, large):
    target = offered(large.path)
    assert bench.load(target, options=WRITE | {"direct": False}).status == "finished"
    assert not bench.inspect_one(target).needs_scan
    plant(large.path, offset=BETWEEN_SAMPLES)
    before = large.counters().written_bytes
    outcome = bench.fill(target)
    assert outcome.status == "refused"
    assert f"(at byte {BETWEEN_SAMPLES:,})" in outcome.error
    assert large.counters().written_bytes == before
    assert large.image.read_bytes()[BETWEEN_SAMPLES:].startswith(b"precious" * 512)


@pytest.mark.parametrize(
    ("before", "now", "written"),
    [
        ("boot/8:0/1 80", "boot/8:0/1 80", False),
        ("boot/8:0/1 80", "boot/8:0/1 88", True),
        ("boot/8:0/1 80", "reboot/8:0/1 0", False),
        ("boot/8:0/1 80", "reboot/8:0/1 80", True),
        ("", "boot/8:0/1 80", False),
    ],
)
def test_a_reboot_or_a_crash_alone_is_no_write(before, now, written):
    assert was_written_since(before, now) == written


@pytest.mark.long
def test_a_stopped_scan_proves_nothing_and_consent_stands_in_for_one(bench, large, monkeypatch):
    monkeypatch.setattr("iofleet_agent.scan.ROUND_S", 0)
    plant(large.path, offset=BETWEEN_SAMPLES)
    stop = threading.Event()

    def stop_after_a_round():
        if bench.samples:
            stop.set()
        return True

    target = offered(large.path)
    assert scan(bench, target, stop=stop, in_touch=stop_after_a_round).status == "stopped"
    assert bench.inspect_one(target).needs_scan
    assert not bench.inspect_one(offered(large.path, scan=False)).needs_scan
    assert bench.load(doomed(large.path)).status == "finished"
    assert not bench.inspect_one(target).needs_scan


def test_a_use_that_begins_during_the_scan_prevents_the_write(bench, disk):
    with contextlib.ExitStack() as stack:
        outcome = bench.fill(
            offered(disk.path), in_touch=lambda: stack.enter_context(held_open(disk.path))
        )
    assert (outcome.status, any(disk.image.read_bytes())) == ("refused", False)
    assert "is held open" in outcome.error


def test_a_shared_device_that_another_worker_filled_needs_no_scan(bench, disk):
    assert bench.inspect_one(offered(disk.path, shared=True)).needs_scan
    fill_with_fio(require("fio"), disk.path, "--bs=1M")
    assert not bench.inspect_one(offered(disk.path, shared=True)).needs_scan
    assert bench.inspect_one(offered(disk.path)).needs_scan


def test_a_shared_device_is_held_until_its_last_writer_ends(bench, disk, tmp_path):
    target = offered(disk.path, shared=True)
    first = ExclusiveOpens()
    first.take(bench.worker(target), bench.inspect(target))
    with bench_on("wire", tmp_path) as wire:
        assert wire.inspect_one(target).write_refusal is None
    assert "is in use" in bench.inspect_one(offered(disk.path)).write_refusal
    held = []

    def try_to_claim():
        first.release()
        with pytest.raises(OSError, match="busy"):
            os.close(os.open(disk.path, os.O_RDONLY | os.O_EXCL))
        held.append(True)
        return True

    assert scan(bench, target).status == "finished"
    assert bench.fill(target, in_touch=try_to_claim).status == "finished"
    assert held
    run("mkfs.ext4", "-q", "-F", disk.path)


def test_a_sparse_image_is_not_filled_beyond_its_file_system(bench, disk, tmp_path):
    with mounted(disk, tmp_path / "mnt") as root, loop_disk(root, 32 * MIB) as sparse:
        outcome = bench.fill(offered(sparse.path))
        assert (outcome.status, sparse.image.stat().st_blocks) == ("refused", 0)
        assert "has no room" in outcome.error
        assert bench.inspect_one(offered(sparse.path, MIB)).write_refusal is None
