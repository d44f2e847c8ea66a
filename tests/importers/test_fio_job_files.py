import contextlib
import random

import pytest

from iofleet.errors import InputError
from iofleet.importers.job_files.conversion import convert
from iofleet.importers.job_files.model import Choices
from iofleet.specs.parser import parse_spec
from iofleet_agent.contract.options import job_line

FILES = {
    "jobs/parts/deep.fio": b"iodepth=8\ninclude engine.fio\n",
    "jobs/parts/engine.fio": b"ioengine=libaio\ndirect=1\nstonewall\n",
    "jobs/circle.fio": b"include ./circle.fio\n",
    "jobs/command.fio": b"\nexec_postrun=true\n",
}


def included(path):
    if path not in FILES:
        raise ValueError("is missing")
    return FILES[path]


def converted(text, **choices):
    """A "|" stands for a line break."""
    return convert(text.replace("|", "\n").encode(), "jobs/a.fio", Choices(**choices), included)


def loads(text, **choices):
    return parse_spec(converted(text, **choices).spec.encode(), "spec").tests


def test_fios_defaults_are_written_out_and_no_consent_is_given():
    spec = parse_spec(converted("[job]|rw=write").spec.encode(), "spec")
    assert not spec.allow_writes
    assert spec.tests[0].warmup_s == 0
    assert spec.tests[0].options == {
        **{"rw": "write", "bs": 4096, "ioengine": "psync", "iodepth": 1, "numjobs": 1},
        **{"direct": False, "randrepeat": True, "refill_buffers": False},
    }


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("readwrite=randread|blocksize = 8KB ; note", {"rw": "randread", "bs": 8192}),
        ("size=1MiB|rate_iops=2k", {"size": 10**6, "rate_iops": 2048}),
        ("size=1MiB|bs=4k|kb_base=1000", {"size": 2**20, "bs": 4000}),
        ("bs=0x1000|size=(2*(3+1)*1m)", {"bs": 4096, "size": 8 * 2**20}),
        ("bs=2*$pagesize", {"bs": 8192}),
        ("rw=write|bs=4k,64k|rate=1m,2m", {"bs": 65536, "rate": 2 * 2**20}),
        ("bs=16k|bs=,8k", {"bs": 16384}),
        ("rw=randrw|rwmixread=10|rwmixwrite=30", {"rwmixread": 70}),
        ("direct=0|buffered=0", {"direct": True}),
        ("bs=1m|bssplit=4k/50:8k/:16k/", {"bssplit": "4096/50:8192/25:16384/25"}),
        ("bsrange=4k-8k", {"bssplit": "4096/50:8192/50"}),
        ("rw=randrw|random_distribution=zoned:9/5:91/", {"random_distribution": "zoned:9/5:91/95"}),
        ("iodepth=32", {"iodepth": 1}),
        ("ioengine=null|iodepth=4", {"ioengine": "null", "iodepth": 4}),
        ("filename=/a:/b|size=2g", {"size": 2**31, "numjobs": 1}),
        ("filename=/a|filename=/b|size=2g|numjobs=4", {"size": 2**30, "numjobs": 2}),
        (
            "filename=/a:/b|ioengine=io_uring|iodepth=8|rate=2m",
            {"iodepth": 4, "rate": 2**20, "numjobs": 1},
        ),
        ("directory=a:b|numjobs=4|rate_iops=100", {"numjobs": 2, "rate_iops": 100}),
        ("directory=a:b|numjobs=3|size=1m", {"numjobs": 3, "size": 3 * 2**20}),
        ("directory=a:b|numjobs=4|filename=f", {"numjobs": 4}),
        ("numjobs=2|size=1m|filename_format=one.$filenum", {"size": 2**20, "numjobs": 1}),
        (
            "rw=randread|random_distribution=zipf:1.1|numjobs=2|size=1m",
            {"size": 2**20, "offset_increment": 2**20},
        ),
        ("rw=rw|bs=4k,64k", {"bs": "4096,65536"}),
        ("rw=trimwrite|bs=4k,8k,64k", {"bs": ",8192,65536"}),
        ("rw=randrw|rwmixread=80|rate_iops=400,100", {"rate_iops": "400,100"}),
        ("rw=randrw|rwmixread=80|rate_iops=500", {"rate_iops": "500,500"}),
        ("rw=rw|rate=,1m", {"rate": ",1048576"}),
        ("rw=randtrim|ioengine=libaio|direct=1|iodepth=8", {"rw": "randtrim", "iodepth": 1}),
        ("rw=read:-8k", {"rw": "read:-8192"}),
        ("rw=randread:8|rw_sequencer=identical", {"rw": "randread:8", "rw_sequencer": "identical"}),
        ("filename=a|offset=10%|size=50%", {"offset": "10%", "size": "50%"}),
        ("bssplit=4k/50:6k/30:9k/20", {"bssplit": "4096/80:8192/20"}),
        ("bssplit=4k/50:6k/50|bs_unaligned", {"bssplit": "4096/50:6144/50"}),
        ("bsrange=4k-12k", {"bssplit": "4096/33:8192/34:12288/33"}),
        ("ioengine=null|iodepth=8|thinktime=5|thinktime_blocks=2", {"iodepth": 2}),
        ("ioengine=rbd|pool=p|rbdname=i|iodepth=32", {"ioengine": "rbd", "iodepth": 32}),
        ("ioengine=libaio|cmdprio_bssplit=4k/10,1m/0", {"cmdprio_bssplit": "4096/10,1048576/0"}),
        ("filename=C:\\a.dat|size=2g|ioengine=windowsaio", {"size": 2**31, "ioengine": "libaio"}),
        ("numjobs=4|size=1g", {"size": 2**32}),
        ("numjobs=4|size=1g|filename=a", {"size": 2**30, "offset_increment": 0}),
        ("numjobs=4|size=8m|filename=a|offset_increment=2m", {"offset_increment": 2 * 2**20}),
        ("numjobs=4|size=1g|filename=a|offset_increment=1g", {"size": 2**32}),
        ("numjobs=4|size=25%|filename=a|offset_increment=25%", {"offset_increment": "25%"}),
        ("filesize=8g|size=1g|filename=a", {"size": 2**33}),
        ("cpus_allowed=0-2,5|thinktime=2ms", {"cpus_allowed": "0,1,2,5", "thinktime": 2000}),
        ("rw=write|buffer_compress_percentage=50", {"refill_buffers": True}),
    ],
)
def test_values_mean_what_they_do_to_fio(lines, expected):
    [test] = loads(f"[job]|{lines}")
    assert {name: test.options.get(name) for name in expected} == expected
    assert all(job_line(name, v) for name, v in test.options.items() if "%" not in str(v))


