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
        ("filename=/a:/b|size=2g", {"size": 2**30}),
        ("filename=C:\\a.dat|size=2g|ioengine=windowsaio", {"size": 2**31, "ioengine": "libaio"}),
        ("numjobs=4|size=1g", {"size": 2**32}),
        ("numjobs=4|size=1g|filename=a", {"size": 2**30}),
        ("numjobs=4|size=1g|filename=a|offset_increment=1g", {"size": 2**32}),
        ("numjobs=4|size=25%|filename=a|offset_increment=25%", {"size": None}),
        ("filesize=8g|size=1g|filename=a", {"size": 2**33}),
        ("cpus_allowed=0-2,5|thinktime=2ms", {"cpus_allowed": "0,1,2,5", "thinktime": 2000}),
        ("rw=write|buffer_compress_percentage=50", {"refill_buffers": True}),
    ],
)
def test_values_mean_what_they_do_to_fio(lines, expected):
    [test] = loads(f"[job]|{lines}")
    assert {name: test.options.get(name) for name in expected} == expected
    assert all(job_line(name, value) for name, value in test.options.items())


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
        ("[a]|verify=md5", "--ignore verify"),
        ("[a]|iodpeth=4", 'is it "iodepth"'),
        ("[a]|size=1.5G", "not a number that fio reads in full"),
        ("[a]|runtime=10min", "not a time"),
        ("[a]|size=50%", "share of the device"),
        ("[a]|size=(9^9^9^9)", "out of range"),
        ("[a]|size=(1/0)", "divides by zero"),
        ("[a]|rw=randtrim", "no trims"),
        ("[a]|rw=rw|bs=4k,8k", "differs between reads and writes"),
        ("[a]|bs=1", 'a.fio:1: "a" can\'t become a test: bs'),
        ("[a]|[b]|new_group|rw=write", "--section NAME"),
        ("[a]|[b]|stonewall=0|startdelay=5", "another startdelay"),
        ("[a]|include circle.fio", "includes itself"),
        ("[a]|include /etc/fio", "not a relative path"),
        ("bs=4k", "before any"),
        ("[global]|bs=4k", "no job"),
        ("tests: []", "neither a fio job file"),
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```yaml\nname: a\n```", ":1: a Markdown"),
        ("name:\xa0a\ntests: []", ":1: holds a no-break"),
    ],
)
def test_a_pasted_spec_is_told_what_came_with_it(text, message):
    with pytest.raises(InputError, match=message):
        parse_spec(text.encode(), "spec")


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
    with pytest.raises(InputError, match="neither a fio job file"):
        convert(random.Random(1).randbytes(4096), "a.fio", Choices(), included)
