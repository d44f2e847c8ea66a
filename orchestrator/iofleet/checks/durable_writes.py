"""Were the writes on the storage when they were acknowledged?"""

from __future__ import annotations

from iofleet.checks.check_result import NO_STORAGE, CheckResult, skipped
from iofleet.checks.measured_step import MeasuredStep


def check(step: MeasuredStep) -> CheckResult:
    if not step.stored:
        return skipped(NO_STORAGE)
    writers = [load for load in step.stored if load.rates.write_ios]
    if not writers:
        return skipped("Nothing was written.")
    if not step.driver.random_data and step.system.data_reduction:
        detail = "This engine writes one repeated byte, which flatters storage that compresses."
        return CheckResult("warn", f"{detail} Use an engine that runs in fio.")
    unsynced = [load for load in writers if not load.synced]
    if not unsynced:
        way = "direct" if all(load.direct for load in writers) else "buffered"
        if all(load.options.get("sync") for load in writers):
            return CheckResult("pass", f"Writes were {way} and synced.")
        detail = f"Writes were {way}, and each was flushed outside its latency"
        if any(load.options.get("disable_clat") for load in writers):
            return CheckResult(
                "warn",
                f"{detail}. Before 3.41, fio can't time flushes with libaio at a depth above 1, so "
                "no latency shows what a durable write takes. Use `numjobs` with `iodepth: 1`.",
            )
        return CheckResult("pass", f"{detail}; a durable write takes that and the flush's.")
    every = unsynced[0].flushes_every
    flushed = f"flushed only once in {every:,}" if every else "not flushed"
    if any(load.options.get("disable_clat") for load in unsynced):
        flushed += " (untimed, as with libaio at a depth above 1 before fio 3.41)"
    if not all(load.direct for load in unsynced):
        detail = f"Writes went into the page cache, and were {flushed}."
        return CheckResult("warn", f"{detail} Set `direct: true` or `sync: true`.")
    detail = f"Writes were direct and {flushed}"
    shares = step.arrival.shares if step.arrival else []
    if any(share.direction == "write" and not share.enough for share in shares):
        doubt = "and the drives didn't see them all, so a cache may hold them. Set `sync: true`."
        return CheckResult("warn", f"{detail}, {doubt}")
    drives = step.working_drives
    if drives and all(drive.facts.volatile_cache is False for drive in drives):
        return CheckResult("pass", f"{detail}, which drives without a volatile cache don't need.")
    return CheckResult("pass", f"{detail}, so they may have been lost with the power.")
