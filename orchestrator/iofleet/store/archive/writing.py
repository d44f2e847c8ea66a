"""Writes a campaign's rows into an archive, as records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from iofleet.store import actions, host_samples
from iofleet.store.archive import records
from iofleet.store.archive.container import Writer
from iofleet.store.database.pool import Connection, column
from iofleet.store.rollups import Row

R = TypeVar("R", bound=records.Record)

_RECORDINGS = """(
    SELECT r.id, row_number() OVER (ORDER BY r.id) AS recording,
           coalesce(h.name, r.host_name) AS host_name, before, after, stopped_at
    FROM recordings r LEFT JOIN hosts h ON h.id = r.host_id WHERE campaign_id = %s) r"""
_STEPS = "(SELECT id AS step_id, number AS step FROM steps WHERE campaign_id = %s) s"
_SOURCES: dict[type[records.Record], str] = {
    records.CampaignRecord: "campaigns WHERE id = %s",
    records.StepRecord: "steps WHERE campaign_id = %s ORDER BY number",
    records.AssignmentRecord: f"{_STEPS} JOIN assignments USING (step_id) ORDER BY step, id",
    records.SeriesRecord: f"{_STEPS} JOIN series USING (step_id) ORDER BY step, scope, name",
    records.RecordingRecord: f"{_RECORDINGS} ORDER BY recording",
    records.ActionRecord: f"""
        {_STEPS} JOIN action_runs USING (step_id) ORDER BY step, {actions.ORDER}""",
    records.EventRecord: "events WHERE campaign_id = %s ORDER BY at, id",
}


# Gives a step's rows of series, and meanwhile puts each assignment's columns into the dict.
RollUp = Callable[[str, dict[int, Row]], Iterable[Row]]


def write_records(db: Connection, archive: Writer, campaign_id: str, roll_up: RollUp) -> None:
    """A step that still has its samples is written as its roll-up would leave it."""
    (campaign,) = select(db, records.CampaignRecord, campaign_id)
    archive.document(records.CAMPAIGN, campaign.model_dump())
    archive.lines(records.STEPS, select(db, records.StepRecord, campaign_id))
    kept: dict[int, Row] = {}
    archive.lines(records.SERIES, _series(db, campaign_id, lambda step: roll_up(step, kept)))
    archive.lines(records.ASSIGNMENTS, _assignments(db, campaign_id, kept))
    archive.lines(records.SAMPLES, ())
    archive.lines(records.RECORDINGS, select(db, records.RecordingRecord, campaign_id))
    archive.lines(records.EVENTS, select(db, records.EventRecord, campaign_id))
    if runs := list(select(db, records.ActionRecord, campaign_id)):
        archive.lines(records.ACTIONS, runs)
    archive.lines(records.HOST_SAMPLES, _host_samples(db, campaign_id))
    archive.text("spec.yaml", [campaign.source])


def select(db: Connection, shape: type[R], campaign_id: str) -> Iterator[R]:
    """Through a cursor on the server, since a long campaign's samples run to gigabytes."""
    with db.cursor(f"archive_{shape.__name__}") as rows:
        columns = ", ".join(shape.model_fields)
        for row in rows.execute(f"SELECT {columns} FROM {_SOURCES[shape]}", (campaign_id,)):
            yield shape.model_construct(**row)


def _series(
    db: Connection, campaign_id: str, rolled: Callable[[str], Iterable[Row]]
) -> Iterator[records.SeriesRecord]:
    query = f"SELECT * FROM {_STEPS} WHERE EXISTS (SELECT FROM blocks WHERE step_id = s.step_id)"
    sampled = {row["step"]: row["step_id"] for row in db.execute(query, (campaign_id,))}
    yield from (r for r in select(db, records.SeriesRecord, campaign_id) if r.step not in sampled)
    for step, step_id in sorted(sampled.items()):
        for row in rolled(step_id):
            yield records.SeriesRecord.model_construct(step=step, **row)


def _assignments(
    db: Connection, campaign_id: str, kept: Mapping[int, Row]
) -> Iterator[records.AssignmentRecord]:
    shape = records.AssignmentRecord
    ids = column(db, f"SELECT id FROM {_SOURCES[shape]}", campaign_id)
    for key, record in zip(ids, select(db, shape, campaign_id), strict=True):
        yield record.model_copy(update=kept.get(key))


def _host_samples(db: Connection, campaign_id: str) -> Iterator[records.HostSampleRecord]:
    rows = db.execute(f"SELECT id, recording FROM {_RECORDINGS} ORDER BY id", (campaign_id,))
    for row in rows.fetchall():
        for body in host_samples.bodies_of(db, row["id"], row["recording"]):
            yield records.HostSampleRecord.model_construct(
                recording=row["recording"], end_at=body["end_at"], body=body
            )
