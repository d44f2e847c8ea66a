"""Campaigns whose steps the planner chose and a model measured, written into a database."""

import base64
import contextlib
import time
from dataclasses import dataclass, field, replace

import numpy as np
import psycopg
from psycopg.rows import dict_row

from iofleet.analysis import histograms
from iofleet.analysis.figures import latency_us
from iofleet.engine.campaign_lifecycle import end_campaign
from iofleet.model.figures import Figures, Measurement
from iofleet.model.plan import Shape
from iofleet.model.summary import Attendance, Breakdown, Check, Conclusion, Summary
from iofleet.planning.steps import next_step
from iofleet.store import campaigns, steps, tokens
from iofleet.store.database.pool import insert, to_json, update
from iofleet_agent.contract.histogram import BUCKETS
from iofleet_agent.contract.hosts import DriveFacts, HostFacts
from tests.support.models import member, spec

DAY_S = 86_400
STEP_S = 100
_SPREAD = np.random.default_rng(1).lognormal(-0.08, 0.4, 2000)


@dataclass(frozen=True)
class Run:
    """What a step comes to. `iops` is at depth 1, and levels off at eight times that."""

    iops: float = 10_000
    verdict: str = "valid"
    status: str = "completed"
    checks: list = field(default_factory=list)
    events: list = field(default_factory=list)


def usual(plan, number):
    return Run()


class Shelf:
    def __init__(self, db):
        self.db = db
        self.token_id = tokens.create_token(db, "operator", "")[0].id

    def add(
        self, text, run=usual, *, days_ago=0, workers=2, most=99, kernel="6.1", firmware="A1",
        fio="fio-3.36", **overrides,
    ):  # fmt: skip
        """`run(plan, number)` gives each step's Run. After `most` steps it is cancelled."""
        db, parsed, at = self.db, spec(text, **overrides), time.time() - (days_ago + 1) * DAY_S
        members = [member(n + 1, fio_version=fio) for n in range(workers)]
        receipt = campaigns.Receipt(self.token_id, text, b"", None)
        made = campaigns.create(db, parsed, members, [], receipt)
        facts = HostFacts(kernel=kernel, drives=[DriveFacts("d0", listed=True, firmware=firmware)])
        recording = {"host_name": "h1", "before": to_json(facts), "stopped_at": at}
        insert(db, "recordings", {"campaign_id": made} | recording)
        number = 0
        while (plan := next_step(parsed, members, steps.history_of(db, made))) and number < most:
            number += 1
            began_at, shape = at + STEP_S * number, Shape(workers, workers, workers, None, None)
            step_id = steps.add_step(db, made, plan, shape, began_at)
            steps.close_step(db, step_id, _conclusion(plan, run(plan, number), workers))
            times = {"warmed_at": began_at + 10, "window_start_at": began_at + 10}
            update(db, "steps", step_id, loaded_at=began_at, finished_at=began_at + 80, **times)
        update(db, "campaigns", made, created_at=at, queued_at=at, started_at=at)
        end_campaign(db, made, "cancelled" if plan else "completed")
        update(db, "campaigns", made, finished_at=at + STEP_S * (number + 1))
        return made


def _conclusion(plan, run, workers):
    depth = plan.params.get("iodepth", 1)
    iops = run.iops * depth / (1 + (depth - 1) / 8)
    mean_us = 1e6 * depth * workers / iops
    if plan.level and plan.level.total_iops and plan.level.total_iops < iops:
        iops, mean_us = plan.level.total_iops, mean_us * plan.level.total_iops / iops
    counts = np.bincount(histograms.buckets_of(mean_us * _SPREAD), minlength=BUCKETS)
    counts = counts.astype(np.uint64) * np.uint64(iops // 100)
    figures = Figures(int(counts.sum()), iops, iops * 4096, latency_us(mean_us, counts))
    summary = Summary(
        Attendance(workers, workers, []),
        Measurement(figures, figures),
        window_s=plan.duration_s,
        histograms={"read": base64.b64encode(histograms.pack(counts)).decode()},
        events=run.events,
        checks=run.checks,
        verdict=run.verdict,
        scope="drives",
    )
    if run.status != "completed":
        stopped = Check("complete", "fail", "The step was stopped; run it again.")
        summary = replace(summary, verdict="invalid", checks=[stopped])
    return Conclusion(run.status, None, summary, Breakdown([], []))


@contextlib.contextmanager
def shelf_of(server):
    """All is one transaction, so the scheduler never sees a campaign that has not ended."""
    with psycopg.connect(server.database_url, row_factory=dict_row) as db:
        yield Shelf(db)
