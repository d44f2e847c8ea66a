"""Imports an archive. Its rows get ids of this database, and belong to no host of this fleet."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import Any, NoReturn, cast

import numpy as np
import psycopg
from psycopg.types.json import Json
from pydantic import ValidationError

from iofleet.analysis.block import ROW
from iofleet.errors import ConflictError
from iofleet.store import actions, campaigns, host_samples, samples
from iofleet.store.archive import records
from iofleet.store.archive.container import Reader, first_fault
from iofleet.store.archive.writing import select
from iofleet.store.database.pool import Connection, allow_long_pauses, column, insert, now, one
from iofleet.store.host_blocks import Row, row_of
from iofleet_agent.contract import blocks, counters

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
    sparse = """
        SELECT step_id FROM steps JOIN blocks ON step_id = steps.id WHERE campaign_id = %s
        GROUP BY step_id HAVING max(end_at) - min(start_at) > 7200 + 4 * sum(length(numbers)) / %s
    """
    if step_ids := column(db, sparse, campaign_id, ROW.itemsize):
        archive.refuse(f"the samples of step {step_ids[0]} are hours apart")


def _check_views(db: Connection, archive: Reader, campaign_id: str) -> None:
    views = """
        SELECT table_name FROM information_schema.columns
        WHERE table_schema = 'reporting' AND column_name = 'campaign_id'
    """
    for view in column(db, views):
        with reading(archive, f"the view {view}"):
            query = f"SELECT count(v::text) FROM reporting.{view} v WHERE campaign_id = %s"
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
    steps = _Ids(archive, "step")
    for step in archive.lines(records.STEPS, records.StepRecord):
        steps[step.number] = f"{campaign_id}-{step.number}"
        _add(db, "steps", [_row(step, id=steps[step.number], campaign_id=campaign_id)])
    ids = _Ids(archive, "step and worker")
    for work in archive.lines(records.ASSIGNMENTS, records.AssignmentRecord):
        row = _row(work, "step", step_id=steps[work.step], campaign_id=campaign_id)
        ids[work.step, work.worker_id] = _add_one(db, "assignments", row)
    _add_samples(db, archive, campaign_id, steps, ids)
    series = archive.lines(records.SERIES, records.SeriesRecord)
    _add(db, "series", (_row(each, "step", step_id=steps[each.step]) for each in series))
    if records.ACTIONS in archive.manifest.sha256:
        # No agent here has taken them, so none is run and none holds a cluster.
        runs = (
            _row(run, "step", id=actions.new_id(), step_id=steps[run.step], campaign_id=campaign_id)
            for run in archive.lines(records.ACTIONS, records.ActionRecord)
        )
        _add(db, "action_runs", runs)


def _add_samples(db: Connection, archive: Reader, campaign_id: str, steps: _Ids, ids: _Ids) -> None:
    reached: dict[tuple[int, int], int] = {}
    found = archive.lines(records.SAMPLES, records.SampleRecord)
    for key, run in groupby(found, lambda each: (each.step, each.worker_id)):
        assignment = cast(int, ids[key])
        with reading(archive, "the campaign's members"):
            hosts = {member.id: member.host for member in campaigns.get(db, campaign_id).members}
            host = hosts[key[1]]
        while batch := list(islice(run, blocks.MAX_SAMPLES)):
            for each in batch:
                if each.sequence <= reached.get(key, -1):
                    archive.refuse(f"the samples of step {each.step} are out of order")
                reached[key] = each.sequence
            numbers = b"".join(_sample_row(assignment, each) for each in batch)
            data = b"".join(each.read_histogram + each.write_histogram for each in batch)
            (extent,) = samples.extents(np.frombuffer(numbers, ROW)["numbers"].astype(float))
            samples.add(db, [samples.LooseBlock(str(steps[key[0]]), host, *extent, numbers, data)])


def _sample_row(assignment: int, own: records.SampleRecord) -> bytes:
    times = own.start_at, own.end_at, own.own_s, own.cpu_ms
    read = own.read_ios, own.read_bytes, own.read_latency_ns
    write = own.write_ios, own.write_bytes, own.write_latency_ns
    lengths = len(own.read_histogram), len(own.write_histogram), 0, 0
    numbers = *times, *read, *write, own.errors, *[0] * 6
    return blocks.ROW.pack(assignment, own.sequence, own.ramping, *numbers, *lengths)


def _add_recordings(db: Connection, archive: Reader, campaign_id: str) -> None:
    ids = _Ids(archive, "recording")
    for each in archive.lines(records.RECORDINGS, records.RecordingRecord):
        stopped_at = each.stopped_at or now(db)
        row = _row(each, "recording", campaign_id=campaign_id, stopped_at=stopped_at)
        ids[each.recording] = _add_one(db, "recordings", row)
    found = archive.lines(records.HOST_SAMPLES, records.HostSampleRecord)
    host_samples.insert(db, (_host_sample(archive, ids[s.recording], s.body) for s in found))
    host_samples.pack(db, [cast(int, recording) for recording in ids.values()])


def _host_sample(archive: Reader, recording: object, body: Mapping[str, Any]) -> Row:
    try:
        (sample,) = counters.split(counters.pack_json({**body, "recording": recording}))
        return row_of(*sample)
    except ValueError as problem:
        archive.refuse(f"a sample of a host's counters can't be read: {problem}")


class _Ids(dict[object, object]):
    """This database's id for each of the archive's numbers."""

    def __init__(self, archive: Reader, what: str) -> None:
        self._archive, self._what = archive, what

    def __missing__(self, key: object) -> NoReturn:
        self._archive.refuse(f"a record names the {self._what} {key}, which is missing")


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
