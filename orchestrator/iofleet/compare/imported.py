"""Whether an imported load is like another, live or imported, as far as its file shows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from iofleet.model import wording
from iofleet.model.step import Step
from iofleet_agent.contract.options import (
    DIRECTED_OPTIONS,
    FLUSH_OPTIONS,
    MIXED_PATTERNS,
    Value,
    by_direction,
    directed,
    directions,
    pattern_of,
)

UNSHOWN = "not shown"
_UNSET = "unset"
# With what fio does if they are not set. Another value of any of them is another load.
_SHAPING: dict[str, Value] = {
    **dict.fromkeys(("rw", "bs", "bssplit", "blockalign", "rate", "rate_iops"), _UNSET),
    **dict.fromkeys(("direct", "sync"), False),
    **dict.fromkeys((*FLUSH_OPTIONS, "thinktime", "dedupe_percentage"), 0),
    "total_iops": _UNSET,
    "buffer_compress_percentage": 0,
    "rwmixread": 50,
    "percentage_random": 100,
    "random_distribution": "random",
    "rw_sequencer": "sequential",
    "rate_process": "linear",
    "thinktime_blocks": 1,
}
# The steps' shapes stand for these.
_COUNTS = ("iodepth", "numjobs", "concurrency", "worker_count", "target_count")
# Two runs of one mix differ by less in their share of reads.
_MIX_SLACK = 0.04


@dataclass(frozen=True)
class LoadDifference:
    what: str
    base: str
    new: str
    # If so, they are different loads. Otherwise it is only listed.
    decisive: bool


def load_differences(base: Step, new: Step) -> list[LoadDifference]:
    """Of two steps without groups, at least one of which was imported."""
    return [each for each in _aspects(base, new) if each.base != each.new]


def _aspects(base: Step, new: Step) -> Iterator[LoadDifference]:
    def aspect(what: str, values: tuple[str, str], *, shaping: bool = True) -> LoadDifference:
        return LoadDifference(what, *values, shaping and UNSHOWN not in values)

    # A count of flushes doesn't tell fsync from fdatasync.
    counted = _flushes(base) and _flushes(new) and not (_is_whole(base) and _is_whole(new))
    for name in dict.fromkeys([*new.plan.params, *base.plan.params, "direct", "rate_iops"]):
        if name not in _COUNTS and not (counted and name in FLUSH_OPTIONS):
            values = _shown(base, name), _shown(new, name)
            yield aspect(name, values, shaping=name in _SHAPING)
    if counted:
        yield aspect("writes for each flush", (_interval(base), _interval(new)))
    if base.shape.in_flight and new.shape.in_flight:
        yield aspect("I/Os in flight", (str(base.shape.in_flight), str(new.shape.in_flight)))
    else:
        yield aspect("iodepth", (_shown(base, "iodepth"), _shown(new, "iodepth")))
    if base.summary and new.summary and base.status == new.status == "completed":
        yield aspect(
            "flushing", ("on" if _flushes(base) else "off", "on" if _flushes(new) else "off")
        )
    before, after = _read_share(base), _read_share(new)
    stated = UNSHOWN not in (_shown(base, "rwmixread"), _shown(new, "rwmixread"))
    if not stated and before is not None and after is not None and abs(before - after) > _MIX_SLACK:
        yield aspect("the share of reads", (f"{before:.0%}", f"{after:.0%}"))


def _is_whole(step: Step) -> bool:
    return step.plan.whole_load or not step.plan.files


def _shown(step: Step, name: str) -> str:
    params = step.plan.params
    if name in ("bs", "bssplit") and name not in params and params.keys() & {"bs", "bssplit"}:
        return _UNSET
    if name not in params:
        # Of the options that don't shape a load, an import keeps only a few.
        known = not step.plan.files or (step.plan.whole_load and name in _SHAPING)
        return wording.option(name, _SHAPING.get(name, _UNSET)) if known else UNSHOWN
    value = params[name]
    if name in DIRECTED_OPTIONS and isinstance(value, str) and "," in value and "rw" in params:
        given = by_direction(value)
        used = {way: given.get(way, "") for way in directions({"rw": params["rw"]})}
        value = directed(used) if len(set(used.values())) > 1 else next(iter(used.values()))
        value = int(value) if value.isdecimal() else value
    return wording.option(name, value)


def _flushes(step: Step) -> bool:
    measured = step.summary and step.summary.measurement.flush
    return _interval(step) != UNSHOWN or bool(measured and not _is_whole(step))


def _interval(step: Step) -> str:
    return str(next(filter(None, map(step.plan.params.get, FLUSH_OPTIONS)), UNSHOWN))


def _read_share(step: Step) -> float | None:
    if not step.summary or pattern_of(step.plan.params.get("rw")) not in MIXED_PATTERNS:
        return None
    own = step.summary.measurement
    if not (own.total and own.total.iops and (own.read or own.write)):
        return None
    return own.read.iops / own.total.iops if own.read else 0.0
