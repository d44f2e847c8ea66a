"""Did every worker report, without errors, through the whole window?"""

from __future__ import annotations

from iofleet.analysis.summary import Conclusion
from iofleet.checks.finding import Finding
from iofleet.planning.members import listing

PAUSE_S = 1.0


def check(step: Conclusion) -> Finding:
    workers = step.summary.workers
    reported = f"{workers.reported} of {workers.expected} workers reported throughout"
    figures: dict[str, float] = {"expected": workers.expected, "reported": workers.reported}
    if workers.missing:
        missing = f"missing: {listing(workers.missing)}. See the step's error, and run it again."
        return Finding("fail", f"{reported}; {missing}", figures)
    if (pause_s := step.summary.longest_pause_s or 0.0) >= PAUSE_S:
        paused = max(step.breakdown.workers, key=lambda worker: worker.longest_pause_s or 0.0)
        return Finding(
            "warn",
            f"{reported}, but {paused.worker} paused for {pause_s:.1f} s, which lowers the "
            "figures. Look for the cause in the logs of its host and of the storage.",
            figures | {"longest_pause_s": pause_s},
        )
    return Finding("pass", f"{reported}.", figures)
