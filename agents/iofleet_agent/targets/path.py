"""Block devices and files. Only an inspection on the worker tells which of them a path is."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from iofleet_agent.config import PATH_PATTERN, Target, Worker
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.messages import WorkerFacts
from iofleet_agent.drivers.base import Extent
from iofleet_agent.guard import fio_probe
from iofleet_agent.guard.consents import RefusalError, refuse
from iofleet_agent.guard.existing_data import unexplained
from iofleet_agent.guard.inspection import TargetState, examine, inspect_worker
from iofleet_agent.guard.ledger import Ledger
from iofleet_agent.guard.observations import call_for_each
from iofleet_agent.guard.target_facts import SMALLEST_SECTOR
from iofleet_agent.targets.kind import TargetKind, destroys, flag, parse_serial, parse_target_size
from iofleet_agent.targets.rbd.beneath import ImagesBeneath

_PATH_CHARACTERS = "letters, digits and _ . / : + @ = -"
# By action: the function of scratch.sh that comes first, and what it does to a file.
_FIRST_CHANGES = {
    "fill": ("make_sparse", "made"),
    "purge": ("forget_fill", "marked as unfilled"),
    "load": ("begin_write", "marked as being written"),
}


class PathKind(TargetKind):
    """A scratch file's record is its marker. Any other target's is in the ledger."""

    def __init__(self, ledger: Ledger, data_dir: Path) -> None:
        super().__init__(ledger, data_dir)
        self._images = ImagesBeneath()

    @staticmethod
    def read(node: Node, worker: Worker, folder: Path) -> Target:
        entries = {"path": node}
        if isinstance(node.value, dict):
            keys = ("path", "writable", "size", "destroy_existing_data", "serial", "shared", "scan")
            entries = node.mapping(keys, required=("path",))
        return Target(
            entries["path"].parse(lambda text: parse_path(text, None if worker.server else folder)),
            flag(entries, "writable"),
            size_bytes=entries["size"].parse(parse_target_size) if "size" in entries else None,
            destroy_existing_data=destroys(entries),
            serial=entries["serial"].parse(parse_serial) if "serial" in entries else None,
            shared=flag(entries, "shared"),
            scan="scan" not in entries or flag(entries, "scan"),
        )

    @staticmethod
    def identify(worker: Worker, target: Target) -> tuple[Hashable, str]:
        if (server := worker.server) is None:
            return os.path.realpath(target.path), f"the target {target.path}"
        host = "127.0.0.1" if server.host == "localhost" else server.host
        key = host, server.port, os.path.normpath(target.path)
        return key, f"the target {target.path} on {server}"

    def inspect(self, worker: Worker, targets: Sequence[Target]) -> WorkerFacts:
        return self._images.inspected(worker, inspect_worker(worker, targets, self.ledger))

    def guard(
        self, worker: Worker, targets: Sequence[Target], *, thorough: bool
    ) -> list[TargetState]:
        states = examine(worker, targets, self.ledger, thorough=thorough)
        return [replace(each, facts=self._images.placed(worker, each.facts)) for each in states]

    def extents(self, worker: Worker, states: Sequence[TargetState]) -> list[Extent]:
        engines = fio_probe.engines(worker)
        # A direct fill uses libaio, which some distributions package apart from fio.
        aio = not engines or "libaio" in engines
        return [
            Extent(
                f.path, f.size_bytes or 0, f.sector_bytes or SMALLEST_SECTOR, aio and bool(f.direct)
            )
            for f in (each.facts for each in states)
        ]

    def begin_write(self, worker: Worker, states: Sequence[TargetState], action: str) -> None:
        super().begin_write(worker, [each for each in states if not each.is_scratch], action)
        _change_scratch_files(worker, states, *_FIRST_CHANGES[action])
        # What this write leaves of a device's data needs no new consent.
        for each in states:
            if each.facts.kind == "block":
                path = each.facts.path
                self.ledger.update(worker.name, path, expendable=each.unexplained, written="")

    def record_fill(
        self, worker: Worker, states: Sequence[TargetState], filled_bytes: Mapping[str, int]
    ) -> None:
        super().record_fill(worker, [each for each in states if not each.is_scratch], filled_bytes)
        _change_scratch_files(worker, states, "record_filled", "marked as filled")

    def end_write(self, worker: Worker, states: Sequence[TargetState]) -> None:
        """Notes what the write left. If this fails, the targets are judged by their data alone."""
        # Another worker may still be writing to a shared file.
        unshared = [each for each in states if not each.facts.shared]
        with contextlib.suppress(RefusalError):
            _change_scratch_files(worker, unshared, "end_write", "marked as written")
        devices = [each for each in states if each.facts.kind == "block"]
        sizes = {each.facts.path: [each.facts.size_bytes or 0] for each in devices}
        answers = call_for_each(worker, "existing_data.sh", "after_write", sizes)
        for each, seen in zip(devices, answers):
            if seen.text("sectors_sampled") == each.instance:
                left = tuple(unexplained(seen, each.facts.size_bytes or 0))
                written = seen.text("written") or ""
                self.ledger.update(worker.name, each.facts.path, expendable=left, written=written)


def _change_scratch_files(
    worker: Worker, states: Sequence[TargetState], change: str, done: str
) -> None:
    files = {e.facts.path: (change, e.facts.size_bytes or 0) for e in states if e.is_scratch}
    refuse(
        f"{path} could not be {done}: {seen.text('unchanged') or 'no reason was given'}; look at "
        "it and try again"
        for path, seen in zip(files, call_for_each(worker, "scratch.sh", "change", files))
        if seen.text("changed") != "yes"
    )


def parse_path(text: str, folder: Path | None) -> str:
    """`folder` is where a relative path starts, or None on a server, where that is unknown."""
    if not re.fullmatch(PATH_PATTERN, text):
        raise ValueError(f"is not a path that fio reads safely; use only {_PATH_CHARACTERS}")
    if text.rpartition("/")[2] in ("", ".", ".."):
        raise ValueError("is a folder; name a file in it, or a block device")
    if text.startswith("/"):
        # ".." stays: after a symbolic link, removing it would name another file.
        return str(PurePosixPath("/" + text.lstrip("/")))
    if folder is None:
        raise ValueError("is relative, but lies on a fio server; write it from /")
    path = str(folder / text)
    if not re.fullmatch(PATH_PATTERN, path):
        raise ValueError(f'lies in "{folder}"; use a folder named with only {_PATH_CHARACTERS}')
    return path
