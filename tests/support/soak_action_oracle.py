"""Holds a soak of actions to what its commands wrote down."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from tests.support.soak_action_plan import BLOWS, MOMENTS, START_S
from tests.support.soak_action_witness import FAULTS, Trace
from tests.support.soak_actions import Run
from tests.support.soak_summary import blames_itself, tally

# For a busy machine. A keeper has only to wake, but a cancel goes through every part.
SLACK_S, CANCEL_SLACK_S = 2, 10


@dataclass(frozen=True)
class Begun:
    """An order whose `do` was seen to run."""

    run: Run
    campaign: dict
    order: dict
    trace: Trace

    def __str__(self):
        return f"{self.run}, {self.trace.name} {self.trace.order_id}"

    @property
    def is_own_fault(self):
        return self.trace.name in FAULTS and self.campaign["id"] == self.run.ids[0]

    @property
    def due_at(self):
        hold_s = self.run.scenario.for_s if self.is_own_fault else self.order["hold_s"]
        return self.trace.at("do-began") + hold_s

    @property
    def lasted(self):
        return self.trace.at("undo-began") > self.due_at - SLACK_S

    @property
    def late_s(self):
        """How long after its deadline the undo began. It has to wait for a slow `do`."""
        return self.late_after(self.due_at)

    def late_after(self, at):
        return self.trace.at("undo-began") - max(at, self.trace.at("do-ended"))


class Oracle:
    def __init__(self, soak, runs):
        self._runs = runs
        self._orders = {row["id"]: row for row in soak.service.query("SELECT * FROM action_runs")}
        self._campaigns = {each["id"]: (run, each) for run in runs for each in run.campaigns}
        traces = [each for cluster in soak.clusters for each in cluster.witness.traces()]
        self._unordered = [each for each in traces if each.order_id not in self._orders]
        self.begun = [
            Begun(*self._campaigns[order["campaign_id"]], order, trace)
            for trace in traces
            if (order := self._orders.get(trace.order_id))
        ]

    def complaints(self):
        begun = self.begun
        places = Counter((b.order["step_id"], b.trace.name) for b in begun)
        found = {
            "run with no order": self._unordered,
            "not undone": [each for each in begun if not each.trace.undone],
            "begun twice": [each for each in begun if each.trace.count("do-began") > 1],
            "ordered twice in a step": [place for place, count in places.items() if count > 1],
            "undone late": [f"{b}: {b.late_s:.1f} s" for b in begun if b.late_s > SLACK_S],
            "not undone on cancel": [b for b, s in self._after_cancel() if s > CANCEL_SLACK_S],
            "overlaps": self._overlaps(),
            "outlasted its campaign": [each for each in begun if _outlasts(each)],
            "misreported": self._misreported(),
            "held with an agent there": [r for r in self._runs if r.held and not _is_gone(r)],
            "not held with its undo unconfirmed": [
                run for run in self._runs if _is_gone(run) and self.struck(run) and not run.held
            ],
            "faults of iofleet's own": [r for r, c in self._campaigns.values() if blames_itself(c)],
        }
        return [f"{kind}: {each}" for kind, own in found.items() for each in own]

    def struck(self, run):
        """Whether its blow met a standing fault."""
        return any(each.stands(run.struck_at) for each in self._faults(run))

    def moment(self, run):
        """The one at which its blow really came."""
        at, steps = run.struck_at, run.campaigns[0]["steps"]
        opened = next(
            (step["window_start_at"] for step in steps if step["kind"] == "measure"), None
        )
        if opened is None or at < _epoch(opened):
            return "before"
        if abs(at - _epoch(opened) - run.scenario.at_s) <= START_S:
            return "start"
        for trace in self._faults(run):
            if trace.stands(at):
                ends = {"do": "do-ended", "lasting": "undo-began", "undo": "undo-ended"}
                return next(moment for moment, mark in ends.items() if at < trace.at(mark))
        return "other"

    def run_again(self):
        """The scenarios whose fault was begun by a second attempt at the step too."""
        return [run for run in self._runs if len(self._faults(run)) > 1]

    def followed(self):
        """Those in which both campaigns began their fault."""
        second = [each.run for each in self.begun if each.campaign["id"] != each.run.ids[0]]
        return [run for run in second if self._faults(run)]

    def summary(self):
        columns = (*MOMENTS, "other", "struck")
        faults = [each for each in self.begun if each.trace.name in FAULTS]
        lines = [
            f"{len(faults)} faults and {len(self.begun) - len(faults)} hooks begun in "
            f"{len(self._campaigns)} campaigns; {len(self.run_again())} faults run again, "
            f"{len(self.followed())} followed by another campaign's, "
            f"{sum(each.trace.count('undo-began') > 1 for each in self.begun)} undone twice, "
            f"{sum(run.held for run in self._runs)} clusters held",
            f"{'blow':22}{''.join(f'{each:>8}' for each in columns)}  campaigns",
        ]
        for blow in BLOWS:
            own = [run for run in self._runs if run.scenario.blow == blow]
            counts = Counter(map(self.moment, own)) + Counter(struck=sum(map(self.struck, own)))
            cells = "".join(f"{counts[each]:8}" for each in columns)
            lines.append(f"{blow:22}{cells}  {tally(run.campaigns[0]['status'] for run in own)}")
        for what, delays in {
            "its deadline": [each.late_s for each in faults],
            "its deadline, with no agent": [each.late_s for each in faults if _is_gone(each.run)],
            "a cancel": [late_s for _, late_s in self._after_cancel()],
        }.items():
            lines.append(f"latest undo after {what}: {max(delays, default=math.nan):.3f} s")
        return "\n".join(lines)

    def _faults(self, run):
        return [each.trace for each in self.begun if each.run is run and each.is_own_fault]

    def _after_cancel(self):
        cancelled = (b for b in self.begun if b.is_own_fault and b.run.scenario.blow == "cancel")
        return [(each, each.late_after(each.run.struck_at)) for each in cancelled]

    def _overlaps(self):
        """Only a step's own actions may stand together, and the later is undone first."""
        for first, second in itertools.combinations(self.begun, 2):
            if first.run.cluster is second.run.cluster and first.trace.stands(
                second.trace.at("do-began")
            ):
                nested = second.trace.at("undo-ended") <= first.trace.at("undo-began")
                if not (nested and first.order["step_id"] == second.order["step_id"]):
                    yield f"{first} and {second}"

    def _misreported(self):
        seen = {each.trace.order_id for each in self.begun}
        for order_id, order in self._orders.items():
            run, _ = self._campaigns[order["campaign_id"]]
            told = bool(order["result"] and order["result"].get("do"))
            # An agent that is gone may not have told all, but what it has told must be true.
            if told != (order_id in seen) and (told or order["settled"] or not _is_gone(run)):
                yield f"{run}: {order}"
        faults = (each for each in self.begun if each.trace.name in FAULTS)
        faulted = {each.order["step_id"] for each in faults if each.lasted}
        for run, campaign in self._campaigns.values():
            for step in campaign["steps"]:
                measured = (step["kind"], step["status"]) == ("measure", "completed")
                if measured and step["id"] not in faulted:
                    yield f"{run}: step {step['id']} completed without its whole fault"


def _outlasts(begun):
    ended_at = _epoch(begun.campaign["finished_at"])
    return begun.trace.at("undo-ended") > ended_at and not begun.run.held


def _is_gone(run):
    return run.scenario.blow == "agent_gone"


def _epoch(text):
    return datetime.fromisoformat(text).timestamp()
