"""Did every worker report, without errors, through the whole window?"""

from __future__ import annotations

from iofleet.checks.check_result import CheckResult
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording
from iofleet.model.members import listing
from iofleet.model.summary import Conclusion

PAUSE_S = 1.0
# Of the window. Rates that were not measured at the same time need not add up.
SKEW, MOST_SKEW = 0.05, 0.5


def check(step: MeasuredStep) -> CheckResult:
    return of_conclusion(step.evidence.conclusion)


def with_faults(step: Conclusion, before: Conclusion | None) -> CheckResult:
    """`before` is its part before the first fault. Later pauses, errors and losses are results."""
    workers = step.summary.workers
    lost = [worker.worker for worker in step.breakdown.workers if worker.lost]
    if len(lost) < len(workers.missing):
        return of_conclusion(step)
    figures: dict[str, float] = {"expected": workers.expected, "reported": workers.reported}
    reported = f"{workers.reported} of {workers.expected} workers reported throughout"
    if before and (errors := before.summary.errors):
        return CheckResult(
            "fail",
            f"{reported}, but {wording.count(errors, 'I/O')} failed before the first fault. Check "
            "the targets and the workers' kernel logs.",
            figures | {"errors_before": errors},
        )
    if before and (pause_s := before.summary.longest_pause_s or 0.0) >= PAUSE_S:
        paused = max(before.breakdown.workers, key=lambda worker: worker.longest_pause_s or 0.0)
        return CheckResult(
            "warn",
            f"{reported}, but {paused.worker} paused for {pause_s:.1f} s before the first fault. "
            "Look for the cause in the logs of its host and of the storage.",
            figures | {"longest_pause_s": pause_s},
        )
    detail = f"{reported}; {listing(lost)} went missing with the fault." if lost else f"{reported}."
    if stalled := step.summary.stalled:
        detail += (
            f" The storage of {listing(stalled)} had not answered again when the step ended, so "
            "the latencies lack the I/Os that were stuck."
        )
    return CheckResult(
        "pass", f"{detail} The other checks judge the time before the fault.", figures
    )


def of_conclusion(step: Conclusion) -> CheckResult:
    workers = step.summary.workers
    reported = f"{workers.reported} of {workers.expected} workers reported throughout"
    figures: dict[str, float] = {"expected": workers.expected, "reported": workers.reported}
    if workers.missing:
        missing = f"missing: {listing(workers.missing)}. See the step's error, and run it again."
        return CheckResult("fail", f"{reported}; {missing}", figures, at_fault=workers.missing)
    if errors := step.summary.errors:
        detail = f"{reported}, but {wording.count(errors, 'I/O')} failed without a fault."
        return CheckResult("fail", f"{detail} Check the targets and the kernel logs.", figures)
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
            at_fault=stalled,
        )
    if pause_s >= PAUSE_S:
        paused = max(step.breakdown.workers, key=lambda worker: worker.longest_pause_s or 0.0)
        return CheckResult(
            "warn",
            f"{reported}, but {paused.worker} paused for {pause_s:.1f} s, which is in the "
            "figures. Look for the cause in the logs of its host and of the storage.",
            figures | {"longest_pause_s": pause_s},
            at_fault=[
                each.worker
                for each in step.breakdown.workers
                if (each.longest_pause_s or 0.0) >= PAUSE_S
            ],
        )
    return CheckResult("pass", f"{reported}.", figures)
