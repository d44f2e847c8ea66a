"""Does IOPS × mean latency match the depth that was asked for?"""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.checks.check_result import NO_IO, NO_STORAGE, CheckResult, pct, skipped
from iofleet.checks.loads import WorkerLoad, by_group
from iofleet.checks.measured_step import MeasuredStep
from iofleet_agent.contract.options import trims

# fio's own time between a completion and the next submission is in no I/O's latency.
LOW = 0.8
HIGH = 1.1


def check(step: MeasuredStep) -> CheckResult:
    if not step.stored:
        return skipped(NO_STORAGE)
    free = [load for load in step.stored if not load.rate_limited]
    if not free:
        return skipped("A rate-limited load doesn't keep its queue full.")
    timed = [load for load in free if not load.untimed_flushes]
    if not timed:
        return skipped("The flushes were not timed; `sync: true` puts them in the writes' latency.")
    loads = [load for load in timed if not (trims(load.options) and load.depth > load.jobs)]
    if not loads:
        return skipped("fio waits for each trim, so the queue of the writes is never full.")
    # A deep group must not hide a shallow one.
    groups = by_group(loads)
    found = [_judge(step, own, name if len(groups) > 1 else None) for name, own in groups.items()]
    return next((each for each in found if each.outcome == "warn"), _judge(step, loads, None))


def _judge(step: MeasuredStep, loads: Sequence[WorkerLoad], group: str | None) -> CheckResult:
    found, asked = sum(load.in_flight for load in loads), sum(load.depth for load in loads)
    if not found or not asked:
        return skipped(NO_IO)
    share = found / asked
    figures = {"in_flight": found, "depth": asked, "depth_pct": 100 * share}
    shown = f"{found:,.0f}" if found >= 99.95 else f"{found:.3g}"
    detail = f"IOPS × latency is {shown} in flight, of {asked:,} asked for ({pct(share)})"
    if group:
        detail += f" in {group}"
    elif len(loads) < len(step.loads):
        detail += (
            f", on the {len(loads)} of {len(step.loads)} {step.load_noun}s to which the law applies"
        )
    if share < LOW:
        batched = any(name.startswith("iodepth_batch") for load in loads for name in load.options)
        fix = "use smaller batches" if batched else "give fio more CPUs, or use more jobs"
        advice = f"The storage saw a lighter load than stated; {fix}."
        return CheckResult("warn", f"{detail}. {advice}", figures)
    if share > HIGH:
        advice = "I/Os from before the window ended in it, or a clock is off; raise `duration`."
        return CheckResult("warn", f"{detail}. {advice}", figures)
    return CheckResult("pass", f"{detail}.", figures)
