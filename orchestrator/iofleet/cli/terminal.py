"""Output. Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STYLES = {
    **dict.fromkeys(("valid", "pass", "completed", "ready"), "green"),
    **dict.fromkeys(("suspect", "warn", "inconclusive", "cancelled"), "yellow"),
    **dict.fromkeys(("interrupted", "missed"), "yellow"),
    **dict.fromkeys(("invalid", "fail", "failed", "refused", "incomplete", "offline"), "red"),
}

out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)
json_shown = False


def text(words: object, style: str = "") -> Text:
    """Names and fio's messages stay text: no markup, and no escape sequences."""
    return Text(_CONTROL.sub("\ufffd", str(words)), style=style)


def style_of(word: str) -> str:
    """The colour of a status, verdict or outcome."""
    return _STYLES.get(word, "")


def marked(word: str, rest: str = "") -> Text:
    return text(word + rest, style_of(word))


def say(words: str, style: str = "") -> None:
    err.print(text(words, style))


def show(words: str = "", style: str = "") -> None:
    out.print(text(words, style))


def show_json(document: object) -> None:
    global json_shown
    json_shown = True
    sys.stdout.write(json.dumps(document, indent=2) + "\n")


def show_table(
    headings: Sequence[str], rows: Iterable[Sequence[str | Text]], spare: Sequence[str] = ()
) -> None:
    """A heading that starts with ">" is aligned to the right. No figure is ever cut short.

    On a terminal that is too narrow, the `spare` columns go, in their order.
    """
    cells = [[cell if isinstance(cell, Text) else text(cell) for cell in row] for row in rows]
    widths = {
        index: max([cell_len(heading.lstrip(">")), *(row[index].cell_len for row in cells)]) + 2
        for index, heading in enumerate(headings)
    }
    for heading in spare:
        if out.is_terminal and sum(widths.values()) - 2 > out.width and heading in headings:
            del widths[headings.index(heading)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index in widths:
        name = headings[index].lstrip(">")
        table.add_column(name, justify="right" if headings[index] != name else "left", no_wrap=True)
    for row in cells:
        table.add_row(*(row[index] for index in widths))
    width = sum(widths.values()) + len(widths)
    Console(width=max(width, out.width), markup=False, emoji=False, highlight=False).print(table)
