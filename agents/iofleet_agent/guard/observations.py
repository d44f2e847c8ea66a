"""One visit to a worker: the script that is sent, and the observations that come back."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib import resources

from iofleet_agent.config import PATH_PATTERN, Target, Worker
from iofleet_agent.guard.shell import run_script

INSPECTION_TOOLS = ("stat", "readlink", "dirname", "cat", "dd", "tr", "wc", "cut", "tail", "mktemp")
GUARD_TOOLS = ("basename", "base64", "head", "wipefs")


def is_count(text: str) -> bool:
    """As the kernel writes one. `isdecimal` takes other scripts' digits, and any length."""
    return len(text) <= 20 and text.isascii() and text.isdecimal()


@dataclass(frozen=True)
class Observations:
    """What the script said of one subject. A key that it didn't get to is absent."""

    values: dict[str, list[str]] = field(default_factory=dict)
    # Of a target on a loop device: what was said of other devices and files, by node.
    others: dict[str, Observations] = field(default_factory=dict)

    def every(self, key: str) -> list[str]:
        return [value for value in self.values.get(key, []) if value]

    def text(self, key: str) -> str | None:
        return next(iter(self.values.get(key, [])), None)

    def number(self, key: str) -> int | None:
        text = self.text(key) or ""
        return int(text) if is_count(text) else None

    def about(self, key: str, node: str) -> list[str]:
        """The rest of each value that starts with `node`."""
        split = (value.partition(" ") for value in self.every(key))
        return [rest for first, _, rest in split if first == node]


@dataclass(frozen=True)
class WorkerObservations:
    offered: Sequence[Target]
    machine: Observations
    # By path.
    targets: Mapping[str, Observations]


def is_plain(path: str) -> bool:
    """Whether the path may be shown to a shell."""
    return path.startswith("/") and re.fullmatch(PATH_PATTERN, path) is not None


def observe(worker: Worker, targets: Sequence[Target], *, thorough: bool) -> WorkerObservations:
    """Look at `targets`, and at who uses the writable ones. Raises IofleetError.

    Only a thorough inspection tries O_DIRECT, measures the space for missing files, and looks at
    what the targets hold.
    """
    plain = {number: target for number, target in enumerate(targets) if is_plain(target.path)}
    guarded = {number: target.path for number, target in plain.items() if target.writable}
    depth = "thorough" if thorough else "quick"
    lines = [_source("inspect.sh"), " ".join(["machine", *INSPECTION_TOOLS, *GUARD_TOOLS])]
    lines += [_source("layers.sh"), "layers"]
    if thorough:
        lines += [_source("contents.sh"), _source("medium.sh"), "processors"]
    for number, target in plain.items():
        intent = "make" if target.writable and target.size_bytes else "leave"
        lines.append(f"inspect {number} {target.path} {depth} {intent}")
        if thorough:
            lines += [f"contents {target.size_bytes or 0:d}", "medium"]
    if guarded:
        lines += [_source("usage.sh"), " ".join(["users", *guarded.values()])]
        lines += [f"guard {number} {path}" for number, path in guarded.items()]
        # All at once, since a blank drive takes a while.
        lines.append(_source("existing_data.sh"))
        lines += [
            f"sample_sectors {n} {path} {plain[n].size_bytes or 0:d} &"
            for n, path in guarded.items()
        ]
        lines.append("wait")
    heard = _parse(run_script(worker, "\n".join(lines)))
    return WorkerObservations(
        targets,
        heard.get("machine", Observations()),
        {each.path: heard.get(str(number), Observations()) for number, each in enumerate(targets)},
    )


def call_for_each(
    worker: Worker,
    script: str,
    function: str,
    arguments: Mapping[str, Sequence[object]],
    keep: ExitStack | None = None,
) -> list[Observations]:
    """Calls a function of that script for all the paths at once. Raises IofleetError."""
    if not arguments:
        return []
    calls = [
        shlex.join(map(str, (function, number, path, *more))) + " &"
        for number, (path, more) in enumerate(arguments.items())
    ]
    lines = [_source("inspect.sh"), _source(script), *calls, "wait"]
    heard = _parse(run_script(worker, "\n".join(lines), keep))
    return [heard.get(str(number), Observations()) for number in range(len(calls))]


def sample_devices(worker: Worker, offered_bytes: Mapping[str, int]) -> list[Observations]:
    """Only the sectors that an inspection samples, for each of these paths."""
    sizes = {path: [size] for path, size in offered_bytes.items()}
    return call_for_each(worker, "existing_data.sh", "sample_sectors", sizes)


@functools.cache
def _source(name: str) -> str:
    """The script, where @NAME@ becomes the text of that file as one word."""
    lines = (line.strip() for line in _file(name).splitlines())
    script = "\n".join(line for line in lines if line and not line.startswith("#"))
    return re.sub(r"@(\w+\.\w+)@", lambda found: shlex.quote(_file(found[1])), script)


def _file(name: str) -> str:
    return (resources.files("iofleet_agent.guard") / name).read_text(encoding="utf-8")


def _parse(output: bytes) -> dict[str, Observations]:
    heard: dict[str, Observations] = {}
    for record in output.decode(errors="replace").split("\0"):
        subject, _, rest = record.partition(" ")
        key, _, value = rest.partition(" ")
        # Serials come padded, and the names of processes and mount points may hold anything.
        tidy = " ".join("".join(c if c.isprintable() else " " for c in value).split())
        subject, _, other = subject.partition("/")
        seen = heard.setdefault(subject, Observations())
        if other:
            seen = seen.others.setdefault(other, Observations())
        seen.values.setdefault(key, []).append(tidy)
    return heard
