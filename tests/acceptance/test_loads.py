"""Flushes, trims and several loads on one worker, from a spec to what the commands print."""

import csv
import io

import pytest

from harness.product import measured
from tests.support.disks import loop_disk
from tests.support.fio import fio_server

SHORT = {"warmup": "0s", "duration": "2s"}


@pytest.fixture
def files(lab):
    paths = [lab.directory / name for name in ("one.dat", "two.dat")]
    return [{"targets": [{"path": str(p), "size": "32MiB", "writable": True} for p in paths]}]


def checks_of(step):
    return {check["name"]: check for check in step["checks"]}


def test_a_reader_and_a_log_writer_share_a_worker(lab, files):
    groups = {
        "lookups": {"rw": "randread", "rate_iops": 30},
        "journal": {"rw": "write", "rate_iops": 10, "fsync": 1, "expect": {"flush.p99": "< 60s"}},
    }
    spec = SHORT | {"duration": "1s", "tests": [{"share_workers": True, "groups": groups}]}
    result = lab.run(spec, files, "--allow-writes").json()
    (step,) = measured(result)
    lookups, journal = (step["groups"][name] for name in groups)
    assert step["workers"] == {"expected": 1, "reported": 1, "missing": []}
    assert (lookups["write"], lookups["flush"], journal["read"]) == (None, None, None)
    assert step["total"]["ios"] == lookups["read"]["ios"] + journal["write"]["ios"]
    assert step["per_worker"][0]["total"]["iops"] == pytest.approx(step["total"]["iops"])
    assert step["flush"]["ios"] == journal["flush"]["ios"] > 0
    assert step["rate"]["asked_iops"] == 80
    assert "psync" in " ".join(result["notes"])
    (bound,) = result["gate"]["expectations"]
    assert bound["measured"] == journal["flush"]["latency_us"]["p99"] > 0


@pytest.mark.long
@pytest.mark.alone
def test_flushed_writes_keep_their_rate_and_show_their_flushes(lab, files):
    tests = [
        {"name": "log", "rw": "write", "ioengine": "psync", "fdatasync": 1, "rate_iops": 200},
        {"name": "flushed", "rw": "randwrite", "fsync": 1},
    ]
    sheet, page = lab.directory / "result.csv", lab.directory / "result.md"
    outputs = f"--csv={sheet}", f"--markdown={page}"
    result = lab.run(SHORT | {"tests": tests}, files, "--allow-writes", *outputs).json()
    log, flushed = measured(result)
    assert log["total"]["iops"] == pytest.approx(2 * 200, rel=0.02)
    assert flushed["flush"]["iops"] == pytest.approx(flushed["write"]["iops"], rel=0.02)
    # One write or one flush is in flight on each target, so between them they fill the time.
    assert checks_of(flushed)["littles_law"]["figures"]["depth_pct"] == pytest.approx(90, abs=15)
    shown = lab.iofleet("show", result["id"]).stdout
    assert "fsync=1" in shown
    assert shown.count("flushes") >= 2
    assert "flushed: flushes" in page.read_text()
    rows = list(csv.DictReader(io.StringIO(sheet.read_text())))
    assert float(rows[1]["flush_p99_us"]) == flushed["flush"]["latency_us"]["p99"]


@pytest.mark.long
@pytest.mark.alone
def test_mixed_sizes_keep_their_rate(lab, files):
    split = {"rw": "randread", "bssplit": "4k/50:64k/50"}
    tests = [split | {"total_iops": 1000}, split | {"rate_iops": 500}]
    for step in measured(lab.run(SHORT | {"duration": "3s", "tests": tests}, files).json()):
        assert step["total"]["bytes_per_s"] == pytest.approx(1000 * 34 * 1024, rel=0.02)
        # Each size is drawn at random, so the count scatters by 1.6%.
        assert step["total"]["iops"] == pytest.approx(1000, rel=0.08)


@pytest.mark.long
@pytest.mark.alone
def test_trims_beside_reads_on_a_server_and_a_fill_before_the_next_read(lab):
    disk = lab.stack.enter_context(loop_disk(lab.directory, 32 * 2**20))
    server = lab.stack.enter_context(fio_server(lab.directory))
    workers = [{"server": server.address, "targets": [{"path": disk.path, "writable": True}]}]
    trims = {"rw": "randtrim", "rate_iops": 50, "offset": "50%"}
    groups = {"reads": {"rw": "randread", "rate_iops": 100, "size": "50%"}, "trims": trims}
    tests = [trims | {"expect": {"trim.iops": "> 40"}}, {"share_workers": True, "groups": groups}]
    result = lab.run(SHORT | {"tests": tests}, workers, "--allow-writes").json()
    alone, both = measured(result)
    assert [step["test"] for step in result["steps"]][2] == "fill after trims"
    assert (alone["read"], alone["write"], result["gate"]["outcome"]) == (None, None, "pass")
    assert both["trim"]["iops"] == pytest.approx(50, rel=0.05)
    assert both["total"]["iops"] == pytest.approx(100, rel=0.05)
    assert (
        checks_of(alone)["prefilled"]["outcome"]
        == checks_of(both)["prefilled"]["outcome"]
        == "pass"
    )
