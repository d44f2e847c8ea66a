"""Was the window steady? SNIA's rule, over five equal rounds of it."""

from __future__ import annotations

import math

import numpy as np

from iofleet.analysis import steadiness
from iofleet.analysis.steadiness import DRIFT_PCT, RANGE_PCT
from iofleet.analysis.throughput import ios_between
from iofleet.checks.arrival import LONGEST_IO, mean_latency_s
from iofleet.checks.check_result import CheckResult, skipped
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording
from iofleet.model.summary import ROUNDS

# Workers report once a second, so shorter rounds would only repeat one another.
SHORTEST_S = 5
# With fewer I/Os in a round, counting alone makes the rounds differ.
FEWEST_IOS = 50
FEWEST_POISSON_IOS = 2000


def check(step: MeasuredStep) -> CheckResult:
    found = _window(step)
    settling = step.evidence.conclusion.summary.settling
    if settling is None or settling.steady:
        return found
    bound = wording.duration(step.evidence.plan.warmup_s)
    hit = f"The automatic warm-up hit its bound of {bound} before the load was steady; raise it."
    detail = hit if found.outcome == "skipped" else f"{hit} {found.detail}"
    return CheckResult("warn", detail, found.figures)


def _window(step: MeasuredStep) -> CheckResult:
    window = step.evidence.window
    if (latency_s := mean_latency_s(step.loads)) > LONGEST_IO * window.length_s:
        return CheckResult(
            "warn",
            f"The window is too short for I/Os that take {wording.latency(1e6 * latency_s)} each. "
            f"Raise `duration` to {wording.duration(math.ceil(latency_s / LONGEST_IO))} or more, "
            "or lower the depth.",
            {"mean_latency_s": latency_s},
        )
    if window.length_s < SHORTEST_S:
        return skipped(f"It needs a `duration` of {SHORTEST_S} s or more.")
    start_at = max(window.start_at, step.span.start_at)
    round_s = (window.end_at - start_at) / ROUNDS
    edges = np.array([start_at + n * round_s for n in range(ROUNDS + 1)])
    ios = ios_between((load.worker.throughput for load in step.loads), edges)
    rounds = (ios / round_s).tolist()
    poisson = any(load.options.get("rate_process") == "poisson" for load in step.loads)
    fewest = FEWEST_POISSON_IOS if poisson else FEWEST_IOS
    found = steadiness.judge(rounds)
    if max(rounds) * round_s < fewest or found.range_pct is None or found.drift_pct is None:
        return skipped(f"It needs {fewest:,} I/Os in each fifth of the window; raise `duration`.")
    figures = {"range_pct": found.range_pct, "drift_pct": found.drift_pct}
    detail = (
        f"Over five rounds of the window, IOPS had a range of {found.range_pct:.1f}% and a drift "
        f"of {found.drift_pct:+.1f}%"
    )
    if found.steady:
        return CheckResult("pass", f"{detail}.", figures)
    fix = "Raise `duration`" if step.evidence.plan.round_s else "Use `warmup: auto`"
    if step.evidence.plan.self_timed:
        fix = "Raise `warmup`"
    limits = f"steady is within {RANGE_PCT}% and {DRIFT_PCT}%"
    return CheckResult("warn", f"{detail}; {limits}. {fix}, and stop any other load.", figures)
