"""The allow-list of fio options. Nothing else, and no other text, reaches a job file."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Union

from iofleet_agent.contract.drivers import DRIVERS
from iofleet_agent.contract.errors import InputError, suggestion
from iofleet_agent.contract.units import parse_count, parse_flag, parse_microseconds, parse_size

Value = Union[bool, int, str]
Parser = Callable[[str], Value]

READ_PATTERNS = ("read", "randread")
WRITE_PATTERNS = ("write", "randwrite")
MIXED_PATTERNS = ("rw", "randrw")
# The C library serves posixaio's requests for one file in turn.
SYNCHRONOUS_ENGINES = ("sync", "psync", "pvsync", "pvsync2", "posixaio", "mmap", "null")
ASYNCHRONOUS_ENGINES = ("libaio", "io_uring")
DEFAULT_BLOCK_BYTES = 4096
# fio rejects these with any other engine.
ENGINE_OPTIONS = {
    "hipri": ("io_uring", "pvsync2"),
    "fixedbufs": ("io_uring",),
    "registerfiles": ("io_uring",),
    "sqthread_poll": ("io_uring",),
}


def _choice(*names: str, **aliases: str) -> Parser:
    def parse(text: str) -> Value:
        name = aliases.get(text.strip().lower(), text.strip().lower())
        if name not in names:
            raise ValueError(f"is not allowed; {suggestion(name, names)}")
        return name

    return parse


def within(parser: Callable[[str], int], low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        value = parser(text)
        if not low <= value <= high:
            raise ValueError(f"is out of range; use {low:,} to {high:,}")
        return value

    return parse


def _matching(pattern: str, example: str) -> Parser:
    def parse(text: str) -> Value:
        if not re.fullmatch(pattern, text.strip().lower()):
            raise ValueError(f"is not understood; write it like {example}")
        return text.strip().lower()

    return parse


_percent = within(lambda text: parse_count(text.strip().removesuffix("%")), 0, 100)
_block_size = within(parse_size, 512, 2**30)
_iops = within(parse_count, 1, 10**9)
_depth = within(parse_count, 1, 65536)


def block_split(text: str) -> list[tuple[int, int]]:
    """The (bytes, percent) pairs of a `bssplit`."""
    try:
        pairs = [part.split("/") for part in text.split(":")]
        split = [(_block_size(size), _percent(share)) for size, share in pairs]
    except ValueError:
        raise ValueError("is not a split of block sizes; write 8k/90:32k/10") from None
    if sum(share for _, share in split) != 100:
        raise ValueError("has shares that don't add up to 100; write 8k/90:32k/10")
    return split


def _iops_by_direction(text: str) -> Value:
    """One rate for each direction alike, or READS,WRITES."""
    reads, comma, writes = text.partition(",")
    if not comma:
        return _iops(text)
    if not re.fullmatch(r"[0-9]+,[0-9]+", text):
        raise ValueError("is not a rate of reads and one of writes; write 700,300")
    return f"{_iops(reads)},{_iops(writes)}"


def _pause_us(text: str) -> int:
    """A bare number is microseconds, as in fio."""
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else round(parse_microseconds(text))


# What a spec may set. Each parser returns plain bytes and numbers, and accepts its own output.
SPEC_OPTIONS: Mapping[str, Parser] = {
    "rw": _choice(*READ_PATTERNS, *WRITE_PATTERNS, *MIXED_PATTERNS, readwrite="rw"),
    "bs": _block_size,
    "bssplit": lambda text: ":".join(f"{size}/{share}" for size, share in block_split(text)),
    "blockalign": _block_size,
    "iodepth": _depth,
    "iodepth_batch_submit": _depth,
    "iodepth_batch_complete_min": within(parse_count, 0, 65536),
    "iodepth_batch_complete_max": _depth,
    "iodepth_low": _depth,
    "numjobs": within(parse_count, 1, 2048),
    "rwmixread": _percent,
    "percentage_random": _percent,
    "random_distribution": _matching(
        r"random|(zipf|pareto|normal):[0-9]{1,3}(\.[0-9]{1,6})?|zoned(:[0-9]{1,3}/[0-9]{1,3}){1,64}",
        "zipf:1.2 or zoned:95/5:5/95",
    ),
    "ioengine": _choice(*ASYNCHRONOUS_ENGINES, *SYNCHRONOUS_ENGINES, *DRIVERS),
    "direct": parse_flag,
    "sync": parse_flag,
    "fsync": within(parse_count, 0, 10**9),
    "fdatasync": within(parse_count, 0, 10**9),
    "invalidate": parse_flag,
    "randrepeat": parse_flag,
    "norandommap": parse_flag,
    "rate_iops": _iops,
    "rate": within(parse_size, 512, 2**40),
    "rate_process": _choice("linear", "poisson"),
    "offset": within(parse_size, 0, 2**62),
    "size": within(parse_size, 512, 2**62),
    "refill_buffers": parse_flag,
    "buffer_compress_percentage": _percent,
    "dedupe_percentage": _percent,
    "buffer_compress_chunk": within(parse_size, 0, 2**30),
    "scramble_buffers": parse_flag,
    "zero_buffers": parse_flag,
    "randseed": within(parse_count, 0, 2**63 - 1),
    "random_generator": _choice("tausworthe", "tausworthe64", "lfsr"),
    "fadvise_hint": _choice("0", "1", "random", "sequential"),
    # A job that sleeps holds up the snapshots, so a pause stays well under their interval.
    "thinktime": within(_pause_us, 0, 250_000),
    "thinktime_blocks": within(parse_count, 1, 10**9),
    "cpus_allowed": _matching(r"[0-9]{1,4}(,[0-9]{1,4})*", "0,1,2"),
    "cpus_allowed_policy": _choice("shared", "split"),
    **dict.fromkeys(ENGINE_OPTIONS, parse_flag),
}

# What the orchestrator's planner may add.
JOB_OPTIONS: Mapping[str, Parser] = {
    **SPEC_OPTIONS,
    "rate_iops": _iops_by_direction,
    "offset_increment": within(parse_size, 0, 2**62),
}


def job_line(name: str, value: Value) -> str:
    """One option as fio reads it. The value is parsed again, whoever sent it."""
    if name not in JOB_OPTIONS:
        raise InputError(f'the fio option "{name}" is not allowed by this agent; upgrade it')
    try:
        checked = JOB_OPTIONS[name](str(value))
    except ValueError as problem:
        raise InputError(f'{name} "{value}" {problem}') from None
    return f"{name}={int(checked) if isinstance(checked, bool) else checked}"


def writes(options: Mapping[str, Value]) -> bool:
    """Whether fio would open the target for writing. A mix with 100% reads still does."""
    return options.get("rw") not in READ_PATTERNS


def block_shares(options: Mapping[str, Value]) -> list[tuple[int, float]]:
    """Each block size in bytes, with its share of the I/Os."""
    if "bssplit" in options:
        return [(size, share / 100) for size, share in block_split(str(options["bssplit"]))]
    return [(int(options.get("bs", DEFAULT_BLOCK_BYTES)), 1.0)]


def block_sizes(options: Mapping[str, Value]) -> set[int]:
    return {size for size, _ in block_shares(options)}


def mean_block_bytes(options: Mapping[str, Value]) -> float:
    return sum(size * share for size, share in block_shares(options))


def direction_shares(options: Mapping[str, Value]) -> list[float]:
    """The share of the I/Os that each direction in use has, reads first."""
    reads = int(options.get("rwmixread", 50)) / 100 if options["rw"] in MIXED_PATTERNS else 1.0
    return [share for share in (reads, 1 - reads) if share]


def direction_iops(options: Mapping[str, Value]) -> list[float]:
    """What one job is asked for in each direction in use, reads first. Empty without a rate.

    Each direction keeps to its own rate whatever `rwmixread` says, so a mix does their sum.
    """
    if "rate" in options:
        rates = [int(options["rate"]) / mean_block_bytes(options)]
    elif "rate_iops" in options:
        rates = [float(rate) for rate in str(options["rate_iops"]).split(",")]
    else:
        return []
    return rates if len(rates) > 1 else rates * len(direction_shares(options))
