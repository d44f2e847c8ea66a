"""The files that are handed in, and what their names say about them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

MAX_IMPORT_BYTES = 256 * 1024 * 1024
MAX_FILES = 5000
# Beside NAME.stdout, these say how the run was started and how it ended.
SIDECAR_SUFFIXES = (".cmd", ".exit", ".stderr")

# The upload page uses it too, so it keeps to what JavaScript reads alike.
NEVER_RESULTS = (
    r"(^|/)(\.[^./]|__MACOSX/)"
    r"|(^|/)(readme|licen[cs]e|manifest|makefile|thumbs\.db|desktop\.ini)(\.\w+)?$"
    r"|\.(md|rst|fio|job|icf|ini|conf|ya?ml|toml|sh|bat|ps1|py|ipynb|cmd|exit|stderr)$"
    r"|\.(png|jpe?g|gif|svg|pdf|html?|xlsx?|ods|docx?)$"
    r"|_(bw|iops|[cs]?lat|clat_hist)\.\d+\.log(\.[^/]+)?$"
)


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes
    # It came with a folder, so it need not be a result.
    found: bool = False


def is_never_a_result(name: str) -> bool:
    """Of a file in a folder. A README may quote a result, and is still not one."""
    return bool(re.search(NEVER_RESULTS, name, re.IGNORECASE))


def sidecars_of(name: str) -> dict[str, str]:
    """Their names, by suffix."""
    if PurePosixPath(name).suffix != ".stdout":
        return {}
    return {suffix: name.removesuffix(".stdout") + suffix for suffix in SIDECAR_SUFFIXES}


def printable(text: str) -> str:
    """PostgreSQL's text can hold neither NUL nor half a surrogate pair."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]", "\ufffd", text)
