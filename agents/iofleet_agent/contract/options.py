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
TRIM_PATTERNS = ("trim", "randtrim")
# Each block is trimmed, and then written.
TRIM_WRITE_PATTERNS = ("trimwrite", "randtrimwrite")
PATTERNS = (*READ_PATTERNS, *WRITE_PATTERNS, *MIXED_PATTERNS, *TRIM_PATTERNS, *TRIM_WRITE_PATTERNS)
# In fio's order.
DIRECTIONS = ("read", "write", "trim")
# These may differ by direction. The value is then READ,WRITE,TRIM, with gaps for those not set.
DIRECTED_OPTIONS = ("bs", "bssplit", "blockalign", "rate", "rate_iops")
# In a spec, these may be a percentage of a target. The planner turns that into bytes.
RANGE_OPTIONS: Mapping[str, int] = {"size": 512, "offset": 0, "offset_increment": 0}
FLUSH_OPTIONS = ("fdatasync", "fsync")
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
    "atomic": (*ASYNCHRONOUS_ENGINES, "pvsync2"),
    **dict.fromkeys(
        ("cmdprio", "cmdprio_class", "cmdprio_percentage", "cmdprio_bssplit"), ASYNCHRONOUS_ENGINES
    ),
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
_NODES = r"(all|[0-9]{1,3}([-,][0-9]{1,3}){0,63})"
# For one direction: each size in bytes with its percentage, and perhaps its class, level and hint.
_PRIORITIES = r"[0-9]{3,10}(/[0-9]{1,4}){1,4}(:[0-9]{3,10}(/[0-9]{1,4}){1,4}){0,63}"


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


def _pattern(text: str) -> Value:
    """A stride may follow: the bytes to skip after each I/O, or the I/Os from a random offset."""
    name, colon, stride = text.strip().partition(":")
    pattern = str(_choice(*PATTERNS, readwrite="rw")(name))
    if not colon:
        return pattern
    try:
        if pattern.startswith("rand"):
            run = within(parse_count, 1, 2**31 - 1)(stride)
            return pattern if run == 1 else f"{pattern}:{run}"
        sign = "-" if stride.startswith("-") else ""
        skip = within(parse_size, 0, 2**50)(stride.removeprefix(sign))
    except ValueError:
        raise ValueError(
            "has no stride after its colon; write read:4k to skip 4k after each read, or "
            "randread:8 for 8 reads from each random offset"
        ) from None
    return f"{pattern}:{sign}{skip}" if skip else pattern


def _bytes_or_percent(least_bytes: int) -> Parser:
    def parse(text: str) -> Value:
        if not text.strip().endswith("%"):
            return within(parse_size, least_bytes, 2**62)(text)
        low, high = (1, 100) if least_bytes else (0, 99)
        share = text.strip()[:-1].strip()
        if not re.fullmatch("[0-9]{1,3}", share) or not low <= int(share) <= high:
            raise ValueError(f"is not a whole percentage from {low}% to {high}%; write one")
        return f"{int(share)}%" if int(share) else 0

    return parse


def by_direction(value: Value) -> dict[str, str]:
    """Of one of DIRECTED_OPTIONS. A single value holds for all directions."""
    parts = str(value).split(",")
    parts *= len(DIRECTIONS) if len(parts) == 1 else 1
    return {direction: part for direction, part in zip(DIRECTIONS, parts) if part}


def directed(values: Mapping[str, Value]) -> str:
    """The reverse of `by_direction`."""
    parts = [str(values.get(direction, "")) for direction in DIRECTIONS]
    return ",".join(parts if parts[-1] else parts[:-1])


def _directed(parser: Parser) -> Parser:
    def parse(text: str) -> Value:
        if "," not in text:
            return parser(text)
        if text.count(",") >= len(DIRECTIONS) or not by_direction(text):
            raise ValueError("is not a value for each of reads, writes and trims")
        return directed({way: parser(part) for way, part in by_direction(text).items()})

    return parse


def _pause_us(text: str) -> int:
    """A bare number is microseconds, as in fio."""
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else round(parse_microseconds(text))


