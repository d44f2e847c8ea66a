"""Trims undo a fill. What they left would be read from nowhere, and trimmed in no time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from iofleet.errors import RefusedError
from iofleet.model.members import Member
from iofleet.model.plan import History, StepPlan
from iofleet.model.spec import plain
from iofleet.planning.jobs import claims
from iofleet.planning.preparation import FILL
from iofleet_agent.contract.options import TRIM_PATTERNS, pattern_of


def with_refills(
    plans: Iterable[StepPlan], members: Sequence[Member], history: History
) -> Iterator[StepPlan]:
    """A fill goes between a step that trims and the next load. None follows the last."""
    # A campaign that resumes looks at its targets again, and fills what needs it.
    last = next((e.plan for e in reversed(list(history.values())) if not e.before_resuming), None)
    for plan in plans:
        # Writing the checksums fills the targets too.
        needs_data = plan.action == "load" and not plan.checksums
        if last and needs_data and (trimmed := _trimmed(last, members)):
            key = f"fill after {last.key}"
            yield replace(FILL, key=key, test="fill after trims", trimmed=trimmed)
        yield plan
        last = plan


def _only_trims(rw: object) -> bool:
    """`trimwrite` fills each block again by itself."""
    return pattern_of(rw) in TRIM_PATTERNS


def _trimmed(plan: StepPlan, members: Sequence[Member]) -> dict[str, list[str]]:
    patterns = (value for name, value in plan.params.items() if plain(name) == "rw")
    if plan.action != "load" or not any(map(_only_trims, patterns)):
        return {}
    paths: dict[str, set[str]] = {}
    # A step that the fleet can't run is refused, or left out, elsewhere.
    with contextlib.suppress(RefusedError):
        for _, load, workers in claims(plan, members):
            for worker in workers if _only_trims(load["rw"]) else ():
                paths.setdefault(worker.name, set()).update(t.path for t in worker.facts.targets)
    return {name: sorted(own) for name, own in paths.items()}
