"""One fio job's pattern, engine and pace, as the options of a test."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from iofleet.importers import fio_values
from iofleet.importers.job_files import fio_options
from iofleet.importers.job_files.fio_settings import FioJob, JobOption
from iofleet.importers.job_files.fio_timing import time_us
from iofleet.importers.job_files.model import ByDirection, DraftTest, size_text
from iofleet.specs.loads import NEEDS, is_synchronous
from iofleet_agent.contract import options
from iofleet_agent.contract.units import parse_size

T = TypeVar("T")

RATES = ("rate_iops", "rate")
_FIO_DEFAULT = "fio's default"
_WITHOUT_MAP = {"blockalign", "random_distribution"}


def load_of(job: FioJob) -> DraftTest:
    """All but `numjobs`, the range and the times, which depend on the jobs that run beside it."""
    load = DraftTest(job.name, job.section.place)
    _pattern(job, load)
    _blocks(job, load)
    _engine(job, load)
    _rates(job, load)
    _thinktime(job, load)
    _plain_options(job, load)
    _submission(job, load)
    for name, others in NEEDS.items():
        if name in load.values and load.values.keys().isdisjoint(others):
            del load.values[name]
            _no_effect(job, load, f"no {others[0]}", name)
    return load


def largest_block(load: DraftTest) -> int:
    given = load.values.get("bssplit") or load.values["bs"]
    texts = given.values() if isinstance(given, dict) else [given]
    return max(
        1, *(parse_size(part.partition("/")[0]) for text in texts for part in str(text).split(":"))
    )


def rates_of(load: DraftTest, name: str) -> dict[str, int]:
    """By direction, for one job."""
    given = load.values[name]
    each = given if isinstance(given, dict) else dict.fromkeys(_paced(load), given)
    return {way: parse_size(str(rate)) for way, rate in each.items()}


def rate_text(name: str, rate: int) -> int | str:
    return size_text(rate) if name == "rate" else rate


def _mix(load: DraftTest) -> dict[str, options.Value]:
    return {"rw": str(load.values["rw"]), "rwmixread": int(str(load.values.get("rwmixread", 50)))}


def _paced(load: DraftTest) -> list[str]:
    return list(options.direction_shares(_mix(load)))


def _pattern(job: FioJob, load: DraftTest) -> None:
    setting = job.last("rw")
    pattern, stride = "read", 0
    if setting:
        pattern, stride = setting.parse(lambda text: fio_values.pattern(text, setting.kb_base))
    else:
        load.remarks["rw"] = _FIO_DEFAULT
    if setting and pattern not in options.PATTERNS:
        raise setting.place.error(
            f"{setting.text} is not a pattern; use one of {', '.join(options.PATTERNS)}"
        )
    is_random = pattern.startswith("rand")
    if is_random:
        load.values["rw"] = f"{pattern}:{stride}" if stride > 1 else pattern
    else:
        skip = f":{'-' * (stride < 0)}{size_text(abs(stride))}"
        load.values["rw"] = pattern + skip * bool(stride)
    beside = f"rw={load.values['rw']}"
    if is_random and stride > 1 and job.last("rw_sequencer"):
        load.values["rw_sequencer"] = job.text("rw_sequencer")
    else:
        _no_effect(job, load, beside, "rw_sequencer")
    mix = job.last("rwmixread", "rwmixwrite")
    if pattern in options.MIXED_PATTERNS:
        share = mix.parse(fio_values.share) if mix else 50
        load.values["rwmixread"] = share if mix and "read" in mix.name else 100 - share
    else:
        _no_effect(job, load, beside, "rwmixread", "rwmixwrite")
    if is_random:
        shares = _directed(job, "percentage_random", _paced(load), JobOption.number, 100)
        if len(set(shares.values())) > 1 and (last := job.last("percentage_random")):
            raise last.refusal("differs between reads and writes, which a spec can't say")
        if (share := min(shares.values())) != 100:
            load.values["percentage_random"] = share
        if distribution := job.last("random_distribution"):
            text = load.values["random_distribution"] = distribution.parse(fio_values.distribution)
            if text.partition(":")[0] in ("sequence", "zoned_abs"):
                raise distribution.refusal("fixes offsets by hand, which a spec can't")
    else:
        _no_effect(job, load, beside, "percentage_random")
        _no_effect(job, load, beside, "random_distribution")


def _no_effect(job: FioJob, load: DraftTest, beside: str, *names: str) -> None:
    if setting := job.last(*names):
        load.notes.append(f"Left out {setting.text}: it has no effect in fio with {beside}.")


def _directed(
    job: FioJob, name: str, ways: Sequence[str], read: Callable[[JobOption], T], default: T
) -> dict[str, T]:
    """READS,WRITES,TRIMS. The last part holds for the rest, and an empty one changes nothing."""
    values = dict.fromkeys(ways, default)
    for setting in (each for each in job.settings if each.name == name):
        parts = setting.parse(str).split(",")
        for way in ways:
            if part := parts[min(options.DIRECTIONS.index(way), len(parts) - 1)].strip():
                values[way] = read(replace(setting, value=part))
    return values


def _one_or_each(values: Mapping[str, int | str]) -> int | str | ByDirection:
    return next(iter(values.values())) if len(set(values.values())) == 1 else dict(values)


def _blocks(job: FioJob, load: DraftTest) -> None:
    ways = options.directions(_mix(load))

    def splits_by(name: str, parser: Callable[[str, int], list[T]]) -> dict[str, list[T]]:
        def read(setting: JobOption) -> list[T]:
            return setting.parse(lambda text: parser(text, setting.kb_base))

        return _directed(job, name, ways, read, [])

    listed = splits_by("bssplit", fio_values.block_split)
    ranged = splits_by("bsrange", fio_values.block_range)
    fixed = _directed(job, "bs", ways, JobOption.number, options.DEFAULT_BLOCK_BYTES)
    splits = {
        way: _as_drawn(job, load, listed[way]) or ranged[way] or [(fixed[way], 100)] for way in ways
    }
    if any(len(ranged[way]) > 1 and not listed[way] for way in ways):
        if (unaligned := job.last("bs_unaligned")) and unaligned.flag():
            raise unaligned.refusal("draws sizes of any number of bytes, which a spec can't")
        load.notes.append("bsrange became a bssplit: the same sizes, to the nearest whole percent.")
    if all(len(split) == 1 for split in splits.values()):
        load.values["bs"] = _one_or_each({w: size_text(s[0][0]) for w, s in splits.items()})
    else:
        load.values["bssplit"] = _one_or_each(
            {w: ":".join(f"{size_text(n)}/{share}" for n, share in s) for w, s in splits.items()}
        )
    alignments = _directed(job, "blockalign", ways, JobOption.number, 0)
    is_random = str(load.values["rw"]).startswith("rand")
    if any(alignments.values()) and is_random:
        load.values["blockalign"] = _one_or_each(
            {way: size_text(alignments[way] or min(splits[way])[0]) for way in ways}
        )
    elif any(alignments.values()):
        _no_effect(job, load, f"rw={load.values['rw']}", "blockalign")
    mapped = not (job.flag("norandommap") or load.values.keys() & _WITHOUT_MAP)
    if is_random and mapped and len({n for split in splits.values() for n, _ in split}) > 1:
        load.notes.append(
            "fio would cut a block short where its random map has no room for it. Here there is "
            "no map, so sizes keep their shares and a block may come up twice."
        )


def _as_drawn(job: FioJob, load: DraftTest, split: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """fio rounds each size of a bssplit down to a multiple of the smallest."""
    least = min(split)[0] if split else 0
    if not least or job.flag("bs_unaligned") or not any(size % least for size, _ in split):
        return split
    load.notes.append("As in fio, bssplit's sizes are rounded down to multiples of the smallest.")
    drawn: dict[int, int] = {}
    for size, share in split:
        drawn[size - size % least] = drawn.get(size - size % least, 0) + share
    return list(drawn.items())


def _engine(job: FioJob, load: DraftTest) -> None:
    written, depth = job.text("ioengine"), job.number("iodepth", 1)
    engine = load.values["ioengine"] = fio_options.ENGINES.get(written or "psync", written)
    if not written:
        load.remarks["ioengine"] = _FIO_DEFAULT
    elif engine != written:
        load.notes.append(f"ioengine={written} became {engine}, its counterpart on Linux.")
    caching = job.last("direct", "buffered")
    direct = caching.flag() == (caching.name == "direct") if caching else False
    if engine == "rbd":
        direct = True
        load.notes.append("The workers must offer RBD images. iofleet turns librbd's cache off.")
    elif not caching:
        load.remarks["direct"] = f"{_FIO_DEFAULT}: through the page cache"
    if depth > 1 and options.pattern_of(load.values["rw"]) in options.TRIM_PATTERNS:
        load.notes.append(f"iodepth={depth} became 1: fio sends one trim at a time.")
        depth = 1
    elif depth > 1 and is_synchronous(engine, direct):
        load.notes.append(
            f"iodepth={depth} became 1: with {engine}{'' if written else ', the default,'} fio "
            "keeps one I/O in flight whatever it says. For that depth, use ioengine libaio"
            f"{'' if direct else ' and direct: true'}."
        )
        depth = 1
    load.values |= {"iodepth": depth, "numjobs": 1, "direct": direct}
    if sync := job.last("sync"):
        if sync.value not in ("0", "none", "1", "sync"):
            raise sync.refusal("is not O_SYNC, the only kind that a spec has")
        load.values["sync"] = sync.value in ("1", "sync")
    if job.number("lockmem") and (setting := job.last("lockmem")):
        if not direct:
            raise setting.refusal("takes memory from the page cache, which a spec can't")
        _no_effect(job, load, "direct=1", "lockmem")


def _rates(job: FioJob, load: DraftTest) -> None:
    """fio holds each direction to its own rate, and lets the other run while one waits."""
    ways = _paced(load)
    for name in RATES:
        given = _directed(job, name, ways, JobOption.number, 0)
        rates = {way: rate_text(name, rate) for way, rate in given.items() if rate}
        if not rates:
            continue
        uneven = load.values.get("rwmixread", 50) not in (0, 50, 100)
        plain = len(rates) == len(ways) and not uneven
        load.values[name] = _one_or_each(rates) if plain else rates
        if len(ways) > 1:
            each = " and ".join(f"{way}s to {rates.get(way, 'no limit')}" for way in ways)
            load.notes.append(
                f"As in fio, {name} holds {each}. While the disk keeps up, that decides the mix, "
                "and not rwmixread."
            )
        if name == "rate_iops" and "bssplit" in load.values:
            load.notes.append(
                "rate_iops counts I/Os of any size. Before 3.42, fio counts each as so many of "
                "the smallest blocks, and does fewer."
            )


def _thinktime(job: FioJob, load: DraftTest) -> None:
    if not (pause_us := time_us(job, "thinktime", "us")):
        return
    load.values["thinktime"] = f"{pause_us}us"
    depth, blocks = int(str(load.values["iodepth"])), job.number("thinktime_blocks", 1)
    if depth > blocks > 0:
        load.values["iodepth"] = blocks
        load.notes.append(f"iodepth={depth} became {blocks}: fio empties its queue for each pause.")


def _submission(job: FioJob, load: DraftTest) -> None:
    """Offloading keeps a rate's pace while I/Os wait. To a synchronous engine it adds depth."""
    setting = job.last("io_submit_mode")
    if not setting or setting.value == "inline":
        return
    if load.values["iodepth"] != job.number("iodepth", 1) or load.values.keys().isdisjoint(RATES):
        raise setting.refusal("gives each I/O in flight a thread, which a spec says with numjobs")
    load.notes.append(
        f"Left out {setting.text}: at a rate, iofleet also times each I/O from when it was due, "
        "which shows the waits that offloading is meant to show."
    )


