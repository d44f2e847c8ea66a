"""The stored campaigns that the tests of History, Result, Compare and Trend look at."""

import json
import random
from dataclasses import replace
from types import SimpleNamespace

from iofleet.engine import saved_specs as schedules
from iofleet.model.summary import Check, Impact
from iofleet.planning.consent import Consent
from iofleet.specs.schedule import Schedule
from iofleet.store import baselines, campaigns, saved_specs, steps
from iofleet.store.database.pool import insert, now, open_pool
from tests.support.stored_campaigns import Run, shelf_of

READ = "{tests: [{name: read, rw: randread, iodepth: 1}]}"
LONG = "qualification-of-the-new-all-flash-cluster-in-hall-b"
ADVICE = "Compare its `drives` with those of its peers."
EVENT = "pulled <b>`cable`</b>"


def store_all(server):
    with shelf_of(server) as shelf:
        ids = SimpleNamespace(
            nightly=_nightly(shelf),
            steady=_steady(shelf),
            **_gated(shelf),
            **_results(shelf),
            drives=_drives(shelf),
        )
        baselines.set_baseline(shelf.db, "golden", ids.nightly[0])
        baselines.set_baseline(shelf.db, "main", ids.base)
    _unrun_schedules(server, shelf.token_id)
    return ids


def _nightly(shelf):
    """A fifth slower from the ninth night on, with a new kernel. The night before is invalid."""
    rng = random.Random(1)

    def night(n):
        run = Run((10_000 if n < 8 else 8000) * rng.gauss(1, 0.005))
        run = Run(90_000, "invalid") if n == 7 else run
        changed = {"kernel": "6.8", "firmware": "B2", "fio": "fio-3.39"} if n >= 8 else {}
        tags = [f"release=release-2026.10.{n}", "branch=main"]
        return shelf.add(READ, lambda *_: run, days_ago=40 - n, name="nightly", tag=tags, **changed)

    return [night(n) for n in range(14)]


def _steady(shelf):
    """Four invalid nights at half the speed; later twice the workers, and twice the IOPS."""
    runs = [Run()] * 4 + [Run(5000, "invalid")] * 4 + [Run()] * 3 + [Run(20_000)] * 4
    return [
        shelf.add(
            READ, lambda *_, r=run: r, days_ago=60 - n, workers=2 + 2 * (n > 10), name="steady"
        )
        for n, run in enumerate(runs)
    ]


def _gated(shelf):
    """In `uneven`, one of three repeats is far slower, so its pooled p99 is not their mean."""
    text = "{repeats: 3, tests: [{name: read, rw: randread, iodepth: 1, expect: {iops: '>= 9k'}}]}"
    base = shelf.add(text, lambda _, n: Run(10_000 + n), name="gated", tag=["rack=alpha"])
    uneven = shelf.add(
        text,
        lambda _, n: Run(3000 if n == 2 else 10_000),
        name="gated",
        tag=["rack=alphabet", "track=alpha"],
        baseline=base,
    )
    return {"base": base, "uneven": uneven}


def _results(shelf):
    def slow(number, *names):
        detail = f"Uneven: {names[0]} did {number},000 IOPS, 3{number}% of its peers'. {ADVICE}"
        return Run(verdict="suspect", checks=[Check("balance", "warn", detail, at_fault=[*names])])

    cable = Impact(EVENT, 20.0, 10_000, 4000, 60, 2.5, 7)
    runs = {
        1: Run(status="cancelled"),
        2: slow(2, "vm01"),
        3: replace(slow(3, "vm07", "vm08", "vm0"), events=[cable]),
        4: slow(4, "vm01"),
    }
    sweep = "{tests: [{name: read, rw: randread, iodepth: [1, 4, 16]}]}"
    resumed = shelf.add(sweep, lambda _, n: runs[n], name="resumed")
    third = steps.get_step(shelf.db, resumed, "3")
    for at, text in ((third.warmed_at + 20, EVENT), (third.finished_at + 5, "coffee")):
        insert(shelf.db, "events", {"campaign_id": resumed, "at": at, "text": text})
    campaign = campaigns.get(shelf.db, resumed)
    note = 'The test "a `b`" <i>ignores</i> `ramp_time`.'
    campaigns.save_spec(shelf.db, resumed, campaign.spec, [note])
    search = "{tests: [{name: sla, rw: randread, latency_limit: {p95: 1ms}}]}"
    return {
        "resumed": resumed,
        "answered": shelf.add(search, name="search"),
        "unanswered": shelf.add(search, name="search", most=3),
    }


def _drives(shelf):
    tests = [{"name": f"nvme{n}", "rw": "randread", "iodepth": [1, 8]} for n in range(3)]
    return [
        shelf.add(
            json.dumps({"tests": tests}),
            lambda plan, _, speed=speed: Run(speed * (10 + 3 * int(plan.test[-1]))),
            name=LONG,
            tag=[f"firmware={firmware}"],
        )
        for firmware, speed in (("A1", 1000), ("B2", 1100))
    ]


def _unrun_schedules(server, token_id):
    """A run that comes an hour late is missed. The next finds no workers, and is refused."""
    with open_pool(server.database_url) as pool:
        for late_s in (3600, schedules.WAIT_FOR_WORKERS_S + 1):
            with pool.connection() as db:
                yearly, at = Schedule(cron="0 0 1 1 *", time_zone="UTC"), now(db)
                given = "yearly", READ, None, False, False, yearly, Consent(), [], token_id, at
                saved = saved_specs.SavedSpec(*given, next_at=at - late_s)
                saved_specs.save(db, saved)
            # The orchestrator may get there first, to the same end.
            schedules.start_due(pool, saved)