# What a spec may set, for all directions or for one. Each parser returns plain bytes and numbers,
# and accepts its own output.
SPEC_OPTIONS: Mapping[str, Parser] = {
    "rw": _pattern,
    "rw_sequencer": _choice("sequential", "identical"),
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
    **{name: _bytes_or_percent(least) for name, least in RANGE_OPTIONS.items()},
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
    **dict.fromkeys(("hipri", "fixedbufs", "registerfiles", "sqthread_poll", "atomic"), parse_flag),
    "numa_cpu_nodes": _matching(_NODES, "0 or 0-1"),
    "numa_mem_policy": _matching(rf"default|local|(prefer|bind|interleave):{_NODES}", "bind:0"),
    **dict.fromkeys(("prioclass", "cmdprio_class"), within(parse_count, 1, 3)),
    **dict.fromkeys(("prio", "cmdprio"), within(parse_count, 0, 7)),
    "cmdprio_percentage": _percent,
    "cmdprio_bssplit": _matching(rf"{_PRIORITIES}(,{_PRIORITIES})?", "65536/100:1048576/0"),
    "dedupe_mode": _choice("repeat", "working_set"),
    "dedupe_working_set_percentage": _percent,
    "dedupe_global": parse_flag,
}

# What the orchestrator's planner may send.
JOB_OPTIONS: Mapping[str, Parser] = {
    **SPEC_OPTIONS,
    **{name: _directed(SPEC_OPTIONS[name]) for name in DIRECTED_OPTIONS},
    **{name: within(parse_size, least, 2**62) for name, least in RANGE_OPTIONS.items()},
    # It keeps fio from timing flushes. No other completion latency is used.
    "disable_clat": parse_flag,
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


def pattern_of(rw: object) -> str:
    """A value of `rw` without its stride."""
    return str(rw).partition(":")[0]


def skipped_bytes(options: Mapping[str, Value]) -> int:
    """After each I/O of a sequential job. It is negative for one that goes back."""
    pattern, _, stride = str(options["rw"]).partition(":")
    return 0 if pattern.startswith("rand") else int(stride or 0)


def writes(options: Mapping[str, Value]) -> bool:
    """Whether fio would open the target for writing. Trims do, as does a mix with 100% reads."""
    return pattern_of(options.get("rw")) not in READ_PATTERNS


def trims(options: Mapping[str, Value]) -> bool:
    return "trim" in directions(options)


def flush_option(options: Mapping[str, Value]) -> str | None:
    """The one that makes the load flush, if it does."""
    given = (name for name in FLUSH_OPTIONS if int(options.get(name, 0)))
    return next(given, None) if "write" in directions(options) else None


def directions(options: Mapping[str, Value]) -> list[str]:
    """Those in which the load does I/O."""
    extra = ["trim"] if pattern_of(options.get("rw")) in TRIM_WRITE_PATTERNS else []
    return [*direction_shares(options), *extra]


def direction_shares(options: Mapping[str, Value]) -> dict[str, float]:
    """The share of the I/Os that each direction has. Trims that go before writes are left out."""
    pattern = pattern_of(options.get("rw", "read"))
    if pattern in TRIM_PATTERNS:
        return {"trim": 1.0}
    reads = float(pattern in READ_PATTERNS)
    if pattern in MIXED_PATTERNS:
        reads = int(options.get("rwmixread", 50)) / 100
    return {way: share for way, share in (("read", reads), ("write", 1 - reads)) if share}


def block_shares(options: Mapping[str, Value], direction: str) -> list[tuple[int, float]]:
    """Each block size in bytes, with its share of the direction's I/Os."""
    name = "bssplit" if "bssplit" in options else "bs"
    value = by_direction(options.get(name, DEFAULT_BLOCK_BYTES)).get(direction)
    if value is None:
        raise InputError(f"{name} has no value for {direction}s; give it one")
    if name == "bssplit":
        return [(size, share / 100) for size, share in block_split(value)]
    return [(int(value), 1.0)]


def block_sizes(options: Mapping[str, Value], direction: str | None = None) -> set[int]:
    """Of one direction, or of all that are in use."""
    ways = [direction] if direction else directions(options)
    return {size for way in ways for size, _ in block_shares(options, way)}


def mean_block_bytes(options: Mapping[str, Value], direction: str) -> float:
    return sum(size * share for size, share in block_shares(options, direction))


def direction_iops(options: Mapping[str, Value]) -> dict[str, float]:
    """What one job is held to, in each of `direction_shares` that has a rate limit.

    Each direction keeps to its own rate whatever `rwmixread` says, so a mix does their sum.
    """
    name = "rate" if "rate" in options else "rate_iops"
    rates = by_direction(options.get(name, ""))
    return {
        way: int(rates[way]) / (mean_block_bytes(options, way) if name == "rate" else 1)
        for way in direction_shares(options)
        if way in rates
    }
