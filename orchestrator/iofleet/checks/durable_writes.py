"""Were the writes direct and synced?"""

from __future__ import annotations

from iofleet.checks.check_result import NO_STORAGE, CheckResult, skipped
from iofleet.checks.measured_step import MeasuredStep


def check(step: MeasuredStep) -> CheckResult:
    if not step.stored:
        return skipped(NO_STORAGE)
    writers = [load for load in step.stored if load.rates.write_ios]
    if not writers:
        return skipped("Nothing was written.")
    if not step.driver.kernel_counters:
        detail = "This engine can't sync, so a volatile cache may have acknowledged the writes."
        if not step.driver.random_data:
            detail += " Their data is one repeated byte, which flatters storage that compresses."
        return CheckResult("warn", f"{detail} If that doesn't matter here, waive this check.")
    unflagged = [load for load in writers if not load.options.get("sync")]
    unsynced = [load for load in unflagged if load.flushes_every != 1]
    faults, fixes = [], []
    if not all(load.direct for load in writers):
        faults.append("went through the page cache")
        fixes.append("`direct: true`")
    if unsynced:
        every = unsynced[0].flushes_every
        synced = f"were synced only once in {every:,}" if every else "were not synced"
        faults.append(f"{synced}, so a volatile cache may have acknowledged them")
        fixes.append("`sync: true`")
    if faults:
        return CheckResult("warn", f"Writes {' and '.join(faults)}. Set {' and '.join(fixes)}.")
    if unflagged:
        return CheckResult("pass", "Writes were direct, and each was flushed outside its latency.")
    return CheckResult("pass", "Writes were direct and synced.")
