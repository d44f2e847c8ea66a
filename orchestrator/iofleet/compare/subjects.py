"""What is compared: each load of a campaign with its repeats, and its like in another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from iofleet.analysis.expectations import measured
from iofleet.compare.imported import LoadDifference, load_differences
from iofleet.model import wording
from iofleet.model.campaign import Campaign
from iofleet.model.figures import Figures, Measurement, due_differs
from iofleet.model.grouping import grouped
from iofleet.model.spec import FAULT_METRICS, Bound, Direction, Fault
from iofleet.model.step import Step
from iofleet.model.summary import Scope, Summary, Verdict, narrowest_scope, worst_verdict
from iofleet.planning.curves import curves_of
from iofleet.planning.steps import points
from iofleet_agent.contract.options import Value

_APART: tuple[Direction, ...] = ("trim", "flush")
# No result file shows these.
_OF_TARGETS = ("the target count", "the target size")


@dataclass(frozen=True)
class Subject:
    test: str
    label: str
    # Of a search, its limits stand in the place of the depth that it found.
    params: dict[str, Value]
    searched: bool
    steps: list[Step]
    # What has to be the same for two loads to be alike, in words.
    setting: dict[str, str]

    @property
    def groups(self) -> list[str | None]:
        return [group.name for step in self.steps[:1] for group in step.plan.groups] or [None]

    @property
    def has_faults(self) -> bool:
        return any(step.plan.faults for step in self.steps)

    @property
    def fault(self) -> str | None:
        if not self.steps:
            return "no load met the limit"
        for step in self.steps:
            if step.status != "completed":
                return f"step {step.number} is {step.status}"
            if step.summary is None or step.summary.verdict == "invalid":
                return f"step {step.number} is invalid"
        return None

    @property
    def verdict(self) -> Verdict | None:
        """The worst of its runs'. None if none was judged."""
        if self.fault and self.steps:
            return "invalid"
        return worst_verdict(step.summary.verdict for step in self.steps if step.summary)

    @property
    def scope(self) -> Scope | None:
        return narrowest_scope(step.summary.scope for step in self.steps if step.summary)

    @property
    def imported(self) -> bool:
        return any(step.plan.files for step in self.steps)

    @property
    def vague(self) -> bool:
        """Of an import whose file doesn't show the load: it may be any of many."""
        depth = "iodepth" in self.params or all(step.shape.in_flight for step in self.steps)
        shown = depth and "rw" in self.params and self.params.keys() & {"bs", "bssplit"}
        return self.imported and not shown

    @property
    def percentiles_of(self) -> set[str]:
        totals = (step.summary and step.summary.measurement.main for step in self.steps)
        return {total.percentiles_of for total in totals if total}

    def directions(self, group: str | None) -> list[Direction]:
        """Those that have figures of their own in every run. The first stands for the load."""
        runs = [_measurement(step.summary, group) for step in self.steps if step.summary]
        apart = [way for way in _APART if runs and all(getattr(run, way) for run in runs)]
        return (
            apart
            if runs and all(run.trim and run.main is run.trim for run in runs)
            else ["total", *apart]
        )

    def from_due(self, metric: str, group: str | None, direction: Direction | None = None) -> bool:
        way = direction or self.directions(group)[0]
        return any(s.summary and is_from_due(s.summary, metric, group, way) for s in self.steps)

    def waited(self, metric: str, group: str | None) -> bool:
        """Whether that latency is another one from when each I/O was due than fio's own."""
        totals = (_measurement(step.summary, group).main for step in self.steps if step.summary)
        name = metric if metric in ("mean", "p50", "p95", "p99") else None
        return any(due_differs(total, name) for total in totals)

    def values(
        self, metric: str, group: str | None, direction: Direction | None = None
    ) -> list[float]:
        """One for each run, or none if any run lacks it."""
        bound = Bound("", direction or self.directions(group)[0], metric, ">=", 0, group)
        found = [step.summary and measured(step.summary, bound) for step in self.steps]
        return cast(list[float], found) if all(found) else []


def _measurement(summary: Summary, group: str | None) -> Measurement:
    return (summary.groups or {}).get(group or "", summary.measurement)


def is_from_due(summary: Summary, metric: str, group: str | None, direction: Direction) -> bool:
    """Whether `measured` gives a latency from when each I/O was due."""
    figures: Figures | None = getattr(_measurement(summary, group), direction)
    is_latency = metric not in ("iops", "bytes_per_s", "longest_pause", *FAULT_METRICS)
    return bool(is_latency and figures and figures.due_latency_us)