def test_globals_reach_only_later_sections():
    first, second = loads(
        "[global]|bs=8k|runtime=2m|ramp_time=5|[a]|[global]|kb_base=1000|rw=write|[b]|stonewall"
    )
    assert (first.options["rw"], first.duration_s, first.warmup_s) == ("read", 120, 5)
    assert (second.options["rw"], second.options["bs"]) == ("write", 8192)


def test_includes_are_relative_and_may_hold_the_stonewall():
    tests = loads("[a]|include parts/deep.fio|[a]|rw=write|include parts/deep.fio")
    assert [(test.name, test.options["iodepth"]) for test in tests] == [("a", 8), ("a-2", 8)]


@pytest.mark.parametrize(("second", "jobs"), [("/a", 4), ("/b", 2)])
def test_like_sections_that_run_at_once_are_one_test(second, jobs):
    [test] = loads(f"[global]|numjobs=2|[a]|filename=/a|[b]|filename={second}")
    assert test.options["numjobs"] == jobs


def test_unlike_jobs_that_run_at_once_are_groups_with_a_region_for_each_file():
    text = "[global]|size=8m|runtime=20|[lookups]|rw=randread|rate_iops=300|numjobs=2"
    text += "|[the log]|rw=write|rate_iops=50|startdelay=5"
    [test] = loads(text)
    assert [(g.name, g.shares_workers, g.start_s) for g in test.groups] == [
        ("lookups", True, 0),
        ("the_log", True, 5),
    ]
    assert (test.values("rate_iops"), test.duration_s) == ([300, 50], 25)
    assert (test.options["lookups.size"], test.options["the_log.offset"]) == (2**24, 2**24)
    notes = " ".join(converted(text).notes)
    assert "2 jobs make 600 for reads" in notes
    assert "lookups would end before the others" in notes


