import json

import pytest

from iofleet.errors import InputError
from iofleet.specs.parser import parse_spec
from tests.support.models import spec

CLEAN = """\
name: nightly
warmup: 30s
tests:
  - name: read
    rw: randread
    bs: 4k
    iodepth: [1, 16]
    expect: {iops: ">= 5k", p99: "<= 2ms"}
"""


def test_a_spec_becomes_plain_numbers_with_the_defaults():
    (test,) = spec(CLEAN).tests
    assert test.options == {
        "rw": "randread",
        "bs": 4096,
        "numjobs": 1,
        "ioengine": "libaio",
        "direct": True,
        "randrepeat": False,
    }
    assert test.sweeps == {"iodepth": [1, 16]}
    assert (test.warmup_s, test.duration_s) == (30, 60)
    bounds = [(bound.metric, bound.comparison, bound.limit) for bound in test.expect]
    assert bounds == [("iops", ">=", 5000), ("p99", "<=", 2000)]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        *(CLEAN.replace("4k", size).encode() for size in ("4K", "4KB", "4KiB", "4 KiB", "4096")),
        CLEAN.replace("randread", "RandRead").encode(),
        CLEAN.replace("16]", "016]").encode(),
    ],
)
def test_files_as_people_save_them_read_as_the_clean_one(saved):
    assert parse_spec(saved, "s.yaml") == spec(CLEAN)


def test_json_reads_as_yaml_does():
    document = {"tests": [{"rw": "read", "bs": 8192, "direct": False}], "duration": 2.5}
    same = "duration: 2500ms\ntests: [{rw: read, bs: 8k, direct: no}]"
    assert spec(json.dumps(document, indent="\t")) == spec(same)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bs: 4k", "bs: 4kk", 's.yaml:6: bs "4kk" is not a size; write 4k or 4096'),
        ("iodepth:", "iodpeth:", 's.yaml:7: unknown key "iodpeth"; did you mean "iodepth"?'),
        ("warmup: 30s", "warmup: soon", 's.yaml:2: warmup "soon" is not a duration'),
        ("bs: 4k", "bs: 4k\n    bs: 8k", 's.yaml:7: "bs" is already set on line 6'),
        ("bs: 4k", "exec_prerun: reboot", 's.yaml:6: unknown key "exec_prerun"'),
        ("bs: 4k", "filename: /dev/sda", "paths come from the workers file"),
        ("bs: 4k", "ioengine: external:x.so", 'ioengine "external:x.so" is not allowed'),
        ("bs: 4k", "ioengine: psync", "s.yaml:7: ioengine psync keeps one I/O in flight"),
        ("bs: 4k", "rwmixread: 70", "s.yaml:6: rwmixread has no effect with rw randread"),
        ("randread", "randraed", 'did you mean "randread"?'),
        ("[1, 16]", "[]", "s.yaml:7: iodepth is an empty list"),
        ("[1, 16]", "[1, 0]", 'iodepth "0" is out of range'),
        ('"<= 2ms"', '"<= 2"', 's.yaml:8: p99 "2" is not a latency; write 500us or 2ms'),
        ('">= 5k"', "5k", 'iops "5k" has no comparison'),
        ("warmup: 30s", "targets:", "s.yaml:2: targets is empty"),
        ("warmup: 30s", "workers:", "s.yaml:2: workers is empty"),
        ("bs: 4k", "latency_limit: {p99: 1ms}", "s.yaml:7: iodepth can't stand beside"),
        ("warmup: 30s", "waive: [steady]", "a waiver needs its reason"),
        ("warmup: 30s", "waive: {stedy: x}", 'did you mean "steady"?'),
        ("warmup: 30s", "waive: {complete: x}", "complete can't be waived"),
        ("warmup: 30s", "system: {price: 18.000}", "is not a price"),
        ("    rw: randread\n", "", 'lacks "rw"'),
    ],
)
def test_a_mistake_is_named_with_its_line_and_fix(old, new, message):
    with pytest.raises(InputError) as caught:
        spec(CLEAN.replace(old, new))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("load", "fix"),
    [
        ("rate_iops: [1,500]", "write 1500 for one, or a list with spaces for a sweep: 1, 500"),
        ("rate_iops: [500, 1,500, 3,000]", "write 1500 "),
        ("rate_iops: '1,500'", "write 1500 "),
        ("rate_iops: ['1,128', 200]", "write 1128 "),
        ("total_iops: [1,200,000]", "write 1200000 "),
        ("rate_iops: [2,5k]", "write 2.5k "),
        ("iodepth: [1,024]", "write 1024 "),
        ("groups: {a: {rate_iops: [1,500]}}", "write 1500 "),
        ("rate_iops: 1,500", 'rate_iops "1,500" ends at its comma'),
        ("expect: {p99: <= 1,5ms}", 'p99 "<= 1,5ms" ends at its comma'),
    ],
)
def test_a_comma_in_a_number_never_makes_a_sweep(load, fix):
    with pytest.raises(InputError, match=r"s\.yaml:2: ") as caught:
        spec(f"tests:\n  - {{rw: randrw, {load}}}")
    assert fix in str(caught.value)
    assert caught.value.field.startswith("tests[0].")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("tests: [{rw: read, rate_iops: [1, 500]}]  # not 1,500", [1, 500]),
        ("tests: [{rw: read, iodepth: [1,4,16,100], cpus_allowed: '1,100'}]", [1, 4, 16, 100]),
        ("tests: [{rw: read, iodepth: [32,128]}]", [32, 128]),
        ("tests: [{rw: rw, rwmixread: [70,100]}]", [70, 100]),
        ("tests: [{rw: read, bs: [512,4k]}]", [512, 4096]),
        ('{"tests":[{"rw":"read","rate_iops":[1,500]}]}', [1, 500]),
    ],
)
def test_a_list_that_can_be_nothing_else_needs_no_spaces(text, values):
    assert list(spec(text).tests[0].sweeps.values()) == [values]


