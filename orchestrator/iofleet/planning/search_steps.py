"""The steps of a test with a latency limit. search_algorithm.py chooses each load."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from iofleet.analysis.expectations import measured
from iofleet.model.members import Member
from iofleet.model.plan import Finished, Level, StepPlan
from iofleet.model.spec import Search, Test
from iofleet.model.summary import Summary
from iofleet.planning import search_algorithm
from iofleet.planning.placement import MAX_DEPTH, MAX_JOBS, choose_workers, place
from iofleet.specs.loads import one_at_a_time
from iofleet_agent.contract.options import Value, direction_shares

# fio takes whole rates for each job and direction; much below this they would be too coarse.
_LEAST_RATE = 5


def depth_option(params: dict[str, Value]) -> str:
    return "numjobs" if one_at_a_time(params) else "iodepth"


def strain(summary: Summary, wanted: Search) -> float:
    """The measured latency over its limit; the worst of several. A stuck I/O has no bound."""
    if summary.stalled:
        return math.inf
    found = [(measured(summary, bound), bound.limit) for bound in wanted.limits]
    return max(math.inf if value is None else value / limit for value, limit in found)


class Searcher:
    """One search: a test with a latency limit, at one combination of its sweeps."""

    def __init__(
        self,
        test: Test,
        wanted: Search,
        base: StepPlan,
        members: Sequence[Member],
        finished: Iterable[Finished],
    ) -> None:
        self._wanted, self._base = wanted, base
        self.trials = [
            search_algorithm.Trial(
                each.plan.level,
                each.plan.kind == "measure",
                main.iops if (main := each.summary.measurement.main) else 0.0,
                strain(each.summary, wanted),
            )
            for each in finished
            if each.plan.level and each.summary
            if (each.plan.test, each.plan.point) == (base.test, base.point)
        ]
        load = base.params
        lanes = list(place(load, choose_workers(load, members)).values())
        jobs = [sum(lane.jobs for lane in placed) for placed in lanes]
        deepest = max(lane.depth for placed in lanes for lane in placed)
        most = MAX_JOBS // max(jobs) if depth_option(load) == "numjobs" else MAX_DEPTH // deepest
        self.bounds = search_algorithm.Bounds(
            max_depth=min(wanted.max_depth, most),
            min_total_iops=math.ceil(
                _LEAST_RATE * sum(jobs) / min(direction_shares(load).values())
            ),
            repeats=test.repeats,
        )

    def remaining(self) -> Iterator[StepPlan]:
        """The next step, and then stand-ins for those that are likely to follow it."""
        decision = search_algorithm.next_trial(self.trials, self.bounds)
        if decision is None:
            return
        level, full = decision
        yield self._plan(level, full, len(self.trials))
        probes, fulls = search_algorithm.trials_left(self.trials, self.bounds)
        likely = [False] * (probes - (not full)) + [True] * (fulls - full)
        for index, later_full in enumerate(likely, start=len(self.trials) + 1):
            stand_in = self._plan(level, later_full, index)
            params = {
                k: v for k, v in stand_in.params.items() if k != depth_option(stand_in.params)
            }
            yield replace(stand_in, params=params, level=None)

    def _plan(self, level: Level, full: bool, index: int) -> StepPlan:
        chosen: dict[str, Value] = {depth_option(self._base.params): level.depth}
        if level.total_iops is not None:
            chosen["total_iops"] = level.total_iops
        earlier = sum(trial.full and trial.level == level for trial in self.trials)
        return replace(
            self._base,
            key=f"{self._base.key}/{index}",
            kind="measure" if full else "probe",
            repeat=earlier + 1 if full else 1,
            params=self._base.params | chosen,
            duration_s=self._base.duration_s if full else self._wanted.probe_s,
            swept=[*self._base.swept, *chosen],
            level=level,
        )