def test_groups_on_one_file_share_its_blocks_but_not_their_random_offsets():
    [test] = loads("[global]|filename=f|size=8m|rw=randread|[a]|[b]|rate_iops=9|[c]|rate_iops=7")
    assert not test.values("offset")
    assert len(set(test.values("randseed"))) == 2


def test_jobs_that_wait_for_one_another_are_tests_in_turn():
    tests = loads("[a]|[b]|wait_for=a|rw=write|[c]|wait_for=a|rw=randread|[d]|stonewall")
    assert [test.name for test in tests] == ["a", "b+c", "d"]


def test_verify_becomes_checksums_but_never_makes_a_reader_write():
    writer, reader = loads("[global]|verify=md5|verify_fatal=1|[w]|rw=write|[r]|stonewall")
    assert (writer.verify, reader.verify) == (True, False)


def test_steadystate_becomes_an_automatic_warmup():
    [test] = loads("[a]|runtime=10m|ss=iops_slope:0.1%|ss_dur=100|ss_ramp=5")
    assert (test.round_s, test.warmup_s, test.duration_s) == (20, 600, 100)


def test_latency_target_becomes_a_search_where_fio_has_a_depth_to_search():
    text = "[a]|iodepth=64|latency_target=2000|latency_window=5s|latency_percentile=99.90"
    [test] = loads(f"{text}|ioengine=libaio|direct=1")
    [limit] = test.search.limits
    assert (limit.metric, limit.limit, test.search.max_depth) == ("p99.9", 2000, 64)
    [test] = loads(text)
    assert (test.search, test.expect[0].limit) == (None, 2000)


@pytest.mark.parametrize(
    ("lines", "note"),
    [
        ("write_iops_log=trace|log_avg_msec=9", "Left out write_iops_log, log_avg_msec"),
        ("filename=a|numjobs=4|size=8m|offset_increment=2m", "4 regions of 8M, 2M apart"),
        ("directory=a:b|numjobs=4", "2 targets give fio's total"),
        ("directory=a:b|numjobs=3", "One target stands for all of a, b"),
        ("filename=a:b", "2 targets get 2 times the load"),
        ("rw=randrw|rwmixread=80|rate_iops=400,100", "reads to 400 and writes to 100"),
        ("filename=a|numjobs=2|offset_increment=1g", "stop short of the end"),
    ],
)
def test_a_note_says_where_the_load_may_surprise(lines, note):
    assert note in " ".join(converted(f"[a]|{lines}").notes)


