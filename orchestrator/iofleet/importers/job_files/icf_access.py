"""One Iometer access specification as the pattern of a test."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from iofleet.importers import iometer_values
from iofleet.importers.job_files.icf_syntax import AccessSpec
from iofleet.importers.job_files.model import DraftTest, Position, size_text

# Iometer asks the disk; the file doesn't say.
SECTOR = 512


class _AccessLine(NamedTuple):
    size: int
    share: int
    reads: int
    random: int
    delay: int
    burst: int
    align: int
    reply: int


def go_without(
    name: str, what: str, place: Position, load: DraftTest, ignored: Collection[str]
) -> None:
    if name not in ignored:
        raise place.error(f"{what}, which a spec can't say; go without it: --ignore {name}")
    load.notes.append(f"Left out with --ignore {name}, so the load differs from Iometer's: {what}.")


def pattern_of(spec: AccessSpec, ignored: Collection[str]) -> DraftTest:
    place, called = spec.lines.place, f'"{spec.name[:80]}"'
    lines = [_AccessLine(*spec.lines.numbers(8, row)) for row in spec.lines.rows]
    lines = [line for line in lines if line.share]
    if not lines:
        raise place.error(f"{called} is empty, or defined twice in different ways; mend it")
    if sum(line.share for line in lines) != 100 or any(max(x.reads, x.random) > 100 for x in lines):
        raise place.error(f"the percentages of {called} don't make 100; mend them")
    load = DraftTest(spec.name, place)
    if any(line.delay for line in lines):
        go_without("delay", f"{called} has a delay between bursts", place, load, ignored)
    if any(line.reply for line in lines):
        go_without("reply", f"{called} has a reply to each I/O", place, load, ignored)
    sizes: Counter[int] = Counter()
    read_shares: Counter[int] = Counter()
    for line in lines:
        sizes[line.size] += line.share
        read_shares[line.size] += line.share * line.reads
    if len(lines) > 1 and any(line.burst > 1 for line in lines):
        go_without("burst", f"{called} keeps to one line for a burst", place, load, ignored)
    reads, random = (
        round(sum(line.share * getattr(line, name) for line in lines) / 100)
        for name in ("reads", "random")
    )
    if any(read_shares[size] != reads * share for size, share in sizes.items()) or any(
        line.random != random for line in lines
    ):
        what = f"the lines of {called} each have their own % reads or % random, not their mean"
        go_without("lines", what, place, load, ignored)
    load.values |= iometer_values.pattern(reads, random)
    if "rwmixread" in load.values and random < 100:
        load.notes.append("Sequential reads and writes each keep their own position in fio.")
    if len(sizes) == 1:
        load.values["bs"] = size_text(lines[0].size)
    else:
        load.values["bssplit"] = ":".join(f"{size_text(s)}/{share}" for s, share in sizes.items())
    alignments = {line.align or SECTOR for line in lines}
    alignment = min(alignments)
    if len(alignments) > 1 or (random < 100 and any(size % alignment for size in sizes)):
        what = f"{called} has alignments that differ by line or leave gaps"
        go_without("align", what, place, load, ignored)
    if random:
        load.values |= {"blockalign": size_text(alignment), "norandommap": True}
        load.remarks["norandommap"] = "Iometer draws each offset afresh"
        if not all(line.align for line in lines):
            load.remarks["blockalign"] = "on sector boundaries"
    return load
