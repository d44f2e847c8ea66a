"""From result files to the steps of a campaign."""

import gzip
import random

import pytest

from iofleet.analysis import repeats
from iofleet.cli.result_files import gather
from iofleet.errors import InputError
from iofleet.importers.campaigns.assembly import assemble
from iofleet.importers.campaigns.figures import histograms_of, measurement_of
from iofleet.importers.campaigns.uploads import Upload
from iofleet.importers.result_files.model import Distribution, IoFigures, JobResult
from tests.support.result_files import ENDED_AT, SPDK_COMMAND, SPDK_OUTPUT, fio_result


def assembled(*files, merge=False):
    uploads = [Upload(f"{number}.json", data) for number, data in enumerate(files)]
    return assemble(uploads, merge=merge, name=None)


def figures(step):
    return step.conclusion.summary.measurement.total


def test_merged_files_add_rates_weigh_means_and_merge_buckets():
    fast, slow = fio_result({100: 9900}), fio_result({1000: 90, 5000: 10})
    (step,) = assembled(fast, slow, fast + b"\r\n", merge=True).steps
    total = figures(step)
    assert (total.ios, total.iops, step.shape.workers) == (10_000, 1000, 2)
    assert total.latency_us["mean"] == pytest.approx(113)
    assert [total.latency_us[p] for p in ("p99", "p99.9", "p99.99")] == [100, 1000, 5000]
    assert total.percentiles_of == "completion"


def test_printed_percentiles_are_never_combined():
    fast, slow = fio_result({100: 9900}, plus=False), fio_result({1000: 100})
    assert figures(assembled(fast).steps[0]).latency_us["p99"] == 100
    assert figures(assembled(fast, slow, merge=True).steps[0]).latency_us["p99"] is None
    runs = [step.conclusion.summary for step in assembled(fast, slow).steps]
    pooled = repeats.pooled(runs).total
    assert (pooled.iops, pooled.latency_us["p99"]) == (500, None)
    assert pooled.latency_us["mean"] == pytest.approx(109)


def test_what_one_part_lacks_is_unknown_of_the_whole():
    whole = IoFigures(10, 100, 4096, 5, 9, Distribution("total", counts={5: 100}))
    other_kind = IoFigures(30, latencies=Distribution("completion", counts={7: 300}))
    parts = [JobResult("a", read=whole), JobResult("b", undirected=other_kind)]
    found = measurement_of(parts)
    assert (found.total.iops, found.total.ios, found.total.bytes_per_s) == (40, None, None)
    assert set(found.total.latency_us.values()) == {None}
    assert found.read is None
    assert not any(histograms_of(parts).values())


@pytest.mark.parametrize(
    ("other", "why"),
    [
        ({"iodepth": 8}, "different loads .iodepth is 1 and 8"),
        ({"direct": 1}, "only one sets direct"),
        ({"ended_at": ENDED_AT + 60}, "did not run at the same time"),
    ],
)
def test_a_merge_is_refused_with_its_reason(other, why):
    with pytest.raises(InputError, match=why):
        assembled(fio_result({100: 1000}), fio_result({100: 2000}, **other), merge=True)


def test_a_merge_of_runs_that_barely_overlapped_warns():
    late = fio_result({100: 2000}, ended_at=ENDED_AT + 7)
    (step,) = assembled(fio_result({100: 1000}), late, merge=True).steps
    assert step.conclusion.summary.checks[0].outcome == "warn"


def test_one_failed_worker_leaves_a_merged_step_without_figures():
    (step,) = assembled(fio_result({100: 1000}), fio_result({9: 10}, error=5), merge=True).steps
    assert (step.conclusion.status, step.conclusion.summary.verdict) == ("failed", "invalid")
    assert (figures(step), step.conclusion.summary.workers.missing) == (None, ["1.json"])


@pytest.mark.parametrize(
    ("loads", "swept"),
    [
        ([(4, 1), (1, 1)], ["iodepth"]),
        ([(4, 1), (4, 2)], ["concurrency"]),
        ([(4, 1), (1, 4), (1, 1)], ["numjobs", "concurrency"]),
    ],
)
def test_different_loads_are_never_repeats(loads, swept):
    found = assembled(*(fio_result({100: 1000}, iodepth=d, numjobs=n) for d, n in loads))
    assert [(step.plan.swept, step.plan.repeat) for step in found.steps] == [(swept, 1)] * len(
        loads
    )


def test_runs_of_unknown_loads_are_not_repeats():
    found = assembled(SPDK_OUTPUT.encode(), SPDK_OUTPUT.replace("150.00", "151.00").encode())
    assert [test.repeats for test in found.spec.tests] == [1, 1]


