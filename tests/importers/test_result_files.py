"""Result files give their true figures, or a refusal that names the cause."""

import gzip
import json
import random
from contextlib import suppress
from pathlib import Path

import pytest

from iofleet.errors import InputError
from iofleet.importers.result_files import text
from iofleet.importers.result_files.formats import read_results
from iofleet.importers.result_files.model import Run

DATA = Path(__file__).parents[1] / "data" / "results"
IOMETER = """'Version
1.1.0
'Access specifications
'Access specification name,default assignment
mix,0
'size,% of size,% reads,% random,delay,burst,align,reply
4096,100,75,100,0,1,0,0
'End access specifications
'Results
'Target Type,Target Name,Access Specification Name,# Disks,IOps,Read IOps,Write IOps,\
Read MiBps (Binary),Write MiBps (Binary),Average Read Response Time,Average Write Response Time,\
Maximum Read Response Time,Maximum Write Response Time,Errors,Queue Depth
""" + "".join(
    f"{kind},x,mix,2,1024.0,768.0,256.0,3.0,1.0,1.5,2.5,9.0,9.0,0,4\n"
    for kind in ("ALL", "MANAGER", "WORKER", "DISK")
)


def recorded(name: str) -> bytes:
    return gzip.decompress((DATA / f"{name}.gz").read_bytes())


def runs(data: bytes | str) -> list[Run]:
    return read_results(data.encode() if isinstance(data, str) else data, "f").runs


def iops(run: Run) -> float:
    return sum(f.iops for p in run.parts for f in (p.read, p.write, p.undirected) if f)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fio-client-status", [1500]),
        ("fio-local-status-ramp", [1000]),
        ("fio-client-terse", [1500]),
        ("fio-client-normal", [1500]),
        ("fio-terse-stream", [1000]),
        ("fio-normal-stream", [1000]),
        ("fio-terse-v5", [1000]),
        ("fio-terse-appended", [1000, 1000]),
        ("fio-normal-appended", [1000, 1000]),
        ("fio-json-appended", [1000, 1000]),
        ("fio-json-newgroup", [1500]),
        ("fio-json-unified", [1000, 1000]),
        ("fio-wait-for", [500, 500]),
        ("spdk-randread-2ns-1core-LL", [58490]),
        ("spdk-pty-progress", [409148]),
    ],
)
def test_every_io_counts_once(name: str, expected: list[int]) -> None:
    found = runs(recorded(name))
    assert [iops(run) for run in found] == pytest.approx(expected, rel=0.04)
    assert {run.status for run in found} == {"completed"}


@pytest.mark.parametrize(
    ("name", "status", "cause"),
    [
        ("fio-client-job-error", "failed", "error 22"),
        ("fio-client-unreachable", "incomplete", "a worker is missing"),
        ("fio-sigint", "incomplete", "signal 2"),
        ("spdk-sigint-LL", "incomplete", "2.84 s"),
        ("spdk-one-ns-skipped", "incomplete", "skipped"),
    ],
)
def test_a_broken_run_is_no_measurement(name: str, status: str, cause: str) -> None:
    (run,) = runs(recorded(name))
    assert run.status == status
    assert cause in (run.error or "")


def test_a_short_runtime_shows_an_interruption_and_psync_has_depth_one() -> None:
    (run,) = runs(recorded("fio-sigint").replace(b"terminating on signal", b""))
    assert (run.status, run.in_flight) == ("incomplete", 1)


def test_fio_2_counts_in_microseconds_kib_and_bin_indexes() -> None:
    clat = {"bins": {"FIO_IO_U_PLAT_BITS": 6, "0": 0, "128": 7}}
    side = {"io_bytes": 800, "bw": 400, "iops": 100, "runtime": 2000, "lat": {"mean": 130}}
    job = {"jobname": "a", "read": side | {"clat": clat}}
    flow = runs(json.dumps({"fio version": "fio-2.9", "jobs": [job]}))[0].parts[0].read
    assert flow
    assert flow.latencies
    assert (flow.bytes_per_s, flow.mean_us, flow.ios) == (409600, 130, None)
    assert flow.latencies.counts == {129: 7}


def test_issued_counts_beat_rounded_iops() -> None:
    (run,) = runs(
        "a: (groupid=0, jobs=1): err= 0: pid=7\n"
        "  read: IOPS=12.3k, BW=48.2MiB/s (50.6MB/s)(482MiB/10000msec)\n"
        "     issued rwts: total=123456,0,0,0 short=0,0,0,0\n"
    )
    assert iops(run) == 12345.6


