"""What a fill or a read-back has yet to cover, by fio's own counts. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from iofleet_agent.contract.errors import InputError
from iofleet_agent.drivers.base import DriverError, Extent, JobStats
from iofleet_agent.drivers.jobfile import Span, fill_name

BLOCK_BYTES = 1024 * 1024
_MOST_BLOCK_BYTES = 64 * BLOCK_BYTES
# A file system may need this alignment for O_DIRECT, whatever its disk's sectors are.
_PAGE_BYTES = 4096


def block_size(wanted_bytes: int | None) -> int:
    """Raises InputError if a fill can't use blocks of that size."""
    if wanted_bytes is None:
        return BLOCK_BYTES
    if not 0 < wanted_bytes <= _MOST_BLOCK_BYTES or wanted_bytes % _PAGE_BYTES:
        raise InputError(
            f"a fill can't use blocks of {wanted_bytes:,} bytes; use a multiple of 4k, up to 64M"
        )
    return wanted_bytes


def plan(extents: Sequence[Extent], block_bytes: int = BLOCK_BYTES) -> list[Span]:
    """fio writes only whole blocks, so what is left over at the end is a block of its own."""
    spans = []
    for extent in extents:
        tail = extent.size_bytes % block_bytes
        body = extent.size_bytes - tail
        if body:
            spans.append(Span(extent.path, 0, body, block_bytes, extent.direct))
        if tail:
            aligned = tail % max(extent.sector_bytes, _PAGE_BYTES) == 0
            spans.append(Span(extent.path, body, tail, tail, extent.direct and aligned))
    return spans


def remaining(
    spans: Sequence[Span], jobs: Sequence[JobStats], name: str, *, reading: bool = False
) -> list[Span]:
    """What is left after a chunk. Raises DriverError if the counts prove no progress.

    A job goes in order, so if every I/O that it issued was completed in full, there is no gap.
    """
    moved = {job.name: job.read if reading else job.write for job in jobs}
    nothing, ios = ("read nothing of", "reads of") if reading else ("wrote nothing to", "writes to")
    left = []
    for number, span in enumerate(spans):
        done = moved.get(fill_name(number))
        if done is None or not done.bytes:
            raise DriverError(f"{name} {nothing} {span.path}; check the target")
        whole = done.ios == done.issued and done.bytes == done.ios * span.block_bytes
        if not whole or done.short or done.bytes > span.length:
            raise DriverError(
                f"{name} completed {done.ios:,} of {done.issued:,} {ios} {span.path}, "
                f"{done.bytes:,} bytes in all, which may leave gaps; check the target and its space"
            )
        if done.bytes < span.length:
            left.append(
                replace(span, offset=span.offset + done.bytes, length=span.length - done.bytes)
            )
    return left
