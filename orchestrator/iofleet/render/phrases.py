"""Steps and curves in words, for terminals, pages and files alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from statistics import fmean
from typing import Any

from iofleet.model.campaign import Imported
from iofleet.model.figures import Figures
from iofleet.model.plan import Shape
from iofleet.model.result import Curve, Point, StepDocument
from iofleet.model.spec import ACTION_SWEEPS, plain
from iofleet.model.summary import Derived, Impact, Phase, Settling
from iofleet.model.wording import (
    NOTHING,
    bandwidth,
    count,
    duration,
    iops,
    latency,
    load,
    metric,
    option,
    percent,
    settings,
    some,
)
from iofleet.render import faults
from iofleet_agent.contract.options import FLUSH_OPTIONS, Value

DUE_NOTE = (
    "fio's own latency starts when an I/O is sent. Latency “from when due” starts when the set "
    "rate called for it, so it includes the wait behind a stall or a backlog. Expectations and "
    "limits go by that one."
)
# A load that got less than this share of its rate missed it.
RATE_MET_PCT = 98
_KINDS = {"read": "reads", "write": "writes", "trim": "trims"} | dict.fromkeys(
    ("rw", "readwrite"), "reads and writes"
)
_DERIVED: dict[str, tuple[str, Callable[[float], str]]] = {
    "backend_iops": ("Back-end IOPS", iops),
    "backend_bytes_per_s": ("Back-end bandwidth", bandwidth),
    "drive_iops": ("IOPS of the hosts' block devices", iops),
    "drive_bytes_per_s": ("Bandwidth of the hosts' block devices", bandwidth),
    "write_amplification": ("Write amplification", lambda times: f"{times:,.1f}×"),
    "iops_per_worker": ("IOPS per worker", iops),
    "iops_per_drive": ("IOPS per drive", iops),
    "iops_per_core": ("IOPS per core", iops),
    "cpu_us_per_io": ("CPU per I/O, whole hosts", latency),
    "fio_cpu_us_per_io": ("CPU per I/O, fio alone", latency),
    "storage_cpu_pct": ("Storage software's share of CPU", percent),
    "storage_memory_pct": ("Storage software's share of memory", percent),
    "price_per_iops": ("Price per IOPS", lambda price: f"{price:.3g}"),
}


def step_label(step: StepDocument) -> str:
    """The same from run to run, so that a pipeline can follow it."""
    repeat = f", repeat {step.repeat}" if step.repeat > 1 else ""
    probe = ", probe" if step.kind == "probe" else ""
    return f"{step.test} ({load(step.params, step.swept)}{probe}{repeat})"


def plain_load(params: Mapping[str, Value]) -> str:
    """For a reader who doesn't know fio, such as "4k random reads"."""
    pattern = str(params.get("rw"))
    kind = _KINDS.get(pattern.removeprefix("rand"))
    directed = any("," in str(params.get(name)) for name in ("bs", "rate", "rate_iops"))
    if kind is None or directed or any("." in name for name in params):
        return f"the load {load(params)}" if load(params) else "its load"
    size = f"{option('bs', params['bs'])} " if "bs" in params else ""
    order = "random" if pattern.startswith("rand") else "sequential"
    mix = f" ({params['rwmixread']}% reads)" if "rwmixread" in params else ""
    depth = f" at queue depth {params['iodepth']}" if "iodepth" in params else ""
    notable = (name for name in (*FLUSH_OPTIONS, *ACTION_SWEEPS) if params.get(name))
    named = ", ".join(settings({name: params[name] for name in notable}))
    return f"{size}{order} {kind}{mix}{depth}" + (f" ({named})" if named else "")


def missed_rate(steps: Sequence[StepDocument]) -> str | None:
    """Of a step, or of a point's repeats. The check `rate` knows what chance can explain."""
    rates = [step.rate for step in steps if step.rate]
    doubted = any(check.name == "rate" and check.notable for step in steps for check in step.checks)
    if not (rates and doubted):
        return None
    asked, share = rates[0].asked_iops, fmean(rate.delivered_pct for rate in rates)
    return f"asked {iops(asked)}, got {iops(asked * share / 100)}" if share < RATE_MET_PCT else None


def time_range(range_s: Sequence[float]) -> str:
    """One figure if the two ends are close."""
    shortest_s, longest_s = range_s
    if longest_s - shortest_s <= max(5, shortest_s / 10):
        return f"about {duration(round((shortest_s + longest_s) / 2))}"
    return f"{duration(round(shortest_s))} to {duration(round(longest_s))}"


def shape(used: Shape) -> str:
    """An imported step may lack all but its workers."""
    counts = {"worker": used.workers, "target": used.targets, "job": used.jobs}
    in_flight = [f"up to {count(used.in_flight, 'I/O')} in flight"] if used.in_flight else []
    return ", ".join([count(n, noun) for noun, n in counts.items() if n] + in_flight)


def derived(figures: Derived | None) -> list[tuple[str, str]]:
    """The name and value of each derived figure that is known."""
    known = {key: value for key, value in vars(figures or Derived()).items() if value is not None}
    # Where the block devices are the physical drives, their counters are the back end's figures.
    for unit in ("iops", "bytes_per_s"):
        if known.get(f"drive_{unit}") == known.get(f"backend_{unit}"):
            known.pop(f"drive_{unit}", None)
    return [(name, form(known[key])) for key, (name, form) in _DERIVED.items() if key in known]


