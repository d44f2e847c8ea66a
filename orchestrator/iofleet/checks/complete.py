"""Did every worker report, without errors, through the whole window?"""

from __future__ import annotations

from iofleet.checks.check_result import CheckResult
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model.members import listing
from iofleet.model.summary import Conclusion

PAUSE_S = 1.0
# Of the window. Rates that were not measured at the same time need not add up.
SKEW, MOST_SKEW = 0.05, 0.5


def check(step: MeasuredStep) -> CheckResult:
    return of_conclusion(step.evidence.conclusion)


def of_conclusion(step: Conclusion) -> CheckResult:
    workers = step.summary.workers
    reported = f"{workers.reported} of {workers.expected} workers reported throughout"
    figures: dict[str, float] = {"expected": workers.expected, "reported": workers.reported}
    if workers.missing:
        missing = f"missing: {listing(workers.missing)}. See the step's error, and run it again."
        return CheckResult("fail", f"{reported}; {missing}", figures)
    if skew_s := step.summary.start_skew_s:
        figures["start_skew_s"] = skew_s
        reported += f", in windows that opened up to {skew_s:.2f} s apart"
        if (share := skew_s / (step.summary.window_s or 1)) > SKEW:
            advice = "The sum may overstate what they can do together; raise `duration`."
            return CheckResult(
                "fail" if share > MOST_SKEW else "warn", f"{reported}. {advice}", figures
            )
    pause_s = step.summary.longest_pause_s or 0.0
    if stalled := step.summary.stalled:
        return CheckResult(
            "warn",
            f"{reported}, but the storage of {listing(stalled)} stalled for {pause_s:.1f} s, and "
            "had not answered when the step ended. The latencies lack the I/Os that were stuck. "
            "Look for the cause in the logs of the storage.",
            figures | {"longest_pause_s": pause_s},
        )
    if pause_s >= PAUSE_S:
        paused = max(step.breakdown.workers, key=lambda worker: worker.longest_pause_s or 0.0)
        return CheckResult(
            "warn",
            f"{reported}, but {paused.worker} paused for {pause_s:.1f} s, which is in the "
            "figures. Look for the cause in the logs of its host and of the storage.",
            figures | {"longest_pause_s": pause_s},
        )
    return CheckResult("pass", f"{reported}.", figures)