def _plain_options(job: FioJob, load: DraftTest) -> None:
    for name, setting in {each.name: each for each in job.settings}.items():
        if name in fio_options.FLAGS:
            load.values[name] = setting.flag()
        elif name in fio_options.COUNTS:
            load.values[name] = setting.number()
        elif name in fio_options.WORDS:
            load.values[name] = setting.parse(str)
        elif name == "cmdprio_bssplit":
            load.values[name] = setting.parse(fio_values.sizes_in_bytes)
        if name in fio_options.OFF_AT_ZERO and not load.values[name]:
            del load.values[name]
        engines = options.ENGINE_OPTIONS.get(name)
        if name in load.values and engines and load.values["ioengine"] not in engines:
            raise setting.refusal(f"is not an option of the engine {load.values['ioengine']}")
    for name in ("iodepth_batch_submit", "iodepth_low"):
        if load.values.get(name) == 0:
            load.values[name] = load.values["iodepth"]
    if pinning := job.last("cpus_allowed", "cpumask"):
        if pinning.name == "cpumask":
            cpus = fio_values.cpus_in(pinning.number())
        else:
            cpus = pinning.parse(fio_values.cpu_list)
        load.values["cpus_allowed"] = ",".join(map(str, cpus))
    defaults = {"randrepeat": True}
    if "write" in options.directions(_mix(load)) or "rwmixread" in load.values:
        # Asking for data that compresses or repeats makes fio refill its buffers.
        shares = ("buffer_compress_percentage", "dedupe_percentage")
        defaults["refill_buffers"] = any(job.number(name) for name in shares)
    for name, default in defaults.items():
        load.values[name] = job.flag(name, default)
        if not job.last(name):
            load.remarks[name] = _FIO_DEFAULT
