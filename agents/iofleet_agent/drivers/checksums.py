"""How fio is made to write and check checksums, and what it says of them. Nothing here does I/O.

The read-back can't find a lost overwrite, a write that was torn between units, or data from the
same offset of another target.
"""

from __future__ import annotations

import errno
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.options import (
    block_sizes,
    by_direction,
    pattern_of,
    skipped_bytes,
    trims,
)
from iofleet_agent.drivers.base import DriverError, JobStats

# No device tears a write within 512 bytes, so writes that overlap leave only whole units. Being
# the same everywhere, it needs no agreement between a fill, the loads and the read-back.
UNIT_BYTES = 512
MOST_MISMATCHES = 5

_HEADERS = ("verify=crc32c", f"verify_interval={UNIT_BYTES}", "verify_state_save=0")
# With do_verify, fio keeps a record of every write. It fills each buffer anew for its checksums.
WRITE_LINES = (*_HEADERS, "do_verify=0", "refill_buffers=0")
# Unless it is fatal, fio forgets a wrong checksum when the block's next unit is right.
READ_LINES = (*_HEADERS, "verify_fatal=1")
_NEVER = 2**30
_ENDLESS_BYTES = 2**60

_PLACE = re.compile(r"at file (\S+) offset ([0-9]+), length")
_REASONS = (
    ("bad magic header 0,", "zeros where a checksum should be"),
    ("bad magic header", "data without a checksum"),
    ("bad header offset", "data that belongs at another offset"),
)
# Each is how the headers from one side of fio 3.41 look to a fio from the other.
_OTHER_FORMAT = re.compile(r"unsupported header version 5,|bad header crc 0,")


def load_lines(options: Mapping[str, str], *, alone: bool) -> list[str]:
    """For a job that writes, `alone` if no other does. Raises InputError if it can't have them."""
    if trims(options):
        raise InputError("trims would erase the checksums; leave out verify")
    blocks = "bssplit" if "bssplit" in options else "bs"
    lengths = [(blocks, size) for size in block_sizes(options)]
    lengths += [
        (name, int(length))
        for name in ("blockalign", "offset", "offset_increment")
        for length in by_direction(options.get(name, "")).values()
    ]
    lengths.append(("the stride", skipped_bytes(options)))
    for name, length in lengths:
        require_whole_units(name, length)
    for name in ("dedupe_percentage", "buffer_compress_percentage"):
        if int(options.get(name, 0)):
            raise InputError(
                f"checksums change the data, so {name} would not hold; leave out one of the two"
            )
    if options.get("ioengine") == "mmap" and not alone:
        raise InputError(
            "jobs that write through mmap can tear each other's checksums; use another ioengine, "
            "or a single job"
        )
    # With checksums, fio drains its queue and starts over each time it has moved `size` bytes.
    lines = list(WRITE_LINES)
    if pattern_of(options["rw"]) == "rw":
        # Reads and writes both count, so neither would reach the end. A backlog doubles the pass,
        # and without do_verify it stays empty.
        lines.append(f"verify_backlog={_NEVER}")
    elif options["rw"].startswith("rand") and (
        options.get("norandommap") == "1"
        or options.get("random_distribution", "random") != "random"
    ):
        lines.append(f"io_size={_ENDLESS_BYTES}")
    return lines


def in_one_pass(options: Mapping[str, str]) -> dict[str, str]:
    """For a job that writes and goes on after errors, since fio ends it after a pass of only those.

    Only a random job without a map has passes of any length. It may take no offset at random.
    """
    changed = {**options, "norandommap": "1"}
    if options["rw"].startswith("rand"):
        return changed
    if skipped_bytes(options):
        raise InputError("a sequential stride can't have both verify and faults; leave one out")
    return {**changed, "rw": f"rand{options['rw']}", "percentage_random": "0"}


def require_whole_units(what: str, length: int) -> None:
    if length % UNIT_BYTES:
        raise InputError(
            f"{what} is {length:,} bytes, and a checksum covers {UNIT_BYTES}; use a multiple of "
            "that, or do without verify"
        )


def mismatches(
    paths: Mapping[str, str], jobs: Sequence[JobStats], said: Iterable[str]
) -> dict[str, str]:
    """The first of each damaged target, by path. `paths` has each job's, by the job's name.

    Empty if a read failed as well. Raises DriverError if this fio can't judge the checksums.
    """
    lines = list(said)
    # A drive's own protection check fails with the same errno, but as an I/O error.
    if any("io_u error" in line for line in lines):
        return {}
    if any(job.error not in (0, errno.EILSEQ) for job in jobs):
        return {}
    found = {
        paths[job.name]: f"{paths[job.name]}: wrong checksum"
        for job in jobs
        if job.error and job.name in paths
    }
    if any(_OTHER_FORMAT.search(line) for line in lines):
        raise DriverError(
            "the checksums seem to be another fio's, as their format changed in 3.41; fill, load "
            "and read back with the same version"
        )
    for offset, file, words in sorted(_complaints(lines), reverse=True):
        # A job without a filename calls its target JOB.0.0.
        path = paths.get(file.removesuffix(".0.0"), file)
        if path in paths.values():
            # Two jobs' words may run together, and then the reason may be the other one's.
            reasons = (why for key, why in _REASONS if key in words and words.count("verify:") == 1)
            found[path] = f"{path} at byte {offset:,}: {next(reasons, 'wrong checksum')}"
    return found


def _complaints(lines: Iterable[str]) -> Iterator[tuple[int, str, str]]:
    """fio prints a reason and its place apart, so another line's end may come between them."""
    words = ""
    for line in lines:
        words += line
        if places := _PLACE.findall(line):
            yield from ((int(offset), path, words) for path, offset in places)
            words = ""
