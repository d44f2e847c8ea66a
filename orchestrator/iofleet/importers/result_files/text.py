"""A result file's lines without what a terminal or a page added, and their numbers and names."""

from __future__ import annotations

import gzip
import html
import io
import math
import re
import zlib

from iofleet_agent.contract.document import to_text

MAX_BYTES = 256 * 2**20
# Beyond any count, rate or latency, and small enough that sums and products stay finite.
_MAX_NUMBER = 1e24
_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]{0,32}[A-Za-z]|\][^\x07\x1b\n]{0,256}\x07|[()][A-Z0-9])")
_QUOTING = re.compile(r"^(?:[ \t]{0,16}(?:>|&gt;)(?!=)){1,16} ?", re.MULTILINE)
# Tags count only in pairs, since fio starts a server's lines with <its name>.
_MARKUP = re.compile(
    r"""(?P<string>"(?:[^"\\\n]|\\.){0,4096}")
    | <(?P<tag>b|strong|em|i|u|mark|span|font)(?:[ ][^<>\n]{0,200})?>(?P<inner>.{0,400}?)</(?P=tag)>
    | </?(?:pre|code|br)(?:[ /][^<>\n]{0,200})?> | \*{2,3} | `
    | \\(?P<escaped>[][_|*<>()]) | (?P<entity>&(?:[lg]t|quot|amp|nbsp|\#[0-9]{2,3});)""",
    re.VERBOSE,
)
_MARKUP_TRACES = ("**", "`", "</", "<br", "<pre", "&", "\\")
_ARCHIVES = {b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh9": "bzip2", b"\x28\xb5\x2f\xfd": "zstd"}


class UnreadableError(Exception):
    """Why a file gives no results. The entry point adds the file's name."""


def plain_text(data: bytes) -> str:
    if data.startswith(b"\x1f\x8b") and len(data) <= MAX_BYTES:
        data = _gunzip(data)
    if len(data) > MAX_BYTES:
        raise UnreadableError(f"it holds more than {MAX_BYTES // 2**20} MiB, the limit for results")
    for magic, kind in _ARCHIVES.items():
        if data.startswith(magic):
            raise UnreadableError(f"it is a {kind} file; unpack it, or save a workbook as CSV")
    if data[257:262] == b"ustar":
        raise UnreadableError("it is a tar file; unpack it and import the folder")
    text = to_text(data).replace("\ufeff", "").replace("\xa0", " ").replace("\0", "")
    return _unmarked(_ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def _unmarked(text: str) -> str:
    """Without what an issue, a page or a mail added. JSON's strings stay as they are."""

    def plain(mark: re.Match[str]) -> str:
        if mark["entity"]:
            return html.unescape(mark["entity"]).replace("\xa0", " ")
        return mark["string"] or mark["inner"] or mark["escaped"] or ""

    text = _QUOTING.sub("", text) if ">" in text or "&gt;" in text else text
    return _MARKUP.sub(plain, text) if any(trace in text for trace in _MARKUP_TRACES) else text


def _gunzip(data: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as packed:
            return packed.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise UnreadableError("its gzip data is damaged or cut short; copy it again") from None


def number(value: object, what: str) -> float:
    """A count, rate or time: finite and not negative."""
    try:
        parsed = float(value) if isinstance(value, int | float | str) else math.nan
    except (ValueError, OverflowError):
        parsed = math.nan
    if isinstance(value, bool) or not 0 <= parsed < _MAX_NUMBER:
        found = "missing" if value is None else f'"{label(value)[:40]}", which is no measurement'
        raise UnreadableError(f"{what} is {found}; import the file as the tool wrote it")
    return parsed


def label(value: object) -> str:
    """A name or message from a file, short and fit to store and print."""
    return "".join(c if c.isprintable() else " " for c in str(value)[:200]).strip()