def apart(result: StepDocument | Point | Phase) -> dict[str, Figures | None]:
    """Its flushes and trims, which its `main` figures leave out unless they are those trims."""
    trims = result.trim if result.read or result.write else None
    return {name: own for name, own in (("flushes", result.flush), ("trims", trims)) if own}


def directions(result: StepDocument | Point) -> dict[str, Figures | None]:
    both = {"reads": result.read, "writes": result.write} if result.read and result.write else {}
    return {**both, **apart(result)}


def parts(result: StepDocument | Point) -> dict[str, Figures | None]:
    """The figures within a step or point: its groups', or else those of its directions."""
    if not result.groups:
        return directions(result)
    # No group's name has a space.
    summed = {f"all {name}": figures for name, figures in apart(result).items()}
    if isinstance(result, Point):
        return result.groups | summed
    return {name: own.main for name, own in result.groups.items()} | summed


def phase_rows(step: StepDocument) -> Iterator[tuple[list[str], Figures | None]]:
    """Of a mixed load: the group, its workers, the time and who else ran; and its figures."""
    for name, group in (step.groups or {}).items():
        for phase in group.phases:
            others = ", ".join(other for other in phase.running if other != name)
            time = f"{phase.from_s:.0f}–{phase.to_s:.0f} s"
            running = f"with {others}" if others else "alone"
            yield [name, str(len(group.workers)), time, running], phase.main
            for kind, figures in apart(phase).items():
                yield [f"{name} {kind}", "", "", ""], figures


def origin(imported: Imported) -> str:
    files = imported.files
    what = count(len(files), "file") if files[1:] else files[0]
    return f"imported from {what} ({', '.join(imported.formats)})"


def curve_title(curve: Curve) -> str:
    return " · ".join([curve.test, *settings(curve.fixed)])


def point_load(curve: Curve, point: Point) -> str:
    x = option(plain(curve.axis), point.x)
    return f"{x} at {point.total_iops:,}/s" if point.total_iops else x


def unanswered(curve: Curve, runs: Sequence[StepDocument]) -> str | None:
    """Of a search that has not ended. `runs` are its steps."""
    if curve.latency_limit is None or curve.answer:
        return None
    limit = " and ".join(f"{name} ≤ {latency(us)}" for name, us in curve.latency_limit.items())
    probes = sum(step.kind == "probe" for step in runs)
    return (
        f"No answer yet: the search for the most IOPS within {limit} got as far as "
        f"{count(probes, 'probe')} and {count(len(runs) - probes, 'full run')}. None of these "
        "points is its result."
    )


def curve_extras(curve: Curve) -> dict[str, list[str]]:
    """The columns that only some curves have, with a cell for each point."""
    points, by_target = curve.points, curve.axis == "target_count"
    extras = {
        "± IOPS": [iops(point.iops_margin) for point in points],
        "Linear": [percent(point.linear_pct) for point in points],
        "Per core": [iops(point.iops_per_core) for point in points],
        "Per target": [
            iops(p.iops_per_target if by_target or p.iops_per_target != p.iops else None)
            for p in points
        ],
    }
    return {name: cells for name, cells in extras.items() if set(cells) != {NOTHING}}


def marks(curve: Curve, point: Point) -> list[str]:
    names = ["answer"] if point == curve.best else []
    if point.total_iops is None:
        names += [name for name in ("knee", "peak", "collapse") if getattr(curve, name) == point.x]
    return names + (["over the limit"] if point.within_limit is False else [])


def settling(found: Settling, warmup_s: float | None) -> str:
    rounds = ""
    if found.range_pct is not None:
        rounds = (
            f": the last five rounds had a range of {found.range_pct:.1f}% and a drift of "
            f"{found.drift_pct:+.1f}%"
        )
    if found.steady:
        return f"steady after {duration(warmup_s or 0)}{rounds}"
    return f"the warm-up hit its bound of {duration(warmup_s or 0)} and was not steady{rounds}"


def event(impact: Impact) -> str:
    if impact.is_fault:
        return faults.sentence(impact)
    return f'"{impact.text}" at {impact.offset_s:z.0f} s: {effect(impact)}'


def effect(impact: Impact) -> str:
    """Of an event that was posted."""
    if impact.dip_pct is None:
        return "too near a start, an end or another event to measure"
    pause = metric("longest_pause", impact.longest_pause_s or 0)
    recovery_s = impact.recovery_s
    recovery = "not recovered" if recovery_s is None else f"recovered after {recovery_s:.0f} s"
    return (
        f"IOPS dipped by {impact.dip_pct:.0f}%, from {iops(impact.baseline_iops)} "
        f"to {iops(impact.lowest_iops)}; longest pause: {pause}"
        + (f"; {recovery}" if recovery_s != 0 else "")
    )


def silence(step: Mapping[str, Any]) -> str:
    """Of the `step` of a progress document. Empty if no worker is silent."""
    silent = step.get("silent")
    if not silent:
        return ""
    each = [f"{one['worker']} ({duration(round(one['silent_s']))})" for one in silent]
    share = f"{len(silent):,} of {count(step['workers'], 'worker')}"
    since = datetime.fromisoformat(silent[0]["since_at"])
    words = f"No data since {since:%H:%M:%S} UTC from {share}: {some(each, 4)}."
    if hosts := list(dict.fromkeys(one["host"] for one in silent if one["agent_silent"])):
        words += f" No agent is heard on {some(hosts, 4)}."
    return words


def coverage(live: Mapping[str, Any] | None, step: Mapping[str, Any]) -> str:
    """Empty unless the live figures lack a worker."""
    if live is None or live["workers"] >= step["workers"]:
        return ""
    return f"from {live['workers']} of {step['workers']} workers"
