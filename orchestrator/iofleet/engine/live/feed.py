"""What one viewer of a running campaign has yet to be told."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from iofleet.analysis.series import iops_of_each
from iofleet.engine.live.faults import Shading
from iofleet.engine.live.progress import Progress
from iofleet.engine.live.running_step import fresh_s, report_every_s
from iofleet.engine.live.seconds import reached_at, recent, whole_until_at
from iofleet.engine.series import columns, spans
from iofleet.model import wording
from iofleet.model.step import Step
from iofleet.planning.rates import demand_of
from iofleet.render import phrases
from iofleet.store import assignments, campaigns, steps
from iofleet.store.database.pool import Connection, now

# How far back the charts reach, which bounds what a reload has to read.
SHOWN_S = 300
# A large fleet's reach less far, so that its map has at most so many cells.
_MOST_CELLS, _LEAST_SHOWN_S = 300_000, 30


def _shown_s(step: Step) -> int:
    return max(_LEAST_SHOWN_S, min(SHOWN_S, _MOST_CELLS // max(step.shape.workers, 1)))


def status_of(progress: Progress) -> dict[str, object]:
    step, left_s = progress.step, progress.left_s
    heading, phase = "Waiting for its turn" if progress.status == "queued" else "", progress.phase
    detail = progress.waiting_for or ""
    if step is not None:
        heading = f"Step {progress.steps_done + 1} of {progress.steps_total}: {step.test}"
        detail = wording.load(step.params, step.swept) if step.params else ""
        if progress.waiting_for:
            detail = f"waiting for {progress.waiting_for}"
        elif step.done_pct is not None:
            detail = f"{step.done_pct:.0f}% done"
        elif phase == "settling":
            detail += f", round {step.rounds + 1}"
    elif detail and not heading:
        heading = "Waiting"
    told = progress.model_dump(mode="json", include={"live", "step"})
    whole_s = progress.elapsed_s + (left_s or 0)
    return {
        "status": progress.status,
        "phase": phase,
        "heading": heading or ("Inspecting the workers" if phase == "inspecting" else "Running"),
        "detail": detail,
        "left": "" if left_s is None else f"{wording.duration(round(left_s))} left",
        "done": progress.elapsed_s / whole_s if left_s is not None and whole_s else None,
        "steps_done": progress.steps_done,
        "faults": [*filter(None, [progress.trouble]), *(step.faults if step else [])],
        "fault_log": step.fault_log if step else [],
        "in_force": wording.some(step.faults_in_force) if step else "",
        "live": told["live"],
        "coverage": phrases.coverage(told["live"], told["step"]),
        "silence": phrases.silence(told["step"] or {}),
        "fresh_s": fresh_s(step.workers if step else 0),
    }


@dataclass
class Cursor:
    """Which of a step's seconds have been sent, and on whose samples they stood."""

    step_id: str
    origin_at: int
    sent_at: int
    shown_s: int = SHOWN_S
    report_every_s: float = 1.0
    heard_at: dict[int, float] = field(default_factory=dict)

    def advance(
        self, workers: Sequence[assignments.AssignmentState], stopped_at: float | None
    ) -> range:
        """The seconds that are new, and those that a late worker has since added to."""
        reached = {each.id: each.last_at for each in workers if each.last_at is not None}
        edge_at = reached_at(reached.values(), self.report_every_s)
        stop = max(self.sent_at, math.floor(min(edge_at, stopped_at or math.inf)))
        start = self.sent_at
        for each in workers:
            before_at = self.heard_at.get(each.id)
            if each.last_at is not None and each.last_at != before_at:
                start = min(start, math.floor(before_at or each.first_at or each.last_at))
        self.sent_at, self.heard_at = stop, reached
        return range(max(start, self.origin_at, stop - self.shown_s), stop)


class Feed:
    def __init__(self, campaign_id: str) -> None:
        self._campaign_id = campaign_id
        self._cursor: Cursor | None = None
        self._names: dict[int, str] = {}
        self._shading: Shading | None = None
        self._set_rate = False

    def faults(self, db: Connection) -> dict[str, object] | None:
        """Apart from the seconds, since none come while the load is stalled or has ended."""
        if self._shading is None:
            return None
        step, now_at = steps.running_step(db, self._campaign_id), now(db)
        if step is None or step.id != self._shading.step_id:
            return None
        return {
            "step": step.id,
            "now": now_at - self._shading.origin_at,
            "faults": self._shading.bands(db, now_at),
            "set_rate": self._set_rate,
        }

    def seconds(self, db: Connection) -> dict[str, object] | None:
        """The running step's seconds from `first` on, which replace any that were sent before."""
        step = steps.running_step(db, self._campaign_id)
        workers = assignments.progress_of_step(db, step.id) if step else []
        if step is None or (cursor := self._cursor_for(db, step, workers)) is None:
            return None
        grid = cursor.advance(workers, step.stopped_at)
        if not grid:
            return None
        series, intervals, owners = recent(db, step.id, grid)
        places = {key: place for place, key in enumerate(self._names)}
        ids, rows = np.array([(each.id, places[each.worker_id]) for each in workers]).T
        posted = campaigns.events_of(db, self._campaign_id, cursor.origin_at)
        whole_at = min(whole_until_at(workers), grid.stop)
        return {
            "step": step.id,
            "origin_at": cursor.origin_at,
            "first": grid.start - cursor.origin_at,
            "whole": math.floor(whole_at) - cursor.origin_at,
            "shown_s": cursor.shown_s,
            **columns(series),
            "flush_p99_us": series.flush_p99_us,
            **spans(step, cursor.origin_at),
            "events": [[event.at - cursor.origin_at, event.text] for event in posted],
            "names": list(self._names.values()),
            "heat": iops_of_each(intervals, rows[ids.searchsorted(owners)], len(places), grid),
        }

    def _cursor_for(
        self, db: Connection, step: Step, workers: Sequence[assignments.AssignmentState]
    ) -> Cursor | None:
        if self._cursor is not None and self._cursor.step_id == step.id:
            return self._cursor
        loaded_at = step.loaded_at
        if step.plan.action != "load":
            loaded_at = min((each.first_at for each in workers if each.first_at), default=None)
        if loaded_at is None:
            return None
        taking_part = {each.worker_id for each in workers}
        members = campaigns.get(db, self._campaign_id).members
        self._names = {member.id: member.name for member in members if member.id in taking_part}
        origin_at = math.ceil(loaded_at)
        self._cursor = Cursor(step.id, origin_at, origin_at, _shown_s(step), report_every_s(step))
        self._shading = None
        if step.plan.faults:
            self._shading = Shading(self._campaign_id, step.id, self._cursor.origin_at)
            jobs = assignments.jobs_of_step(db, step.id).values()
            self._set_rate = any(demand_of(own).iops for own in jobs if own)
        return self._cursor
