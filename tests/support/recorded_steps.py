"""Steps of several kinds from fixed samples, taken through ingest, closing and the roll-up."""

import base64
import json
import math
import random
from dataclasses import dataclass, field, replace

from psycopg.types.json import Json

from iofleet.engine import agents, closing, series
from iofleet.engine.ingest import ingest
from iofleet.planning.jobs import shape_of, work_for
from iofleet.planning.steps import remaining_steps
from iofleet.store import assignments, campaigns, steps, tokens
from iofleet.store.database.pool import to_json
from iofleet_agent.contract import histogram
from iofleet_agent.contract.actions import ActionFacts
from iofleet_agent.contract.messages import PROTOCOL, Flow, Outcome, Registration, Report, Sample
from tests.support import blocks
from tests.support.models import member

SECONDS = 150
FAULT_AT_S, UNDONE_S = 70, 80


@dataclass(frozen=True)
class Kind:
    test: str
    # By worker, and by the second in which it begins: a stall's length.
    stalls: dict = field(default_factory=dict)
    # By worker, the seconds whose snapshots are held up, and come with the next two.
    bunches: dict = field(default_factory=dict)
    # When the agent of w3 and w4 was last heard.
    lost_at_s: float = math.inf
    event_at_s: float | None = None


MIX, PACED = "rw: randrw, iodepth: 4", "rw: randread, iodepth: 4, rate_iops: 1000"
GROUPS = """groups: {
    early: {workers: {host: a}, rw: randread, rate_iops: 1000},
    late: {workers: {host: b}, rw: randrw, start: 40s}}"""
FAULT = f"{PACED}, faults: [{{at: {FAULT_AT_S - 5}s, action: power, for: 10s}}]"
KINDS = {
    "steady": Kind(MIX),
    "late and bunched": Kind(
        MIX, {"w1": {4: 3.2, 50: 0.4}, "w3": {59: 6}}, {"w2": (20, 61), "w4": (118,)}, event_at_s=58
    ),
    "paced with stalls": Kind(PACED, {"w1": {30: 0.3, 90: 2.5}, "w4": {132: 5}}, {"w2": (40,)}),
    "mixed groups": Kind(GROUPS, {"w1": {20: 1.7}}),
    "a fault that takes a host": Kind(FAULT, {"w1": {FAULT_AT_S: 4}}, lost_at_s=FAULT_AT_S - 0.5),
    "a lost agent": Kind(MIX, lost_at_s=100),
}


def flow(rng, ios, stuck_s):
    """Only `random()` is drawn, whose sequence no release of Python changes."""
    first = 880 + int(8 * rng.random())
    counts = [0] * histogram.BUCKETS
    for _ in range(20):
        counts[first + int(120 * rng.random() ** 2)] += ios // 20
    counts[first + int(400 * rng.random())] += ios % 20
    if stuck_s:
        counts[histogram.bucket_of(round(stuck_s * 1e9))] += 4
    latency_ns = sum(n * histogram.midpoint_ns(bucket) for bucket, n in enumerate(counts) if n)
    packed = base64.b64encode(histogram.pack(counts[first:], first)).decode()
    return Flow(sum(counts), 4096 * sum(counts), latency_ns, packed)


