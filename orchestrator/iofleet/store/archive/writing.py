"""Writes a campaign's rows into an archive, as records."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

from iofleet.store import actions, host_samples
from iofleet.store.archive import records
from iofleet.store.archive.container import Writer
from iofleet.store.database.pool import Connection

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
    records.SampleRecord: f"""
        {_STEPS} JOIN (SELECT id, step_id, worker_id FROM assignments) a USING (step_id)
        JOIN samples ON assignment_id = a.id ORDER BY step, a.id, sequence""",
    records.SeriesRecord: f"{_STEPS} JOIN series USING (step_id) ORDER BY step, scope, name",
    records.RecordingRecord: f"{_RECORDINGS} ORDER BY recording",
    records.ActionRecord: f"""
        {_STEPS} JOIN action_runs USING (step_id) ORDER BY step, {actions.ORDER}""",
    records.EventRecord: "events WHERE campaign_id = %s ORDER BY at, id",
}


def write_records(db: Connection, archive: Writer, campaign_id: str) -> None:
    (campaign,) = select(db, records.CampaignRecord, campaign_id)
    archive.document(records.CAMPAIGN, campaign.model_dump())
    archive.lines(records.STEPS, select(db, records.StepRecord, campaign_id))
    archive.lines(records.ASSIGNMENTS, select(db, records.AssignmentRecord, campaign_id))
    archive.lines(records.SAMPLES, select(db, records.SampleRecord, campaign_id))
    archive.lines(records.SERIES, select(db, records.SeriesRecord, campaign_id))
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


def _host_samples(db: Connection, campaign_id: str) -> Iterator[records.HostSampleRecord]:
    rows = db.execute(f"SELECT id, recording FROM {_RECORDINGS} ORDER BY id", (campaign_id,))
    for row in rows.fetchall():
        for body in host_samples.bodies_of(db, row["id"], row["recording"]):
            yield records.HostSampleRecord.model_construct(
                recording=row["recording"], end_at=body["end_at"], body=body
            )
