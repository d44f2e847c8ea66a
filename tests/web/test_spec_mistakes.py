"""All of a draft's mistakes are found, and none that only the search for them made."""

import pytest

from iofleet.errors import InputError
from iofleet.planning.preflight import apply_consent
from iofleet.specs.parser import parse_spec
from iofleet.web.spec_mistakes import all_mistakes


def found(text):
    with pytest.raises(InputError) as first:
        apply_consent(parse_spec(text.encode(), "spec"))
    mistakes = all_mistakes(text, first.value, apply_consent, lambda _baseline: None)
    return {(each.field, each.line) for each in mistakes}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("tests: [", {(None, 1)}),
        ("tests: []", {(None, 1)}),
        (
            "warmup: x\ntests:\n- rw: write\n  warmup: y\n  bs: [4k, 4kk]\n- {bs: 4k}\n- {rw: z}",
            {
                ("warmup", 1),
                ("tests[0].warmup", 4),
                ("tests[0].bs[1]", 5),
                ("tests[1]", 6),
                ("tests[2].rw", 7),
                ("allow_writes", None),
            },
        ),
        ("tests: [{rw: read, rate_iops: x, rate_process: poisson}]", {("tests[0].rate_iops", 1)}),
        ("tests: [{rw: mixed, rwmixread: 70}]", {("tests[0].rw", 1)}),
        ("tests: [{rw: read, latency_limit: {p99: x}}]", {("tests[0].latency_limit.p99", 1)}),
        (
            "allow_writes: maybe\ntests: [{rw: write, bs: x}]",
            {("allow_writes", 1), ("tests[0].bs", 2)},
        ),
        (
            "tests: [{rw: read, iodepth: [1,500], bs: x}]",
            {("tests[0].iodepth", 1), ("tests[0].bs", 1)},
        ),
    ],
)
def test_each_mistake_is_found_once_on_its_own_line(text, wanted):
    assert found(text) == wanted
