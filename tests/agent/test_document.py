import contextlib
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iofleet_agent.contract.document import MAX_BYTES
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.units import parse_size
from iofleet_agent.contract.yaml_reader import read_document

BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{f'*a{level},' * 9}]\n" for level in range(9)
)


def read(text):
    return read_document(text.encode() if isinstance(text, str) else text, "f.yaml")


def plain(node):
    if isinstance(node.value, dict):
        return {key: plain(child) for key, child in node.value.items()}
    return [plain(child) for child in node.value] if isinstance(node.value, list) else node.value


def test_every_scalar_is_text_or_empty():
    document = read("a: [010, no, 1:30, 1e3, 'null', '', ~]\nb:\n")
    assert plain(document) == {"a": ["010", "no", "1:30", "1e3", "null", "", None], "b": None}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(encoding):
    assert plain(read("a: é\r\nb: 2\r\n".encode(encoding))) == {"a": "é", "b": "2"}


@pytest.mark.parametrize(
    "text",
    [
        "```yaml\r\na:\r\n  - b: 1\r\n    c: [2, 3]\r\n```\r\n",
        "a:\n\xa0 -\xa0b:\xa01\xa0\n\xa0 \xa0 c: [2,\xa03]",
        "a:\n\t- b:\t1\t# it's\n\t  c: [2,\t3]\t\n",
        "a:\n\t- b: 1\n\t\tc: [2, 3]",
        "a:\n      - b: 1\n\tc: [2, 3]",
        "a:\n-\tb: 1\n\tc: [2, 3]",
    ],
)
def test_text_as_it_is_typed_or_pasted(text):
    assert plain(read(text)) == {"a": [{"b": "1", "c": ["2", "3"]}]}


def test_quoted_text_and_blocks_keep_their_blanks():
    assert plain(read("a:\t['\xa0\t', \"\t\"]")) == {"a": ["\xa0\t", "\t"]}
    assert plain(read("a: |\n  b\n  \tc\n  ```")) == {"a": "b\n\tc\n```"}


def test_json_with_tabs_and_wide_escapes():
    text = json.dumps({"a": ["\N{ROCKET}\t", 1, None]}, indent="\t")
    assert plain(read(text)) == {"a": ["\N{ROCKET}\t", "1", None]}


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later():
    document = read("x: &x {a: 1, b: 1}\ny: &y {b: 2, c: 2}\nz: {a: 0, <<: [*x, *y]}")
    assert plain(document)["z"] == {"a": "0", "b": "1", "c": "2"}


def test_an_error_names_file_line_field_and_fix():
    test = read("tests:\n  - name: a\n    bs: 4kk\n").mapping()["tests"].items()[0]
    with pytest.raises(InputError) as caught:
        test.mapping()["bs"].parse(parse_size)
    assert str(caught.value) == 'f.yaml:3: bs "4kk" is not a size; write 4k or 4096'
    assert (caught.value.field, caught.value.line) == ("tests[0].bs", 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "f.yaml: the document is empty"),
        ("name: 1\nname: 2", 'f.yaml:2: "name" is already set on line 1'),
        ("nmae: 1", 'f.yaml:1: unknown key "nmae"; did you mean "name"?'),
        ("{}", 'lacks "name"; add it'),
        ("[a]", "the document must be a mapping"),
        ("name:", "name has no value"),
        ("name: [a]", "name must be a single value"),
        ("name:\n  a:\n\tb: 1", "f.yaml:3: what this file says depends on the width of a tab"),
        ("```\nname:\n\ta: [1\n```", "f.yaml:4: not valid YAML"),
        ("name: >= 5k", 'a value that starts with ">" needs quotes'),
        ("name: [a", "not valid YAML"),
        ("name: a\n---\nname: b", "f.yaml:2: not valid YAML"),
        ("[a]: b", "a key must be a plain word"),
        ("\nname: \x01", "f.yaml:2: holds a control character"),
        ('name: "\\0"', "holds a NUL character"),
        ('name: "\\ud800"', "holds a broken character escape"),
        (b"\nname: \xe9", "f.yaml:2: not UTF-8 text"),
        ("name: &a [*a]", "more than 20 levels"),
        pytest.param(BOMB, "200,000 values", id="aliases"),
        pytest.param("- " * 5000, "more than 20 levels", id="deep"),
        pytest.param("[" * 30 + "}", "more than 20 levels", id="before-the-rest"),
        pytest.param("#" * (MAX_BYTES + 1), "larger than the limit", id="large"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text).mapping(["name"], required=["name"])["name"].text()


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("[]{}:,-?#&*!|>%<'\"\\ \t\nauU0", max_size=30) | st.binary(max_size=30))
def test_any_bytes_give_a_document_or_an_input_error(text):
    with contextlib.suppress(InputError):
        read(text)
