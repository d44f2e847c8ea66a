"""Which runs a file of fio's holds, which of them belong together, and what each did."""

import json
import subprocess

import pytest

from iofleet.analysis import histograms
from iofleet.errors import InputError
from iofleet.importers.campaigns.assembly import assemble
from iofleet.importers.campaigns.uploads import Upload
from tests.importers.test_result_files import recorded
from tests.support.result_files import ENDED_AT, fio_result, fio_text

FAILED_WRITE = "fio: pid=0, err=5/file:filesetup.c:223, func=write, error=Input/output error\n"
VERIFY_FAILED = "crc32c: verify failed at file one.dat offset 8192, length 4096\n"


def assembled(*files, merge=False, found=False):
    data = (each.encode() if isinstance(each, str) else each for each in files)
    return assemble([Upload(f"f{n}", d, found) for n, d in enumerate(data)], merge=merge, name=None)


def measured(step):
    return step.conclusion.summary.measurement


def rates(assembly):
    return [measured(step).total and round(measured(step).total.iops) for step in assembly.steps]


def notes(assembly):
    return " ".join(assembly.notes)


def fio(folder, form, options):
    command = ["fio", f"--output-format={form}", *options.split()]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout


@pytest.mark.parametrize(
    ("first", "second", "why"),
    [
        (fio_text(100), fio_text(1000, minute=12, disk="nvme0n1"), "their drives"),
        (fio_text(100), fio_text(1000, minute=12), "from 100 to 1,000 IOPS"),
        (fio_text(100, disk=""), fio_text(101, minute=12, disk=""), "the same target"),
        (fio_text(100), fio_text(101, minute=12).replace("Mar  2", "Mar  9"), "an hour"),
        (fio_text(100), fio_text(101, minute=12).replace("3.33", "3.28"), "version"),
        (fio_text(100), fio_text(101, minute=12, name="cached"), "names"),
        (fio_text(100), fio_text(101), "the same time"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_runs_are_repeats_only_on_evidence(first, second, why):
    in_one_file = [] if why == "version" else [assembled(first + second)]
    for found in (assembled(first, second), *in_one_file):
        assert [test.repeats for test in found.spec.tests] == [1, 1]
        assert why in notes(found)


def test_like_runs_in_a_row_on_one_drive_are_repeats():
    found = assembled(fio_text(100) + fio_text(104, minute=12))
    assert [test.repeats for test in found.spec.tests] == [2]
    assert "repeats" not in notes(found)


def two_clients(**last):
    loads = [{"iodepth": 1, "rate_iops": 100}, {"iodepth": 4, "rate_iops": 400}] * 2
    loads[-1] = loads[-1] | last
    return [
        fio_result({100 + n: 10 * load["rate_iops"]}, ended_at=ENDED_AT + n % 2 * 10, **load)
        for n, load in enumerate(loads)
    ]


def test_each_set_that_ran_together_is_merged_into_one_curve():
    found = assembled(*two_clients(), merge=True)
    assert (rates(found), found.spec.tests[0].sweeps) == ([200, 800], {"iodepth": [1, 4]})
    assert rates(assembled(*two_clients(error=5), merge=True)) == [200, None]
    assert "from 1 to 2 runs" in notes(assembled(*two_clients()[:3], merge=True))


def test_without_merging_runs_that_overlapped_are_tests_with_a_note():
    found = assembled(*two_clients())
    assert [test.repeats for test in found.spec.tests] == [1] * 4
    assert "--merge" in notes(found)


def test_text_is_merged_by_its_times_too():
    files = [fio_text(100 + n, minute=11 + n // 2) for n in range(4)]
    found = assembled(*files, merge=True)
    assert (rates(found), found.spec.tests[0].repeats) == ([201, 205], 2)
    with pytest.raises(InputError, match="did not run at the same time"):
        assembled(files[0], files[2], merge=True)


@pytest.mark.parametrize("header", [True, False])
def test_a_failed_run_fails_only_itself(header):
    first, third = (fio_text(n * 100, name=f"j{n}", minute=n, header=header) for n in (5, 6))
    bad = fio_text(400, name="second", error=5, said=FAILED_WRITE, header=header)
    for failed in (bad, FAILED_WRITE + "\nRun status group 0 (all jobs):\n"):
        found = assembled(first + failed + third)
        assert sorted(rates(found), key=str) == [500, 600, None]
        assert "Input/output error" in found.error


def test_a_failed_terse_run_fails_only_itself():
    lines = recorded("fio-terse-appended").decode().splitlines(keepends=True)
    lines[2] = FAILED_WRITE + lines[2].replace(";0;0;", ";0;5;", 1)
    found = assembled("".join(lines))
    assert [step.conclusion.status for step in found.steps] == ["completed", "failed"]


@pytest.mark.parametrize(
    ("other", "named"),
    [
        (fio_text(9, name="killed", rw="write").partition("\n\n")[0] + "\n", "killed at line 15"),
        (fio_text(9, name="edited").replace("BW=", "..."), "damaged run: line 15"),
        ("  read: IOPS=9, BW=36KiB/s (37kB/s)(72KiB/2000msec)\n", "line 15"),
    ],
    ids=["killed", "edited", "headless"],
)
def test_a_run_that_cannot_be_read_is_named_as_skipped(other, named):
    found = assembled(fio_text(500) + other + fio_text(510, minute=13))
    assert (rates(found), found.spec.tests[0].repeats) == ([500, 510], 2)
    assert named in notes(found)


def test_runs_pasted_without_their_first_and_last_lines_are_not_summed_or_dropped():
    runs = (fio_text(n * 100, minute=n, header=False).partition("Run status")[0] for n in (5, 6))
    assert rates(assembled("".join(runs))) == [500, 600]


def test_a_run_in_another_format_is_named():
    found = assembled(fio_result({100: 1000}) + b"\n" + fio_text(500, name="later").encode())
    assert 'fio normal output in a file of fio json+: "later"' in notes(found)


def test_every_broken_file_of_a_folder_is_named():
    with pytest.raises(InputError, match=r"(?s)2 files.*f0: .*cut short.*f2: .*verify failed"):
        assembled(fio_result({9: 9})[:99], fio_text(5), VERIFY_FAILED, found=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (VERIFY_FAILED, 'fio said "verify failed at file one.dat'),
        ("verify: bad magic header e035, wanted acca at file w.dat", "bad magic header"),
        ("fio: failed opening blockdev /dev/sdz for size check", "failed opening blockdev"),
        ("Command Line: diskspd -b4K -d60 test.dat", "reads fio's json.*SPDK.*Iometer"),
        ('{"elbencho": 1}', "reads fio's json.*SPDK.*Iometer"),
    ],
)
def test_a_file_without_results_is_refused_by_name(text, cause):
    with pytest.raises(InputError, match=cause):
        assembled(text)


@pytest.mark.parametrize(
    "pasted",
    [
        lambda text: text.replace("IOPS=500", "**IOPS=500**").replace('"iops"', '**"iops"**'),
        lambda text: text.replace("500", "<b>500</b>", 1),
        lambda text: "".join(f"> > {line}\n" for line in f"```\n{text}\n```".split("\n")),
        lambda text: "<pre><code>" + text.replace('"', "&quot;") + "</code></pre>",
    ],
)
def test_output_pasted_from_an_issue_reads_like_a_clean_one(pasted):
    for clean in (fio_text(500), json.dumps(json.loads(fio_result({100: 5000})), indent=1)):
        (step,), (expected,) = assembled(pasted(clean)).steps, assembled(clean).steps
        assert (measured(step), step.plan) == (measured(expected), expected.plan)
        assert step.plan.test in ("t", "j")


@pytest.mark.parametrize(
    ("entry", "options", "why"),
    [
        ({"job_runtime": 12_500}, {"name": "slow"}, "12,500 ms against a runtime of 10,000 ms"),
        ({}, {"name": "slow", "group_reporting": 1}, 'those of "slow"'),
        ({}, {"group_reporting": 1}, "don't fit"),
    ],
)
def test_a_group_of_unlike_jobs_does_not_take_one_jobs_options(entry, options, why):
    report = json.loads(fio_result({100: 2000}, rate_iops=100, fsync=1, **options))
    report["jobs"][0] |= entry
    found = assembled(json.dumps(report))
    assert found.steps[0].plan.params.keys().isdisjoint({"rate_iops", "fsync", "rw"})
    assert why in notes(found)


WAL = "--name=wal --rw=write --ioengine=sync --fdatasync=1 --size=46000 --bs=2300"


def test_flushes_are_a_figure_of_their_own_in_json_and_normal_output(tmp_path):
    output = fio(tmp_path, "json+,normal,terse", WAL).decode()
    start = output.index("{\n")
    report, end = json.JSONDecoder().raw_decode(output, start)
    printed = report["jobs"][0]["sync"]["lat_ns"]
    text = output[:start] + output[end:]
    for form in (output, text):
        found = assembled(form)
        (step,) = found.steps
        flush = measured(step).flush
        assert (measured(step).total.ios, flush.ios) == (20, printed["N"])
        p99_us = printed["percentile"]["99.000000"] / 1000
        assert flush.latency_us["p99"] == pytest.approx(
            p99_us, rel=0.01, abs=1000 * (p99_us > 2000) + 1
        )
        assert (step.plan.params.get("fdatasync") or step.plan.params["fsync"]) == 1
        assert "Skipped" not in notes(found)
    (terse,) = (line for line in text.split("\n") if line.startswith("3;fio"))
    assert "has no times for that" in notes(assembled(terse))


def test_the_flushes_of_several_jobs_are_merged_from_their_histograms():
    def flushed(bins):
        report = json.loads(fio_result(bins))
        job = report["jobs"][0]
        job["sync"] = {"total_ios": 0, "lat_ns": job["read"]["clat_ns"]}
        return json.dumps(report)

    (step,) = assembled(flushed({100: 980}), flushed({4500: 20}), merge=True).steps
    flush, packed = measured(step).flush, step.conclusion.summary.histograms
    assert (flush.ios, flush.latency_us["p50"], flush.latency_us["p99"]) == (1000, 100, 4500)
    assert [histograms.of_direction(packed, way).sum() for way in ("flush", "total")] == [1000] * 2


@pytest.mark.parametrize("form", ["json+", "normal", "terse --terse-version=5"])
def test_trims_are_no_part_of_the_total(tmp_path, form):
    form, _, more = form.partition(" ")
    output = fio(tmp_path, form, f"{more} --name=t --ioengine=null --rw=trimwrite --size=40m")
    own = measured(assembled(output).steps[0])
    assert own.total == own.write
    assert own.trim.iops == pytest.approx(own.write.iops, rel=0.5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"bs": "4k,64k"}, {"bs": 4096}),
        ({"bs": ",64k", "rw": "randrw"}, {"bs": "4096,65536"}),
        ({"rate_iops": "400,100"}, {"rate_iops": 400}),
        ({"rate_iops": "400,100", "rw": "randrw"}, {"rate_iops": "400,100"}),
        ({"rate": ",1m", "rw": "randrw"}, {"rate": ",1048576"}),
        ({"rate": ",1m"}, {"rate": None}),
        ({"rw": "read:4k"}, {"rw": "read:4096"}),
    ],
)
def test_values_by_direction_are_stored_as_a_spec_stores_them(options, expected):
    params = assembled(fio_result({100: 1000}, **options)).steps[0].plan.params
    assert {name: params.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("rw", "why"), [("randraed", "is none of fio's patterns"), ("write", "doesn't fit its figures")]
)
def test_a_pattern_that_is_left_out_of_the_load_is_named(rw, why):
    assembly = assembled(fio_result({100: 1000}, rw=rw))
    assert "rw" not in assembly.steps[0].plan.params
    assert f'rw={rw} of "j" {why}' in notes(assembly)
    assert "rw=" not in notes(assembled(fio_result({100: 1000}, rw="RandRead")))
