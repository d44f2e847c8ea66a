"""The files that are handed in, and what their names say about them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

MAX_IMPORT_BYTES = 256 * 1024 * 1024
MAX_FILES = 5000
# Beside NAME.stdout, these say how the run was started and how it ended.
SIDECAR_SUFFIXES = (".cmd", ".exit", ".stderr")

_NEVER_RESULTS = re.compile(
    r"""(^|/)(\.[^./]|__MACOSX/)
    | (^|/)(readme|licen[cs]e|manifest|makefile|thumbs\.db|desktop\.ini)(\.\w+)?$
    | \.(md|rst|fio|job|icf|ini|conf|ya?ml|toml|sh|bat|ps1|py|ipynb|cmd|exit|stderr)$
    | \.(png|jpe?g|gif|svg|pdf|html?|xlsx?|ods|docx?)$
    | _(bw|iops|[cs]?lat|clat_hist)\.\d+\.log(\.[^/]+)?$""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes
    # It came with a folder, so it need not be a result.
    found: bool = False


def is_never_a_result(name: str) -> bool:
    """Of a file in a folder. A README may quote a result, and is still not one."""
    return bool(_NEVER_RESULTS.search(name))


def sidecars_of(name: str) -> dict[str, str]:
    """Their names, by suffix."""
    if PurePosixPath(name).suffix != ".stdout":
        return {}
    return {suffix: name.removesuffix(".stdout") + suffix for suffix in SIDECAR_SUFFIXES}


def printable(text: str) -> str:
    """PostgreSQL's text can hold neither NUL nor half a surrogate pair."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]", "\ufffd", text)
