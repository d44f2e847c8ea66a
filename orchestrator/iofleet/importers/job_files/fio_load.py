"""One fio job's pattern, engine and time, as the options of a test."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from iofleet.importers import fio_values
from iofleet.importers.job_files import fio_options
from iofleet.importers.job_files.fio_settings import FioJob, JobOption
from iofleet.importers.job_files.model import USUAL_DURATION, DraftTest, size_text
from iofleet.specs.loads import NEEDS, is_synchronous
from iofleet_agent.contract.options import (
    ENGINE_OPTIONS,
    MIXED_PATTERNS,
    READ_PATTERNS,
    WRITE_PATTERNS,
)

T = TypeVar("T")

_READ, _WRITE = 0, 1
_FIO_DEFAULT = "fio's default"


def load_of(job: FioJob) -> DraftTest:
    """All but `numjobs` and the range, which depend on the jobs that run beside it."""
    named = job.last("name")
    # A name in [global] would call every test the same.
    is_own = named and any(line.place == named.place for line in job.section.lines)
    load = DraftTest(job.text("name") if is_own else job.section.name, job.section.place)
    directions = _pattern(job, load)
    _blocks(job, load, directions)
    _engine(job, load)
    _rates(job, load, directions)
    _plain_options(job, load)
    _time(job, load)
    for name, others in NEEDS.items():
        if job.last(name) and load.values.keys().isdisjoint(others):
            del load.values[name]
            _no_effect(job, load, f"no {others[0]}", name)
    return load


def _pattern(job: FioJob, load: DraftTest) -> list[int]:
    setting = job.last("rw")
    rw = setting.parse(lambda text: "rw" if text == "readwrite" else text) if setting else "read"
    if setting and rw not in (*READ_PATTERNS, *WRITE_PATTERNS, *MIXED_PATTERNS):
        raise setting.place.error(
            f"{setting.text} is not a pattern that a spec has (it has no trims or strides); use "
            "read, write, rw, randread, randwrite or randrw"
        )
    load.values["rw"] = rw
    if not setting:
        load.remarks["rw"] = _FIO_DEFAULT
    directions = [_READ] if rw in READ_PATTERNS else [_WRITE]
    mix = job.last("rwmixread", "rwmixwrite")
    if rw in MIXED_PATTERNS:
        share = mix.number() if mix else 50
        reads = load.values["rwmixread"] = share if mix and "read" in mix.name else 100 - share
        directions = [_READ] * (reads > 0) + [_WRITE] * (reads < 100)
    else:
        _no_effect(job, load, f"rw={rw}", "rwmixread", "rwmixwrite")
    if rw.startswith("rand"):
        share = _directed(job, "percentage_random", directions, JobOption.number, 100)
        load.values |= {"percentage_random": share} if share != 100 else {}
        if distribution := job.last("random_distribution"):
            load.values["random_distribution"] = distribution.parse(fio_values.distribution)
    else:
        _no_effect(job, load, f"rw={rw}", "percentage_random")
        _no_effect(job, load, f"rw={rw}", "random_distribution")
    return directions


def _no_effect(job: FioJob, load: DraftTest, beside: str, *names: str) -> None:
    if setting := job.last(*names):
        load.notes.append(f"Left out {setting.text}: it has no effect in fio with {beside}.")


def _directed(
    job: FioJob, name: str, directions: list[int], read: Callable[[JobOption], T], default: T
) -> T:
    """The one value of READS,WRITES for the directions in use. An empty part changes nothing."""
    values = [default, default]
    for setting in (each for each in job.settings if each.name == name):
        parts = setting.parse(str).split(",")
        for direction in directions:
            if part := parts[min(direction, len(parts) - 1)].strip():
                values[direction] = read(replace(setting, value=part))
    if values[directions[0]] != values[directions[-1]] and (last := job.last(name)):
        raise last.refusal("differs between reads and writes, which a spec can't say of a mix")
    return values[directions[0]]


def _blocks(job: FioJob, load: DraftTest, directions: list[int]) -> None:
    def split_by(name: str, parser: Callable[[str, int], list[T]]) -> list[T]:
        def read(setting: JobOption) -> list[T]:
            return setting.parse(lambda text: parser(text, setting.kb_base))

        return _directed(job, name, directions, read, [])

    split = (
        split_by("bssplit", fio_values.block_split)
        or split_by("bsrange", fio_values.block_range)
        or [(_directed(job, "bs", directions, JobOption.number, 4096), 100)]
    )
    if len(split) == 1:
        load.values["bs"] = size_text(split[0][0])
    else:
        load.values["bssplit"] = ":".join(f"{size_text(size)}/{share}" for size, share in split)
    alignment = _directed(job, "blockalign", directions, JobOption.number, 0)
    if alignment and str(load.values["rw"]).startswith("rand"):
        load.values["blockalign"] = size_text(alignment)
    elif alignment:
        _no_effect(job, load, f"rw={load.values['rw']}", "blockalign")


def _engine(job: FioJob, load: DraftTest) -> None:
    written, depth = job.text("ioengine"), job.number("iodepth", 1)
    engine = load.values["ioengine"] = fio_options.ENGINES.get(written or "psync", written)
    if not written:
        load.remarks["ioengine"] = _FIO_DEFAULT
    elif engine != written:
        load.notes.append(f"ioengine={written} became {engine}, its counterpart on Linux.")
    caching = job.last("direct", "buffered")
    direct = caching.flag() == (caching.name == "direct") if caching else False
    if is_synchronous(engine, direct) and depth > 1:
        load.notes.append(
            f"iodepth={depth} became 1: with {engine}{'' if written else ', the default,'} fio "
            "keeps one I/O in flight whatever it says. For that depth, use ioengine libaio"
            f"{'' if direct else ' and direct: true'}."
        )
        depth = 1
    load.values |= {"iodepth": depth, "numjobs": 1, "direct": direct}
    if not caching:
        load.remarks["direct"] = f"{_FIO_DEFAULT}: through the page cache"
    if sync := job.last("sync"):
        if sync.value not in ("0", "none", "1", "sync"):
            raise sync.refusal("is not O_SYNC, the only kind that a spec has")
        load.values["sync"] = sync.value in ("1", "sync")
    for name in sorted(fio_options.ENGINE_FLAGS):
        if job.flag(name):
            load.values[name] = True
            if engine not in ENGINE_OPTIONS[name] and (setting := job.last(name)):
                raise setting.refusal(f"is not an option of the engine {engine}")


def _rates(job: FioJob, load: DraftTest, directions: list[int]) -> None:
    for name in ("rate_iops", "rate"):
        rate, setting = _directed(job, name, directions, JobOption.number, 0), job.last(name)
        if rate and setting:
            if load.values.get("rwmixread", 50) not in (0, 50, 100):
                raise setting.refusal(
                    "holds reads and writes each to that rate, which undoes the mix (a spec "
                    "keeps it with total_iops)"
                )
            load.values[name] = size_text(rate) if name == "rate" else rate
    if think := job.last("thinktime"):
        load.values["thinktime"] = f"{think.parse(lambda t: fio_values.microseconds(t, 'us'))}us"


def _plain_options(job: FioJob, load: DraftTest) -> None:
    for name, setting in {each.name: each for each in job.settings}.items():
        if name in fio_options.FLAGS:
            load.values[name] = setting.flag()
        elif name in fio_options.COUNTS:
            load.values[name] = setting.number()
        elif name in fio_options.WORDS:
            load.values[name] = setting.parse(str)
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
    if load.values["rw"] not in READ_PATTERNS:
        # Asking for data that compresses or repeats makes fio refill its buffers.
        shares = ("buffer_compress_percentage", "dedupe_percentage")
        defaults["refill_buffers"] = any(job.number(name) for name in shares)
    for name, default in defaults.items():
        load.values[name] = job.flag(name, default)
        if not job.last(name):
            load.remarks[name] = _FIO_DEFAULT


def _time(job: FioJob, load: DraftTest) -> None:
    def time_of(name: str) -> str:
        setting = job.last(name)
        us = setting.parse(fio_values.microseconds) if setting else 0
        return f"{us}us" if us % 10**6 else f"{us // 10**6}s"

    runtime = time_of("runtime")
    timed = runtime != "0s"
    load.values |= {
        "warmup": time_of("ramp_time"),
        "duration": runtime if timed else USUAL_DURATION,
    }
    if not timed:
        load.remarks["duration"] = "not from the file"
    amounts = [s.text for n in ("io_size", "number_ios", "fill_device") if (s := job.last(n))]
    if timed and job.flag("time_based"):
        amounts += [loops.text] if (loops := job.last("loops")) else []
        if amounts:
            load.notes.append(f"Left out {', '.join(amounts)}: only the duration ends a test.")
    else:
        passes = job.number("loops", 1)
        end = ", ".join(amounts) or "covering its size"
        end += f" {passes} times" if passes > 1 else ""
        fill = "; precondition: fill writes all of a target" if load.values["rw"] == "write" else ""
        load.notes.append(
            f"fio would stop after {end}{', or at its runtime' if timed else ''}. A test runs for "
            f"its whole duration, {load.values['duration']}, so it may do more or less I/O{fill}."
        )
    if (delay := job.last("startdelay")) and delay.value != "0":
        load.notes.append(f"Left out {delay.text}: a test starts when the one before has ended.")
