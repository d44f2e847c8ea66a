"""The steps around a test with `verify: true`: checksums go in before it, and are read after."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from iofleet.model.plan import History, StepPlan
from iofleet.model.spec import plain
from iofleet.planning.preparation import FILL
from iofleet_agent.contract.options import writes

_READ_BACK = "read back "


def measured_key(read_back: StepPlan) -> str:
    """The key of the step that a read-back is for."""
    return read_back.key.removeprefix(_READ_BACK)


def with_verification(plans: Iterable[StepPlan], history: History) -> Iterator[StepPlan]:
    # Anything may have written to the targets before a campaign was resumed.
    recent = [each.plan for each in history.values() if not each.before_resuming]
    stamped = False
    for plan in recent:
        stamped = _leaves_checksums(plan, stamped)
    yield from _read_back(recent[-1]) if recent else ()
    for plan in plans:
        if plan.checksums and not stamped:
            yield replace(FILL, key=f"stamp {plan.key}", test="write checksums", checksums=True)
        stamped = _leaves_checksums(plan, stamped or plan.checksums)
        yield plan
        yield from _read_back(plan)


def _leaves_checksums(plan: StepPlan, before: bool) -> bool:
    if plan.action == "fill":
        return plan.checksums
    writing = any(writes({"rw": rw}) for name, rw in plan.params.items() if plain(name) == "rw")
    return before and (plan.checksums or not writing)


def _read_back(plan: StepPlan) -> Iterator[StepPlan]:
    if plan.checksums and plan.kind == "measure":
        key = _READ_BACK + plan.key
        yield StepPlan(key, "prepare", "read back", plan.repeat, {"rw": "read"}, action="verify")
