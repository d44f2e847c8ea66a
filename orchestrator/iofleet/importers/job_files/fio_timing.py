"""When the jobs of one stage begin and end, as a test's warm-up and duration."""

from __future__ import annotations

import re
from collections.abc import Sequence

from iofleet.importers import fio_values
from iofleet.importers.job_files.fio_settings import FioJob
from iofleet.importers.job_files.model import USUAL_DURATION, DraftTest, time_text
from iofleet.model.members import listing


def time_us(job: FioJob, name: str, bare_unit: str = "s") -> int:
    setting = job.last(name)
    return setting.parse(lambda text: fio_values.microseconds(text, bare_unit)) if setting else 0


def delays_us(jobs: Sequence[FioJob]) -> list[int]:
    """How long after the first each of them begins."""
    for job in jobs:
        setting = job.last("startdelay")
        if setting and re.search("[-:]", setting.value or ""):
            if len(jobs) > 1 or job.number("numjobs", 1) > 1:
                raise setting.refusal("starts jobs at random times, and groups start at fixed ones")
            job.notes.append(f"Left out {setting.text}: a test starts when the last has ended.")
            return [0]
    delays = [time_us(job, "startdelay") for job in jobs]
    if first := min(delays):
        note = (
            f"Left out a startdelay of {time_text(first)}: a test starts when the last has ended."
        )
        jobs[0].notes.append(note)
    return [delay - first for delay in delays]


def add_times(jobs: Sequence[FioJob], delays: Sequence[int], test: DraftTest) -> None:
    """A test has one window, so it lasts until the last of its jobs would end."""
    usual_us = fio_values.microseconds(USUAL_DURATION)
    runtimes = [time_us(job, "runtime") for job in jobs]
    ramps = [time_us(job, "ramp_time") for job in jobs]
    longest = max(runtimes) or usual_us
    ends = [delay + (runtime or longest) for delay, runtime in zip(delays, runtimes, strict=True)]
    duration = time_text(max(ends))
    test.values |= {"warmup": time_text(max(ramps)), "duration": duration}
    if not any(runtimes):
        test.remarks["duration"] = "not from fio"
    if len(set(ramps)) > 1:
        test.notes.append("The jobs have different ramp_times. The longest is the warm-up of all.")
    timed = zip(jobs, runtimes, ends, strict=True)
    if early := [job.name for job, runtime, end in timed if runtime and end < max(ends)]:
        test.notes.append(
            f"In fio, {listing(early)} would end before the others. Here all run for {duration}."
        )
    if any(delays):
        test.notes.append(
            "startdelay became start, which counts from the end of the warm-up. The figures are "
            "those of the time in which all groups run."
        )
    for job, runtime in zip(jobs, runtimes, strict=True):
        _note_amounts(job, test, duration, timed=bool(runtime))


def _note_amounts(job: FioJob, test: DraftTest, duration: str, *, timed: bool) -> None:
    amounts = [s.text for n in ("io_size", "number_ios", "fill_device") if (s := job.last(n))]
    if timed and job.flag("time_based"):
        amounts += [loops.text] if (loops := job.last("loops")) else []
        if amounts:
            test.notes.append(f"Left out {', '.join(amounts)}: only the duration ends a test.")
        return
    passes = job.number("loops", 1)
    end = ", ".join(amounts) or "covering its size"
    end += f" {passes} times" if passes > 1 else ""
    fill = "; precondition: fill writes all of a target" if test.values.get("rw") == "write" else ""
    test.notes.append(
        f"fio would stop after {end}{', or at its runtime' if timed else ''}. A test runs for "
        f"its whole duration, {duration}, so it may do more or less I/O{fill}."
    )