@pytest.mark.parametrize(
    "flag",
    [{"repeats": "1,000"}, {"duration": "1,5s"}, {"warmup": "1,500"}, {"tolerance": ["2,5%"]}],
)
def test_a_comma_in_a_flags_number_is_refused(flag):
    with pytest.raises(InputError, match=r'--\w+ "\d,\d'):
        spec(CLEAN, **flag)


def test_timing_comes_from_the_flag_then_the_test_then_the_spec():
    text = "warmup: 5s\nduration: 9s\ntests: [{rw: read, duration: 7s}, {rw: randread}]"
    assert [(t.warmup_s, t.duration_s) for t in spec(text).tests] == [(5, 7), (5, 9)]
    assert [t.duration_s for t in spec(text, duration="2m").tests] == [120, 120]


def test_the_envelope_is_the_published_seven():
    loads = [t.options for t in spec("preset: envelope").tests]
    assert [(o["rw"], o["bs"], o["iodepth"], o.get("sync", False)) for o in loads] == [
        ("randread", 4096, 64, False),
        ("randrw", 4096, 64, True),
        ("randwrite", 4096, 64, True),
        ("read", 2**20, 64, False),
        ("write", 2**20, 64, True),
        ("randread", 4096, 1, False),
        ("randwrite", 4096, 1, True),
    ]


@pytest.mark.parametrize(("limit", "expected"), [("2MB/s", 2e6), ("2 MiB/s", 2 * 2**20)])
def test_bandwidth_is_read_as_the_tables_print_it(limit, expected):
    (test,) = spec(f"tests: [{{rw: read, expect: {{bandwidth: '>= {limit}'}}}}]").tests
    assert test.expect[0].limit == expected


def test_declarations_are_read():
    system = spec(CLEAN + "system: {erasure_coding: 4+2, cache: 1.5TiB, price: 18k EUR}").system
    assert (system.erasure_coding, system.cache_bytes) == ((4, 2), 3 * 2**39)
    assert (system.price, system.currency) == (18000, "EUR")


def test_a_spec_from_a_mac_reads_like_any_other():
    usual = 'name: Z\u00fcrich\ntests:\n- {rw: read, expect: {iops: ">= 5k"}}\n'
    saved = usual.replace("\u00fc", "u\u0308").replace("\n", "\r")
    assert parse_spec(saved.encode(), "s.yaml") == parse_spec(usual.encode(), "s.yaml")
