"""Imports an archive. Its rows get ids of this database, and belong to no host of this fleet."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar

import psycopg
from psycopg.types.json import Json
from pydantic import ValidationError

from iofleet.errors import ConflictError
from iofleet.store.archive import records
from iofleet.store.archive.container import Reader, first_fault
from iofleet.store.archive.writing import select
from iofleet.store.database.pool import Connection, allow_long_pauses, insert, now, one

K = TypeVar("K")
V = TypeVar("V")
# Reads a campaign that is not yet committed, and refuses the archive if that fails.
ReadCheck = Callable[[Connection, Reader, str], None]
_JSON_LISTS = ("members", "notes")
_BATCH = 200


def is_archive(data: bytes) -> bool:
    """Any zip file, so that one that is cut short is still refused as an archive."""
    return data.startswith(b"PK\x03\x04")


def import_archive(db: Connection, data: bytes, source: str, check_readable: ReadCheck) -> str:
    """The campaign's id. If it raises, nothing was stored. `source` names the file in errors."""
    allow_long_pauses(db)
    archive = Reader(data, source)
    campaign = archive.document(records.CAMPAIGN, records.CampaignRecord)
    if campaign.id != archive.manifest.campaign_id:
        archive.refuse("the manifest names another campaign")
    try:
        with db.transaction():
            added = insert(db, "campaigns", _row(campaign, restored=True), "ON CONFLICT DO NOTHING")
            if added.rowcount:
                _add_steps(db, archive, campaign.id)
                _add_recordings(db, archive, campaign.id)
                events = archive.lines(records.EVENTS, records.EventRecord)
                _add(db, "events", (_row(each, campaign_id=campaign.id) for each in events))
                _check_spans(db, archive, campaign.id)
                check_readable(db, archive, campaign.id)
                _check_views(db, archive, campaign.id)
            else:
                _check_same(db, archive, campaign)
    except (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.ProgramLimitExceeded) as e:
        archive.refuse(f"a value can't be stored: {e.diag.message_primary or e}")
    except (UnicodeError, RecursionError):
        archive.refuse("a value can't be stored: it is not text, or is nested too deeply")
    return campaign.id


@contextlib.contextmanager
def reading(archive: Reader, what: str) -> Iterator[None]:
    """Any fault within it but an outage refuses the archive."""
    try:
        yield
    except psycopg.OperationalError:
        raise
    except ValidationError as problem:
        archive.refuse(f"{what} can't be read: {first_fault(problem)}")
    except Exception as problem:
        archive.refuse(f"{what} can't be read: {type(problem).__name__}: {str(problem)[:200]}")


def _check_spans(db: Connection, archive: Reader, campaign_id: str) -> None:
    """A series takes memory for each second that its samples span, however few they are."""
    sparse = db.execute(
        """
        SELECT step_id FROM assignments a JOIN samples ON assignment_id = a.id
        WHERE campaign_id = %s GROUP BY step_id
        HAVING max(end_at) - min(start_at) > 7200 + 4 * count(*)
        """,
        (campaign_id,),
    ).fetchone()
    if sparse:
        archive.refuse(f"the samples of step {sparse['step_id']} are hours apart")


def _check_views(db: Connection, archive: Reader, campaign_id: str) -> None:
    views = db.execute(
        """
        SELECT table_name AS name FROM information_schema.columns
        WHERE table_schema = 'reporting' AND column_name = 'campaign_id'
        """
    )
    for row in views.fetchall():
        with reading(archive, f"the view {row['name']}"):
            query = f"SELECT count(v::text) FROM reporting.{row['name']} v WHERE campaign_id = %s"
            db.execute(query, (campaign_id,))


def _check_same(db: Connection, archive: Reader, campaign: records.CampaignRecord) -> None:
    """Tags may have been changed on either side, and samples rolled up."""
    (ours,) = select(db, records.CampaignRecord, campaign.id)
    our_steps = [vars(step) for step in select(db, records.StepRecord, campaign.id)]
    steps = [vars(step) for step in archive.lines(records.STEPS, records.StepRecord)]
    if vars(ours) | {"tags": campaign.tags} != vars(campaign) or our_steps != steps:
        raise ConflictError(
            f'{archive.source}: a different campaign, "{ours.name}", has the id {campaign.id} '
            "here; import the archive into another --data-dir"
        )


def _add_steps(db: Connection, archive: Reader, campaign_id: str) -> None:
    steps: dict[int, str] = {}
    for step in archive.lines(records.STEPS, records.StepRecord):
        steps[step.number] = f"{campaign_id}-{step.number}"
        _add(db, "steps", [_row(step, id=steps[step.number], campaign_id=campaign_id)])
    ids: dict[tuple[int, int], int] = {}
    for work in archive.lines(records.ASSIGNMENTS, records.AssignmentRecord):
        step_id = _find(archive, steps, work.step, "step")
        row = _row(work, "step", step_id=step_id, campaign_id=campaign_id)
        ids[work.step, work.worker_id] = _add_one(db, "assignments", row)
    samples = (
        _row(
            each,
            "step",
            "worker_id",
            assignment_id=_find(archive, ids, (each.step, each.worker_id), "step and worker"),
        )
        for each in archive.lines(records.SAMPLES, records.SampleRecord)
    )
    _add(db, "samples", samples)
    series = (
        _row(each, "step", step_id=_find(archive, steps, each.step, "step"))
        for each in archive.lines(records.SERIES, records.SeriesRecord)
    )
    _add(db, "series", series)


def _add_recordings(db: Connection, archive: Reader, campaign_id: str) -> None:
    ids: dict[int, int] = {}
    for each in archive.lines(records.RECORDINGS, records.RecordingRecord):
        stopped_at = each.stopped_at or now(db)
        row = _row(each, "recording", campaign_id=campaign_id, stopped_at=stopped_at)
        ids[each.recording] = _add_one(db, "recordings", row)
    samples = (
        _row(each, "recording", recording_id=_find(archive, ids, each.recording, "recording"))
        for each in archive.lines(records.HOST_SAMPLES, records.HostSampleRecord)
    )
    _add(db, "host_samples", samples)


def _find(archive: Reader, known: Mapping[K, V], key: K, what: str) -> V:
    if key not in known:
        archive.refuse(f"a record names the {what} {key}, which is missing")
    return known[key]


def _row(record: records.Record, *without: str, **more: object) -> dict[str, Any]:
    return {
        name: Json(value) if isinstance(value, dict) or name in _JSON_LISTS else value
        for name, value in vars(record).items()
        if name not in without
    } | more


def _add_one(db: Connection, table: str, row: Mapping[str, object]) -> int:
    return int(one(insert(db, table, row, "RETURNING id"))["id"])


def _add(db: Connection, table: str, rows: Iterable[dict[str, Any]]) -> None:
    remaining: Iterator[dict[str, Any]] = iter(rows)
    while batch := list(islice(remaining, _BATCH)):
        with db.cursor().copy(f"COPY {table} ({', '.join(batch[0])}) FROM STDIN") as copy:
            for row in batch:
                copy.write_row(list(row.values()))
