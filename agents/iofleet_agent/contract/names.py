"""The names of hosts, clusters and workers."""

from __future__ import annotations

import hashlib
import re
import unicodedata

MAX_NAME = 63
# A host's name becomes a folder's, so it can't be "." or "..".
_NAME = re.compile(rf"[A-Za-z0-9_:][A-Za-z0-9_.:-]{{0,{MAX_NAME - 1}}}")


def parse_name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise ValueError(
            f"is not a plain name; use up to {MAX_NAME} letters, digits and _ . : -, "
            "starting with a letter or digit"
        )
    return text


def parse_name_in_any_script(text: str) -> str:
    """Of a worker or a cluster. It may also have spaces between its words."""
    # macOS stores an accent apart from its letter.
    name = unicodedata.normalize("NFC", text)
    plain = "".join("a" if unicodedata.category(each)[0] in "LMN" else each for each in name)
    parse_name(re.sub(r"(?<=\S) (?=\S)", "_", plain))
    return name


def as_name(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.:-]", "-", text).lstrip(".-") or "localhost"
    if len(name) > MAX_NAME:
        return f"{name[: MAX_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name