@pytest.mark.parametrize("saved", [IOMETER, IOMETER.replace(",", ";").replace(".", ",")])
def test_iometer_subtotals_count_once(saved: str) -> None:
    (run,) = runs(saved)
    assert (iops(run), run.in_flight) == (1024, 8)
    assert run.params == {"rw": "randrw", "rwmixread": 75, "bs": 4096, "iodepth": 4}
    assert run.parts[0].read
    assert (run.parts[0].read.mean_us, run.parts[0].read.bytes_per_s) == (1500, 3 * 2**20)


def test_iometer_errors_fail_the_run() -> None:
    assert runs(IOMETER.replace(",0,4\n", ",3,4\n"))[0].status == "failed"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_the_encoding_changes_nothing(encoding: str) -> None:
    plain = recorded("fio-client-normal")
    saved = ("\x1b[0m" + plain.decode().replace("\n", "\r\n")).encode(encoding)
    assert runs(gzip.compress(saved)) == runs(plain)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "empty"),
        (b"[global]\nrw=read\n", "job file"),
        (b"1000, 52, 0, 4096\n", "fio log"),
        (b"hello", "format is unknown"),
        (b'{"fio version": "fio-3.1", "jobs": [{', "cut short"),
        (b'{"fio version": ' + b"[" * 50 + b"]" * 50 + b"}", "nested"),
        (b'{"fio version": ' + b"[" * 50_000, "nested"),
        (recorded("spdk-all-ns-skipped"), "invalid ns size"),
        (recorded("fio-client-terse-status"), "can't be told apart"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(data: bytes, cause: str) -> None:
    with pytest.raises(InputError, match=f"^f: .*{cause}"):
        runs(data)


def test_the_size_limit_holds_after_gunzip(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(text, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="more than 1 MiB"):
        runs(gzip.compress(b" " * 2**21))


def test_damage_gives_results_or_a_refusal() -> None:
    chance = random.Random(1)
    junk = [b"", b"0", b"-1", b"null", b"1e999", b"[]", b'"', b";", b",", b"\n", b"9" * 30, b"\xff"]
    for data in [IOMETER.encode(), *(recorded(path.stem) for path in sorted(DATA.iterdir()))]:
        for _ in range(15):
            at = chance.randrange(len(data))
            rest = data[at + chance.choice([0, 1, 5, 200, len(data)]) :]
            with suppress(InputError):
                runs(data[:at] + chance.choice(junk) + rest)


def test_spaces_at_the_ends_of_lines_change_nothing() -> None:
    plain = recorded("fio-client-normal")
    assert runs(plain.replace(b"\n", b"  \n")) == runs(plain)


@pytest.mark.parametrize("separator", ["\t", ",", "; "])
def test_terse_output_that_a_spreadsheet_saved_is_read_or_refused(separator: str) -> None:
    plain = recorded("fio-terse-appended").decode()
    assert runs(plain.replace(";", separator)) == runs(plain)
    for edited in (plain.replace(";3968;", ";3,968;"), plain.replace(";a;", ";a;b;", 1)):
        with pytest.raises(InputError, match=r"whole numbers|semicolon"):
            runs(edited)


@pytest.mark.parametrize("first_moved", [0, 9])
def test_iometer_columns_go_by_their_headings(first_moved: int) -> None:
    """A spreadsheet pads each row. Either whole columns move, or only those of the results."""
    rows = [[*line.split(","), *[""] * 15][:15] for line in IOMETER.splitlines()]
    rows[first_moved:] = [["mine", *reversed(row)] for row in rows[first_moved:]]
    assert runs("\n".join(map(",".join, rows))) == runs(IOMETER)


def test_an_iometer_name_may_hold_commas() -> None:
    (run,) = runs(IOMETER.replace("mix", "mix, 4K, aligned"))
    assert (run.name, run.params) == ("mix,4K,aligned", runs(IOMETER)[0].params)


def test_an_iometer_cell_may_hold_a_line_break() -> None:
    assert runs(IOMETER.replace(",x,", ',"rack 1,\nleft",')) == runs(
        IOMETER.replace(",x,", ',"rack 1, left",')
    )


def test_an_iometer_load_that_lacks_a_column_is_not_guessed() -> None:
    (run,) = runs(IOMETER.replace("% random,", "").replace("75,100,0", "75,0"))
    assert (iops(run), run.params) == (1024, {"iodepth": 4})
