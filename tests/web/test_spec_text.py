"""The form's edits change one value, and leave the rest of the text as it was typed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iofleet.web.spec_text import edited, values_of, written

SPEC = """\
# Nightly
name: 010   # not octal
allow_writes: yes

# The loads
tests:
- &first
  rw: read
  expect: {p99: '<= 2ms'}
# The second
- {<<: *first,   name: no,   rate_iops: [1,500]}
- {<<: *first}
# The end
"""


@pytest.mark.parametrize(
    ("path", "value", "old", "new"),
    [
        (["name"], "1e3", "010", "1e3"),
        (["allow_writes"], None, "allow_writes: yes\n", ""),
        (["tags", "a"], "null", "yes\n", "yes\ntags: {a: 'null'}\n"),
        (["tests", 2, "bs"], ["4k", "1,5"], "*first}", '*first, bs: [4k, "1,5"]}'),
        (["tests", 2, "expect", "p99"], "< 1ms", "*first}", '*first, expect: {p99: "< 1ms"}}'),
        (["tests", 1], None, "- {<<: *first,   name: no,   rate_iops: [1,500]}\n", ""),
        (["tests", 3], {"rw": "rw"}, "# The end", "- {rw: rw}\n# The end"),
    ],
)
def test_an_edit_changes_only_its_own_line(path, value, old, new):
    assert edited(SPEC, path, value) == SPEC.replace(old, new)


def test_an_edit_of_an_anchor_leaves_those_that_use_it_as_they_were():
    tests = values_of(edited(SPEC, ["tests", 0, "rw"], "write"))["tests"]
    assert [test["rw"] for test in tests] == ["write", "read", "read"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("a0 :,#-?&*!|>%<='\"\\[{~\n\t\x85\u2028é\N{ROCKET}", max_size=6))
def test_any_text_is_read_back_as_it_was_given(text):
    values = {"tags": {f"k{text}": text}, "tests": [{"name": text}]}
    assert values_of(written(values)) == values
    assert values_of(edited(SPEC, ["name"], text))["name"] == text


@pytest.mark.parametrize(
    "line",
    ["a: !!int x", "a: !!set {b}", "a: !x y", "a: !!omap x", "a: |\n  # b\n", "a: =", "a: <<"],
)
def test_unusual_yaml_keeps_its_values(line):
    text = f"name: a\n{line}\n"
    assert values_of(edited(text, ["name"], "b")) == values_of(text) | {"name": "b"}
