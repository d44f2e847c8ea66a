"""Did every worker report, without errors, through the whole window?"""

from __future__ import annotations

from iofleet.analysis.summary import Check, Conclusion
from iofleet.planning.members import listing

PAUSE_S = 1.0


def check(step: Conclusion) -> Check:
    workers = step.summary.workers
    reported = f"{workers.reported} of {workers.expected} workers reported throughout"
    if workers.missing:
        return Check("complete", "fail", f"{reported}; missing: {listing(workers.missing)}")
    if (step.summary.longest_pause_s or 0.0) >= PAUSE_S:
        paused = max(step.breakdown.workers, key=lambda worker: worker.longest_pause_s or 0.0)
        pause = f"{paused.worker} paused for {paused.longest_pause_s:.1f} s"
        return Check("complete", "warn", f"{reported}, but {pause}, which lowers the figures")
    return Check("complete", "pass", reported)