def subjects_of(campaign: Campaign, steps: Sequence[Step]) -> list[Subject]:
    # A later attempt stands in for an earlier one.
    latest = {step.plan.key: step for step in steps if step.plan.kind == "measure"}
    fixed = (step for step in latest.values() if step.plan.level is None)
    runs = grouped(fixed, lambda step: (step.plan.test, frozenset(step.plan.params.items())))
    subjects = [
        Subject(
            test,
            f"{test} ({wording.load(own[0].plan.params, own[0].plan.swept)})",
            own[0].plan.params,
            False,
            own,
            _setting(campaign, own[0]),
        )
        for (test, _), own in runs.items()
    ]
    return subjects + _searches(campaign, steps)


def _searches(campaign: Campaign, steps: Sequence[Step]) -> list[Subject]:
    tests = {test.name: test for test in campaign.spec.tests if test.search}
    subjects = []
    for curve in curves_of(campaign, steps) if tests else []:
        if curve.latency_limit is None:
            continue
        tried = [step for step in steps if step.id in (curve.best or curve.points[0]).step_ids]
        base = next(p for p in points(tests[curve.test]) if p.point == tried[0].plan.point)
        limits = {f"latency_limit.{name}": f"{us:g}us" for name, us in curve.latency_limit.items()}
        within = ", ".join(f"{n} ≤ {wording.latency(us)}" for n, us in curve.latency_limit.items())
        subjects.append(
            Subject(
                curve.test,
                f"{' '.join([curve.test, *wording.settings(curve.fixed)])} (within {within})",
                {name: value for name, value in base.params.items() if name != curve.axis} | limits,
                True,
                [step for step in tried if curve.best and step.plan.kind == "measure"],
                _setting(campaign, tried[0]),
            )
        )
    return subjects


def _setting(campaign: Campaign, step: Step) -> dict[str, str]:
    sizes = sorted(t.size_bytes or 0 for member in campaign.members for t in member.facts.targets)
    named = [f"{sizes.count(s)} × {wording.option('size', s)}" for s in dict.fromkeys(sizes)]
    groups = step.summary.groups if step.summary else None
    return {
        "the worker count": str(step.shape.workers),
        "the target count": str(step.shape.targets),
        "the target size": ", ".join(named) or "unknown",
        "verify": "on" if step.plan.checksums else "off",
        "the list of faults": ", ".join(map(_scheduled, step.plan.faults)) or "empty",
        "the list of hooks before it": ", ".join(step.plan.before) or "empty",
        "the groups": ", ".join(
            f"{name} of {len(group.workers)} from {group.start_s:g} s"
            for name, group in (groups or {}).items()
        ),
    }


def _scheduled(fault: Fault) -> str:
    lasting = "" if fault.for_s is None else f" for {fault.for_s:g} s"
    return f"{fault.action} at {fault.at_s:g} s{lasting}"


def differences_from_import(base: Subject, new: Subject) -> list[LoadDifference] | None:
    """None unless one is an import, and both are plain loads that are shown well enough."""
    plain = all(s.steps and s.groups == [None] and not (s.searched or s.vague) for s in (base, new))
    if plain and (base.imported or new.imported):
        return load_differences(base.steps[0], new.steps[0])
    return None


def counterpart(subject: Subject, others: Sequence[Subject]) -> Subject | None:
    """The same load, or with an import the nearest like one. The test's name only breaks a tie."""
    distances = [(_distance(other, subject), other) for other in others]
    least = min((distance for distance, _ in distances if distance is not None), default=None)
    same = [other for distance, other in distances if least is not None and distance == least]
    named = [other for other in same if other.test == subject.test]
    return next(iter(named or (same if len(same) == 1 else [])), None)


def _distance(base: Subject, new: Subject) -> tuple[bool, int] | None:
    """None if they are different loads."""
    found = differences_from_import(base, new)
    if found is None:
        return (False, 0) if base.params == new.params else None
    if any(each.decisive for each in found):
        return None
    return unlikeness(base, new) is not None, len(found)


def unlikeness(base: Subject, new: Subject) -> str | None:
    if base.vague or new.vague:
        return "the imported files don't show the whole load (pattern, block size and depth)"
    pairs = {what: (value, new.setting[what]) for what, value in base.setting.items()}
    if base.imported or new.imported:
        pairs = {what: pair for what, pair in pairs.items() if what not in _OF_TARGETS}
        # Some tools' jobs are their devices.
        before, after = (s.steps[0].shape.jobs if s.steps else None for s in (base, new))
        if before and after:
            pairs["the job count"] = (str(before), str(after))
    differing = [
        f"{what} was {old}, and is {now}" for what, (old, now) in pairs.items() if old != now
    ]
    return "; ".join(differing) or None