def samples_of(kind, name, key, options, began_at, origin_at):
    rng = random.Random(int(name[1:]))
    rate, mixed = options.get("rate_iops"), options["rw"] == "randrw"
    start_at, taken_at, owed, held_until = began_at, began_at, 0.0, 0.0
    for sequence in range(SECONDS):
        second = int(taken_at - origin_at)
        stall_s = kind.stalls.get(name, {}).get(second, 0)
        own_s = max(1, stall_s + 0.2)
        taken_at += own_s
        if second in kind.bunches.get(name, ()):
            held_until = taken_at + 2.1
        end_at = max(taken_at + 0.01 * rng.random(), held_until, start_at + 0.001)
        ios = round((3000 + 200 * rng.random()) * (own_s - stall_s))
        if rate:
            owed += rate * own_s
            ios = min(ios, round(owed))
            owed -= ios
        read = flow(rng, ios // (1 + mixed), stall_s)
        write = flow(rng, ios // 2, 0) if mixed else None
        yield Sample(key, sequence, start_at, end_at, own_s, 50, read, write)
        start_at = end_at


def run(cluster, kind):
    """The campaign's id and its step, which is closed but not rolled up."""
    db, origin_at = cluster.db, cluster.now_at + 1
    db.execute("TRUNCATE hosts CASCADE")
    token_id = tokens.create_token(db, "agent", "both")[0].id
    for host, numbers in (("a", (1, 2)), ("b", (3, 4))):
        offers = [ActionFacts("power", True, 5.0, ["b"])] * (host == "a")
        told = Registration(PROTOCOL, "0", host, "lab", "one", [member(n).facts for n in numbers])
        agents.register(db, token_id, replace(told, actions=offers))
    db.commit()
    consent = "allow_writes: true, allow_faults: true"
    text = f"{{{consent}, warmup: 5s, duration: 130s, tests: [{{name: t, {kind.test}}}]}}"
    campaign = campaigns.get(db, cluster.submit(text))
    plans = remaining_steps(campaign.spec, campaign.members, {})
    plan = next(each for each in plans if each.action == "load")
    work = work_for(plan, campaign.spec, campaign.members)
    step_id = steps.add_step(db, campaign.id, plan, shape_of(work, campaign.members), origin_at)
    ids = assignments.assign(db, work, origin_at, campaign_id=campaign.id, step_id=step_id)
    db.execute("UPDATE assignments SET start_by_at = %s", (origin_at,))
    members, sent = {each.id: each for each in campaign.members}, {"a": [], "b": []}
    for key, each in zip(ids, work, strict=True):
        who, options = members[each.worker_id], each.assignment.jobs[0].options
        began_at = origin_at + 0.23 * int(who.name[1:]) + (each.delay_s and 5 + each.delay_s)
        until_at = origin_at + (min(kind.lost_at_s, SECONDS) if who.host == "b" else SECONDS)
        own = samples_of(kind, who.name, key, options, began_at, origin_at)
        sent[who.host] += [sample for sample in own if sample.end_at < until_at]
    for second in range(0, SECONDS, 10):
        cluster.wait(10)
        reports = [
            Report(host, blocks.text([s for s in own if 0 <= s.end_at - origin_at - second < 10]))
            for host, own in sent.items()
        ]
        ingest(db, [(token_id, report) for report in reports])
        _keep_times(db, campaign.id)
    for host in ("a", "b") if math.isinf(kind.lost_at_s) else ("a",):
        counts = {sample.assignment: sample.sequence + 1 for sample in sent[host]}
        outcomes = [Outcome(key, "stopped", samples=count) for key, count in counts.items()]
        ingest(db, [(token_id, Report(host, outcomes=outcomes))])
    db.execute("UPDATE assignments SET taken_by = 'one'")
    assignments.presume_lost(db, ids, "its agent went silent")
    if kind.event_at_s:
        event = campaign.id, origin_at + kind.event_at_s
        db.execute("INSERT INTO events (campaign_id, at, text) VALUES (%s, %s, 'pulled')", event)
    if plan.faults:
        _add_fault(db, campaign.id, step_id, origin_at)
    step = steps.running_step(db, campaign.id)
    steps.close_step(db, step_id, closing.conclude_step(db, campaign, step))
    db.commit()
    return campaign.id, steps.get_step(db, campaign.id, step_id)


def _keep_times(db, campaign_id):
    step = steps.running_step(db, campaign_id)
    progress = assignments.progress_of_step(db, step.id)
    loaded_at = max(each.first_at for each in progress if not each.delay_s)
    step = replace(step, loaded_at=loaded_at, warmed_at=loaded_at + step.plan.warmup_s)
    if all(each.first_at for each in progress):
        starts = step.warmed_at + step.plan.last_start_s, *(each.first_at for each in progress)
        step = replace(step, window_start_at=max(starts))
    steps.save_times(db, step)


def _add_fault(db, campaign_id, step_id, origin_at):
    do, undo = (
        {"start_at": at, "end_at": at, "error": None, "output": ""}
        for at in (origin_at + FAULT_AT_S, origin_at + UNDONE_S)
    )
    result = {"id": "x", "revision": 2, "do": do, "undo": undo, "settled": True}
    db.execute(
        """
        INSERT INTO action_runs (id, campaign_id, step_id, role, turn, name, host, affects,
            has_undo, timeout_s, start_at, start_by_at, hold_s, result, settled)
        VALUES ('x', %s, %s, 'fault', 0, 'power', 'a', '{b}', true, 5, %s, %s, 10, %s, true)
        """,
        (campaign_id, step_id, do["start_at"], undo["start_at"], Json(result)),
    )


def figures_of(step):
    """All but the checks' words, which may be improved."""
    found = json.loads(json.dumps({"status": step.status, "summary": to_json(step.summary).obj}))
    checks = found["summary"].pop("checks")
    del found["summary"]["limit"]
    found["checks"] = {each["name"]: [each["outcome"], each["figures"]] for each in checks}
    return found | {"breakdown": to_json(step.breakdown).obj}


def series_of(db, campaign_id, step):
    shown = {"cluster", "hosts", "workers", "window_s"}
    return series.step_series(db, campaign_id, step.id).model_dump(mode="json", include=shown)
