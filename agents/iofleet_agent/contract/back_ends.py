"""What a storage system says of itself. Whatever can't be read is None or left out, never 0."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

# The ways in which a back end can be other than clean and idle.
CONDITIONS = ("degraded", "recovering", "scrubbing", "unhealthy")
# The workers of a host that names a back end have this label, with its kind.
LABEL = "back_end"


@dataclass(frozen=True)
class Pool:
    """A Ceph pool, or a RAID array."""

    name: str
    # One of the two is set: whole copies, or the data and parity blocks in a stripe.
    replicas: Optional[int] = None
    erasure_coding: Optional[list[int]] = None
    # The paths of this host's targets that it was found to hold, though they name no pool.
    targets: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BackEndFacts:
    # As in the workers file: ceph or md.
    kind: str
    # The same on every host that asks the same system.
    id: Optional[str] = None
    version: Optional[str] = None
    # Those that hold this host's targets.
    pools: list[Pool] = field(default_factory=list)
    # What bears on its speed, by its own names.
    settings: dict[str, str] = field(default_factory=dict)
    # Of the whole system.
    cache_bytes: Optional[int] = None
    # Why it could not be asked, and the fix.
    problem: Optional[str] = None
    # Which of `pools` holds the targets that show none.
    default_pool: Optional[str] = None
    # All that store its data, on any host, such as "osd.3"; and those that this host watches.
    stores: list[str] = field(default_factory=list)
    watched: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scrub:
    """One that has ended. Where its length is not known, `start_at` is the earliest likely."""

    # Such as a placement group.
    part: str
    deep: bool
    start_at: float
    end_at: float


@dataclass(frozen=True)
class BackEndState:
    """One reading."""

    at: float
    # Some of CONDITIONS, each with its evidence in words. Empty if it was clean.
    conditions: dict[str, str] = field(default_factory=dict)
    # Those that it has of: degraded_objects, misplaced_objects, recovery_bytes_per_s,
    # recovery_objects_per_s, scrubbing_parts, read_iops, write_iops.
    figures: dict[str, float] = field(default_factory=dict)
    # Why it could not be asked. The reading then says nothing.
    problem: Optional[str] = None
    # A back end hears of its parts late, so the reading may show a moment this long before `at`.
    lag_s: float = 0.0
    # Those whose end came to light since the reading before. They make this one `scrubbing`.
    scrubs: list[Scrub] = field(default_factory=list)
    # No later reading will bring news from before this time.
    complete_until_at: Optional[float] = None
