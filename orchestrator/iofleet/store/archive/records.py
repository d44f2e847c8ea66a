"""The records of an archive, as docs/reference/formats.md lists them.

Old archives have to open in every later release. So a field that is added needs a default, and one
whose meaning changes needs a new FORMAT_VERSION and a conversion on reading. Unknown fields are
ignored. A field has the name of its column; a column that is not named here is never exported.
"""

from __future__ import annotations

import base64
import zlib
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_validator,
)

from iofleet.store import rollups
from iofleet_agent.contract import histogram

CAMPAIGN = "data/campaign.json"
STEPS = "data/steps.jsonl"
ASSIGNMENTS = "data/assignments.jsonl"
SAMPLES = "data/samples.jsonl"
SERIES = "data/series.jsonl"
RECORDINGS = "data/recordings.jsonl"
HOST_SAMPLES = "data/host-samples.jsonl"
EVENTS = "data/events.jsonl"
# Only where a step had any.
ACTIONS = "data/actions.jsonl"

_YEAR_3000 = 32_503_680_000
_MOST_INFLATED_BYTES = 256 * 2**20


def _decoded(value: object) -> object:
    return base64.b64decode(value, validate=True) if isinstance(value, str) else value


def _histogram(packed: bytes) -> bytes:
    histogram.layout(packed)
    return packed


def _inflated_size(packed: bytes) -> int:
    inflater = zlib.decompressobj()
    try:
        size = len(inflater.decompress(packed, _MOST_INFLATED_BYTES))
    except zlib.error:
        raise ValueError("not deflated data") from None
    if not inflater.eof:
        raise ValueError("cut short, or too large")
    return size


def _intervals(packed: bytes) -> bytes:
    if _inflated_size(packed) % 80:
        raise ValueError("not whole intervals")
    return packed


def _histograms(packed: bytes) -> bytes:
    _inflated_size(packed)
    for each in rollups.unpack_histograms(packed):
        histogram.layout(each)
    return packed


Blob = Annotated[
    bytes, BeforeValidator(_decoded), PlainSerializer(lambda data: base64.b64encode(data).decode())
]
Histogram = Annotated[Blob, AfterValidator(_histogram)]
Moment = Annotated[float, Field(ge=0, lt=_YEAR_3000)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Number = Annotated[int, Field(ge=0, lt=2**31)]
Column = list[float | None]
# What the result's own types check once it is stored: see web/archive_check.py.
Object = dict[str, Any]


class Record(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class CampaignRecord(Record):
    id: str = Field(pattern=r"^[0-9A-Za-z]{1,64}$")
    name: str
    version: str
    source: str
    spec: Object
    members: list[Object]
    clusters: list[str]
    notes: list[str]
    status: Literal["completed", "failed", "cancelled"]
    error: str | None
    refused: bool
    inspected: bool
    created_at: Moment
    queued_at: Moment
    started_at: Moment | None
    cancelled_at: Moment | None
    finished_at: Moment | None
    tags: dict[str, str]
    baseline_id: str | None
    comparison: Object | None
    imported: Object | None
    missed: bool = False


class StepRecord(Record):
    number: Number
    attempt: Number
    plan: Object
    shape: Object
    status: Literal["completed", "incomplete", "failed", "cancelled"]
    error: str | None
    started_at: Moment
    loaded_at: Moment | None
    rounds: list[float]
    warmed_at: Moment | None
    window_start_at: Moment | None
    stopped_at: Moment | None
    finished_at: Moment | None
    summary: Object | None
    breakdown: Object | None


class AssignmentRecord(Record):
    step: Number
    worker_id: Count
    action: str
    body: Object
    group_name: str | None
    delay_s: float
    start_by_at: Moment | None
    stopped: bool
    first_at: Moment | None
    last_at: Moment | None
    outcome: Object | None
    presumed: bool
    intervals: Annotated[Blob, AfterValidator(_intervals)] | None
    read_histogram: Histogram | None
    write_histogram: Histogram | None
    trim_histogram: Histogram | None = None
    flush_histogram: Histogram | None = None


class SampleRecord(Record):
    """Only read: earlier releases wrote these for a step that was not rolled up."""

    step: Number
    worker_id: Count
    sequence: Number
    start_at: Moment
    end_at: Moment
    own_s: float
    cpu_ms: Count
    ramping: bool
    read_ios: Count
    read_bytes: Count
    read_latency_ns: float
    read_histogram: Histogram
    write_ios: Count
    write_bytes: Count
    write_latency_ns: float
    write_histogram: Histogram
    errors: Count = 0

    @model_validator(mode="after")
    def _runs_forwards(self) -> Self:
        if self.end_at < self.start_at:
            raise ValueError("it ends before it starts")
        return self


class SeriesRecord(Record):
    step: Number
    scope: Literal["cluster", "host", "worker"]
    name: str
    host: str | None
    start_at: int = Field(ge=0, lt=_YEAR_3000)
    workers: list[float]
    iops: Column
    read_iops: Column
    write_iops: Column
    bytes_per_s: Column
    mean_us: Column
    p50_us: Column | None
    p99_us: Column | None
    errors: Column | None = None
    lag_s: Column | None = None
    trim_iops: Column | None = None
    flush_iops: Column | None = None
    histograms: Annotated[Blob, AfterValidator(_histograms)] | None

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        if len({len(value) for value in vars(self).values() if isinstance(value, list)}) > 1:
            raise ValueError("its columns differ in length")
        return self


class RecordingRecord(Record):
    recording: Number
    host_name: str
    before: Object | None
    after: Object | None
    stopped_at: Moment | None


class HostSampleRecord(Record):
    recording: Number
    end_at: Moment
    body: Object


class ActionRecord(Record):
    step: Number
    role: Literal["before", "fault", "after"]
    turn: Number
    name: str
    host: str
    affects: list[str]
    has_undo: bool
    timeout_s: float
    start_at: Moment
    start_by_at: Moment
    hold_s: float
    called_off_at: Moment | None
    result: Object | None
    settled: bool
    released_at: Moment | None
    healed_at: Moment | None


class EventRecord(Record):
    at: Moment
    text: str
