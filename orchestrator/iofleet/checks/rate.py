"""Did a load with a rate limit run at that rate, and on time?"""

from __future__ import annotations

from iofleet.analysis.due import BACKLOG_S
from iofleet.checks.check_result import CheckResult, and_others, pct, skipped
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording

# With this share of the I/Os issued late, p99 shows the backlog rather than the load.
LATE_SHARE = 0.01


def check(step: MeasuredStep) -> CheckResult:
    rate = step.evidence.conclusion.summary.rate
    if rate is None:
        return skipped("The load has no rate limit.")
    paced = {load.label: load.worker.pace for load in step.loads if load.worker.pace}
    got = rate.asked_iops * rate.delivered_pct / 100
    detail = f"Asked {wording.iops(rate.asked_iops)}, got {wording.iops(got)} IOPS"
    late = {name: own.late_share for name, own in paced.items()}
    figures = vars(rate) | {"late_pct": 100 * max(late.values())}
    misses = {name: own.miss for name, own in paced.items() if own.miss}
    if step.evidence.plan.level and misses:
        return skipped(f"{detail}. A search tries rates that may be too high.")
    noun = step.load_noun
    if misses:
        pause_s = step.evidence.conclusion.summary.longest_pause_s or 0.0
        return _missed(detail, figures, misses, len(paced), noun, pause_s)
    if behind := sorted((n for n in late if late[n] >= LATE_SHARE), key=lambda n: -late[n]):
        return CheckResult(
            "warn",
            f"{detail}, but {behind[0]}{and_others(behind, noun)} fell behind: "
            f"{pct(late[behind[0]])} of its I/Os began over {BACKLOG_S:g} s after they were due, "
            f"and some {rate.max_lag_s:.1f} s after. Go by the latency from the due time; fio's "
            "own leaves that wait out.",
            figures,
            at_fault=behind,
        )
    reached = f"the rate that was asked for, which was reached at {wording.iops(got)} IOPS"
    all_paced = all(load.label in paced for load in step.loads)
    return CheckResult("pass", f"{detail}.", figures, reached if all_paced else None)


def _missed(
    detail: str,
    figures: dict[str, float],
    misses: dict[str, float],
    loads: int,
    noun: str,
    pause_s: float,
) -> CheckResult:
    name = max(misses, key=lambda name: abs(misses[name]))
    # Where all of them miss it, none stands out.
    names = list(misses) if len(misses) < loads else []
    if loads > 1:
        detail += f"; {name} did {pct(1 - misses[name])} of its rate"
        detail += and_others(list(misses), noun)
    if misses[name] < 0:
        advice = "It made up for I/Os that were due in the warm-up; raise `warmup`."
        return CheckResult("warn", f"{detail}. {advice}", figures, at_fault=names)
    lag_s = figures["max_lag_s"]
    advice = f"It fell {lag_s:.1f} s behind, which the latency from the due time shows. " + (
        f"A stall of {pause_s:.1f} s caused that; look for it in the logs of the storage."
        if pause_s > lag_s / 2
        else "Lower the rate or, if the storage can do more, raise iodepth or numjobs."
    )
    limit = f"whatever kept the load from its rate ({detail[0].lower()}{detail[1:]})"
    return CheckResult("warn", f"{detail}. {advice}", figures, limit, names)