@pytest.mark.parametrize(
    ("seconds", "stderr", "status"),
    [
        (2, "*ERROR*: CQ transport error -6", "completed"),
        (60, "", "incomplete"),
        (2, "*ERROR*: connect() failed, err = 111", "incomplete"),
        (2, "Read completed with error (sct=0, sc=8)", "failed"),
    ],
)
def test_spdk_is_judged_by_the_files_beside_its_output(tmp_path, seconds, stderr, status):
    command = SPDK_COMMAND.format(seconds=seconds)
    for suffix, text in {"stdout": SPDK_OUTPUT, "cmd": command, "stderr": stderr}.items():
        (tmp_path / f"run.{suffix}").write_text(text)
    (step,) = assemble(gather([tmp_path / "run.stdout"]), merge=False, name=None).steps
    assert step.conclusion.status == status
    assert step.plan.params == {"rw": "randread", "bs": 4096, "iodepth": 32}
    assert (figures(step) is not None) == (status == "completed")


def spdk_run(ios=2000, progress="", histogram=True):
    """At 1,000 IOPS."""
    launch = "Associating PCIE (0000:01:00.0) NSID 1 with lcore 0\nLaunching workers.\n"
    text = SPDK_OUTPUT.replace("Launching workers.\n", f"\n{launch}{progress}")
    text = text.replace("(     1000)", f"({ios // 2})")
    return text if histogram else text.partition("Latency histogram")[0]


SECOND = "     1000 IOPS,     3.91 MiB/s\r"


@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.parametrize(
    ("output", "flags", "outcome", "words"),
    [
        (spdk_run(), "-t 2", "pass", "Nothing in"),
        (spdk_run(59_960), "-t 60", "fail", "59.96 s of 60 s"),
        (spdk_run(20), "", "fail", "0.02 s"),
        (spdk_run(1960), "", "fail", "1.96 s"),
        (spdk_run(12_000), "-t 5 -a 30", "fail", "into its warm-up"),
        (spdk_run(1500), "-t 60 -d 1500", "pass", "Nothing in"),
        (spdk_run(1500), "-t 60 -d 9000", "fail", "1.50 s of 60 s"),
        (spdk_run(), "-t 2 -r trtype:TCP", "fail", "names 2 targets"),
        (spdk_run(histogram=False), "-t 2", "warn", "with -LL"),
        (spdk_run(progress=SECOND * 2, histogram=False), "-t 2", "pass", "Nothing in"),
        (spdk_run(progress=SECOND * 2, histogram=False), "-t 60", "fail", "after 2 s of 60 s"),
        (spdk_run(progress=f"[warmup] {SECOND}" * 2), "", "fail", "ends in the warm-up"),
        (spdk_run(progress="^C", histogram=False), "", "fail", "Ctrl-C"),
    ],
    ids=lambda value: "output" if "\n" in str(value) else None,
)
def test_an_spdk_run_is_whole_only_as_far_as_its_files_show(output, flags, outcome, words, beside):
    command = f"./spdk_nvme_perf -q 32 -o 4096 -w randread {flags} -r trtype:PCIe\n"
    files = {"a.stdout": output, "a.cmd": command} if beside else {"a.txt": command + output}
    uploads = [Upload(name, text.encode()) for name, text in files.items()]
    (step,) = assemble(uploads, merge=False, name=None).steps
    complete = step.conclusion.summary.checks[0]
    assert (complete.outcome, figures(step) is None) == (outcome, outcome == "fail")
    assert words in complete.detail


def test_a_run_that_never_began_leaves_the_curve_of_the_others_whole():
    uploads = [Upload("c.exit", b"1")]
    for name, depth, output in (("a", 1, SPDK_OUTPUT), ("b", 8, SPDK_OUTPUT), ("c", 32, "")):
        command = SPDK_COMMAND.format(seconds=2).replace("-q 32", f"-q {depth}")
        uploads += [
            Upload(f"{name}.stdout", output.encode()),
            Upload(f"{name}.cmd", command.encode()),
        ]
    found = assemble(uploads, merge=False, name=None)
    assert [test.sweeps for test in found.spec.tests] == [{"iodepth": [1, 8]}, {}]


def test_a_folder_may_hold_other_files_but_no_damaged_result(tmp_path):
    result = fio_result({100: 1000})
    others = {"README.md": result, ".a.swp": result, "j.0.0": bytes(9000), "conf.json": b"{}"}
    for name, data in (others | {"run.log": result}).items():
        (tmp_path / name).write_bytes(data)
    found = assemble(gather([tmp_path]), merge=False, name=None)
    assert found.imported.files == [f"{tmp_path.name}/run.log"]
    assert all(name in " ".join(found.notes) for name in others)
    (tmp_path / "cut.log").write_bytes(result[:200])
    with pytest.raises(InputError, match=r"cut\.log"):
        assemble(gather([tmp_path]), merge=False, name=None)


