"""One visit to a worker: the script that is sent, and the observations that come back."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Literal

from iofleet_agent.config import PATH_PATTERN, Target, Worker
from iofleet_agent.guard.shell import run_script

INSPECTION_TOOLS = ("stat", "readlink", "dirname", "cat", "dd", "tr", "wc", "cut", "tail", "mktemp")
GUARD_TOOLS = ("basename", "base64", "head", "wipefs")
_CHANGES = {
    "make_sparse": "made",
    "record_filled": "marked as filled",
    "forget_fill": "marked as unfilled",
    "begin_write": "marked as being written",
    "end_write": "marked as written",
}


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
        return int(text) if text.isdecimal() else None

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


@dataclass(frozen=True)
class Change:
    action: Literal["make_sparse", "record_filled", "forget_fill", "begin_write", "end_write"]
    path: str
    size_bytes: int


@dataclass(frozen=True)
class Discard:
    """The bytes from `start` up to `end`, if the path still leads to what the guard saw."""

    path: str
    instance: str
    start: int
    end: int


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
        lines += [_source("contents.sh"), "processors"]
    for number, target in plain.items():
        intent = "make" if target.writable and target.size_bytes else "leave"
        lines.append(f"inspect {number} {target.path} {depth} {intent}")
        if thorough:
            lines.append(f"contents {target.size_bytes or 0:d}")
    if guarded:
        lines += [_source("usage.sh"), " ".join(["users", *guarded.values()])]
        lines += [f"guard {number} {path}" for number, path in guarded.items()]
        lines += _sampling(
            {number: (plain[number].path, plain[number].size_bytes or 0) for number in guarded}
        )
    heard = _parse(run_script(worker, "\n".join(lines)))
    return WorkerObservations(
        targets,
        heard.get("machine", Observations()),
        {each.path: heard.get(str(number), Observations()) for number, each in enumerate(targets)},
    )


def sample_devices(worker: Worker, offered_bytes: Mapping[str, int]) -> list[Observations]:
    """Only the sectors that an inspection samples, for each of these paths. Raises IofleetError."""
    if not offered_bytes:
        return []
    lines = [_source("inspect.sh"), *_sampling(dict(enumerate(offered_bytes.items())))]
    heard = _parse(run_script(worker, "\n".join(lines)))
    return [heard.get(str(number), Observations()) for number in range(len(offered_bytes))]


def _sampling(targets: Mapping[int, tuple[str, int]]) -> list[str]:
    """All at once, since a blank drive takes a while."""
    calls = [
        f"sample_sectors {number} {shlex.quote(path)} {size:d} &"
        for number, (path, size) in targets.items()
    ]
    return [_source("existing_data.sh"), *calls, "wait"]


def change_scratch_files(worker: Worker, changes: Sequence[Change]) -> list[str]:
    """Returns a complaint for each change that was not made. Raises IofleetError."""
    if not changes:
        return []
    lines = [_source("inspect.sh"), _source("scratch.sh")] + [
        f"change {number} {change.path} {change.action} {change.size_bytes:d}"
        for number, change in enumerate(changes)
        if is_plain(change.path)
    ]
    heard = _parse(run_script(worker, "\n".join(lines)))
    complaints = []
    for number, change in enumerate(changes):
        seen = heard.get(str(number), Observations())
        if seen.text("changed") != "yes":
            what = _CHANGES[change.action]
            why = seen.text("unchanged") or "no reason was given"
            complaints.append(f"{change.path} could not be {what}: {why}; look at it and try again")
    return complaints


def discard_some(
    worker: Worker, ranges: Sequence[Discard], piece_bytes: int, round_s: int
) -> tuple[list[int], list[str]]:
    """Works on all at once. Returns where each got to, and complaints. Raises IofleetError."""
    calls = [
        f"discard {number} {shlex.quote(each.path)} {shlex.quote(each.instance)} "
        f"{each.start:d} {each.end:d} {piece_bytes:d} {round_s:d} &"
        for number, each in enumerate(ranges)
    ]
    script = "\n".join([_source("inspect.sh"), _source("purge.sh"), *calls, "wait"])
    heard = _parse(run_script(worker, script))
    reached, complaints = [], []
    for number, each in enumerate(ranges):
        seen = heard.get(str(number), Observations())
        reached.append(seen.number("reached") or each.start)
        if seen.text("complaint") or reached[-1] <= each.start:
            why = seen.text("complaint") or "no reason was given"
            complaints.append(
                f"{each.path} could not be discarded ({why}); check it, or do without the purge"
            )
    return reached, complaints


@functools.cache
def _source(name: str) -> str:
    text = (resources.files("iofleet_agent.guard") / name).read_text(encoding="utf-8")
    lines = (line.strip() for line in text.splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("#"))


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
