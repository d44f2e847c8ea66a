"""Reads a step's samples host by host, since those of a long or large one don't fit in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from iofleet.model.members import Member
from iofleet.store import assignments, samples
from iofleet.store.assignments import AssignmentState
from iofleet.store.database.pool import Connection


class Load(NamedTuple):
    member: Member
    state: AssignmentState
    # None if it has sent none.
    samples: samples.LoadSamples | None
    # The ids of its host's packs.
    packs: list[int]


def loads_of(db: Connection, step_id: str, members: Sequence[Member]) -> Iterator[Load]:
    """Each assignment, in the order of the names of its host and its worker."""
    by_id = {member.id: member for member in members}
    listed = [(by_id[each.worker_id], each) for each in assignments.progress_of_step(db, step_id)]
    listed.sort(key=lambda pair: (pair[0].host, pair[0].name))
    for host, own in groupby(listed, lambda pair: pair[0].host):
        read = samples.of_host(db, step_id, host)
        for member, state in own:
            yield Load(member, state, read.loads.pop(state.id, None), read.packs)