@pytest.mark.parametrize(
    ("one", "other", "tests"),
    [
        ({"filename": "/dev/sda"}, {"filename": "/dev/sda"}, 1),
        ({"filename": "/dev/sda"}, {"filename": "/dev/sdb"}, 2),
        ({"filename": "/dev/sda"}, {"filename": "/dev/sdb", "iodepth": 4}, 2),
        ({"directory": "/ssd"}, {"directory": "/hdd"}, 2),
        ({"size": "1g"}, {"size": "1024m"}, 1),
        ({"size": "1g"}, {"size": "50%"}, 2),
        ({}, {"rate": "10m"}, 2),
        ({}, {"offset": "1g"}, 2),
        ({}, {"rw": "randread:8"}, 2),
        ({}, {"write_bw_log": "b"}, 1),
        ({}, {"rate_iops": "100,200"}, 2),
        ({"filename": "a", "size": "2g"}, {"filename": "b", "size": "1g", "numjobs": 2}, 1),
    ],
)
def test_runs_on_other_targets_or_at_other_rates_are_not_pooled(one, other, tests):
    files = fio_result({100: 1000}, **one), fio_result({100: 2000}, ended_at=ENDED_AT + 11, **other)
    assert len(assembled(*files).spec.tests) == tests


def test_workers_of_one_step_may_have_other_targets():
    files = [fio_result({100: 1000}, filename=f"/dev/sd{n}", size=f"{n}g") for n in (1, 2)]
    assert len(assembled(*files, merge=True).steps) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_of_a_folder_long_results_are_read_whole_and_test_files_are_not(tmp_path, encoding):
    text = "\0" + "a line of the terminal's log\n" * 500 + fio_result({100: 1000}).decode()
    (tmp_path / "run.log").write_text(text, encoding=encoding)
    (tmp_path / "zeros").write_bytes(bytes(50_000))
    (tmp_path / "noise").write_bytes(random.Random(1).randbytes(50_000))
    uploads = gather([tmp_path])
    assert [len(upload.data) == 4096 for upload in uploads] == [True, False, True]
    assert figures(assemble(uploads, merge=False, name=None).steps[0]).ios == 1000


def test_spdks_command_shows_the_same_load_in_its_output_as_beside_it():
    command = "./spdk_nvme_perf -q 32 -o 4k -w randrw -M 70 -F 1.2 -t 2\n"
    beside = [Upload("a.stdout", SPDK_OUTPUT.encode()), Upload("a.cmd", command.encode())]
    load = {"rw": "randrw", "bs": 4096, "iodepth": 32, "rwmixread": 70}
    for uploads in (beside, [Upload("a.txt", (command + SPDK_OUTPUT).encode())]):
        (step,) = assemble(uploads, merge=False, name=None).steps
        assert step.plan.params == load | {"random_distribution": "zipf:1.2"}


def test_an_exit_status_beside_fios_output_fails_the_run():
    uploads = [Upload("a.stdout", fio_result({100: 1000})), Upload("a.exit", b"1\n")]
    assert assemble(uploads, merge=False, name=None).error == "a.stdout: it exited with status 1"


def test_a_reports_options_are_read_as_fio_reads_them():
    options = {"rate_iops": "1k", "size": "1t", "rate": "1MiB"}
    params = assembled(fio_result({100: 1000}, **options)).steps[0].plan.params
    assert [params[name] for name in options] == [1024, 2**40, 10**6]


def test_a_count_that_no_histogram_holds_is_refused():
    with pytest.raises(InputError, match="a bin's count"):
        assembled(fio_result({100: 2**64}))


@pytest.mark.parametrize("runtime", ["300", "5m", "5min", "300sec", "300000msec"])
def test_a_run_that_fell_short_of_the_time_that_was_meant_is_incomplete(runtime):
    assert "of 300 s" in assembled(fio_result({100: 1000}, runtime=runtime, time_based=1)).error


def test_a_large_gzipped_result_in_a_folder_is_read_whole(tmp_path):
    bins = {1000 + 7 * n: 1 + n * n % 977 for n in range(3000)}
    packed = gzip.compress(fio_result(bins))
    assert len(packed) > 4096
    (tmp_path / "run.json.gz").write_bytes(packed)
    (step,) = assemble(gather([tmp_path]), merge=False, name=None).steps
    assert figures(step).ios == sum(bins.values())
