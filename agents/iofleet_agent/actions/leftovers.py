"""What earlier agents left: faults to undo, and results that may never have been sent."""

from __future__ import annotations

import contextlib
import logging
import shutil
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from iofleet_agent.actions import records
from iofleet_agent.actions.run import Run
from iofleet_agent.contract.actions import ActionResult
from iofleet_agent.state_folder import is_held

# A settled record is kept for so long after its order could last have begun.
KEEP_S = 24 * 3600.0

log = logging.getLogger(__name__)

# By the order's folder.
Results = Mapping[Path, ActionResult]


def undo_abandoned(data_dir: Path) -> Results:
    """For every host that has no agent now.

    It needs no workers file: the fault may be the very reason why that can't be loaded.
    """
    # Listed first, so that none can be of an agent that has started since.
    folders = _list(data_dir, f"agents/*/{records.FOLDER}/*")
    return _undo([each for each in folders if not is_held(each.parents[1])])


def gather(parent: Path, known: Results) -> Results:
    """The results of all of a host's records, once those that are not `known` are undone too."""
    folders = _list(parent, "*")
    results = _undo([each for each in folders if each not in known])
    return {**results, **{each: known[each] for each in folders if each in known}}


def remove_old(folders: Iterable[Path]) -> None:
    for folder in folders:
        with contextlib.suppress(OSError, ValueError):
            if time.time() - (folder / records.FILE).stat().st_mtime > KEEP_S:
                record = records.load(folder)
                if record.result.settled and record.clock.now() > record.start_by_at + KEEP_S:
                    shutil.rmtree(folder)


def _list(parent: Path, pattern: str) -> list[Path]:
    try:
        return [file.parent for file in parent.glob(f"{pattern}/{records.FILE}")]
    except OSError:
        return []


def _undo(folders: list[Path]) -> Results:
    found = {}
    for folder in folders:
        try:
            found[folder] = records.load(folder)
        except (OSError, ValueError) as problem:
            log.error("can't read %s, whose action may need undoing by hand: %s", folder, problem)
    results = {}
    # The latest first, since it may rest on those before it.
    for folder, record in sorted(found.items(), key=lambda item: -_began_at(item[1])):
        run = Run(folder, record.name, record.result, lambda _: None)
        if not record.result.settled:
            run.replay(record)
        results[folder] = run.result
    return results


def _began_at(record: records.Record) -> float:
    return record.result.do.start_at if record.result.do else float("inf")