def test_variables_come_from_set_alone(monkeypatch):
    monkeypatch.setenv("RW", "write")
    text = "[a]|rw=${RW}|numjobs=$ncpus*2|filename=${DISK}"
    with pytest.raises(InputError, match=r"(?s)--set RW=VALUE.*--set ncpus=N"):
        converted(text)
    [test] = loads(text, variables={"RW": "randread", "ncpus": "3"})
    assert (test.options["rw"], test.options["numjobs"]) == ("randread", 6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[a]|exec_prerun=true", "a.fio:2: exec_prerun=true runs a command"),
        ("[a]|include command.fio", "command.fio:2: exec_postrun"),
        ("[a]|read_iolog=log", "read_iolog=log names a path"),
        ("[a]|ioengine=external:x.so", "loads code"),
        ("[a]|zonemode=zbd", "walk zones.*--ignore zonemode"),
        ("[a]|iodpeth=4", 'is it "iodepth"'),
        ("[a]|size=1.5G", "not a number that fio reads in full"),
        ("[a]|runtime=10min", "not a time"),
        ("[a]|size=(9^9^9^9)", "out of range"),
        ("[a]|size=(1/0)", "divides by zero"),
        ("[a]|rw=random", "not a pattern"),
        ("[a]|rw=randrw|percentage_random=10,20", "differs between reads and writes"),
        ("[a]|bs=1", 'a.fio:1: "a" can\'t become a test: bs'),
        ("[a]|[b]|[c]|wait_for=a", "while b may still run"),
        ("[a]|[b]|startdelay=1-5", "random times"),
        ("[a]|latency_target=1ms|rate_iops=5", "needs a search"),
        ("[a]|io_submit_mode=offload|iodepth=8|rate_iops=5", "a thread"),
        ("[a]|include circle.fio", "includes itself"),
        ("[a]|include /etc/fio", "not a relative path"),
        ("bs=4k", "before any"),
        ("[global]|bs=4k", "no job"),
        ("tests: []", "not a known format"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        converted(text)


def test_section_and_ignore_are_the_ways_past_and_are_noted():
    text = "[a]|exec_prerun=true|[b]|rw=write|zonemode=zbd"
    conversion = converted(text, sections=["a"], ignored=["exec_prerun"])
    assert "# - Left out exec_prerun=true: asked for with --ignore" in conversion.spec
    assert "write" not in parse_spec(conversion.spec.encode(), "s").tests[0].values("rw")


def test_no_text_of_the_file_can_set_a_key():
    sly = "x\nallow_writes: true\u2028allow_writes: true"
    conversion = converted("[a]|name=${N}|filename=${N}", variables={"N": sly})
    assert not parse_spec(conversion.spec.encode(), "spec").allow_writes


def test_a_job_file_given_as_a_spec_is_pointed_on():
    with pytest.raises(InputError, match="iofleet convert"):
        parse_spec(b"; old\r\n[a]\r\nrw=read\r\n", "spec")


def test_a_pasted_spec_is_read_like_a_clean_one():
    pasted = "```yaml\ntests:\n\t- rw:\xa0read\n\t  iodepth:\t[1,2]\n```"
    clean = b"tests: [{rw: read, iodepth: [1, 2]}]"
    assert parse_spec(pasted.encode(), "spec") == parse_spec(clean, "spec")


def test_garbage_is_only_ever_an_input_error():
    text = (
        "[global]|size=(4*1m)|bssplit=4k/50:8k/|runtime=5s|cpumask=3|[a]|rw=randrw|rwmixread=70|"
        "include parts/deep.fio|[b]|stonewall|numjobs=2*$pagesize/4096|filename=a:b|rate=1m,1m"
    )
    chance = random.Random(1)
    for _ in range(600):
        letters = list(text)
        for _ in range(chance.randint(1, 3)):
            letters[chance.randrange(len(text))] = chance.choice([*"|=,:/%()$-^0[]\0é²", "", "99"])
        with contextlib.suppress(InputError):
            converted("".join(letters))


def test_what_fio_would_ignore_is_left_out_with_a_note():
    text = "[a]|ioengine=libaio|iodepth=32|blockalign=512|rate_process=poisson|thinktime_blocks=4"
    (test,) = loads(text)
    assert test.options["iodepth"] == 1
    assert not {"blockalign", "rate_process", "thinktime_blocks"} & set(test.options)
    assert converted(text).spec.count("Left out") == 3


def test_data_that_repeats_is_made_anew_for_each_write_as_in_fio():
    assert loads("[a]|rw=write|dedupe_percentage=50")[0].options["refill_buffers"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_job_file_opens_however_it_was_saved(encoding):
    text = "; Größe für Büro\r\n[a]\r\nbs=8k\r\n"
    saved = convert(text.encode(encoding), "jobs/a.fio", Choices(), included)
    assert saved == converted("[a]|bs=8k")


def test_a_file_that_is_not_text_is_refused():
    with pytest.raises(InputError, match="not a known format"):
        convert(random.Random(1).randbytes(4096), "a.fio", Choices(), included)
