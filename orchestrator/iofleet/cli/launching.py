"""Sends a request that starts a load, until it is known whether it did."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from iofleet.cli import interrupts
from iofleet.cli.client import AnswerLostError
from iofleet.cli.terminal import say
from iofleet.errors import IofleetError, NoAnswerError, UnavailableError, WorkersNotReadyError
from iofleet.model.values import JsonObject

# How long a lost answer is asked for again.
_PATIENCE_S = 120


def launch(
    send: Callable[[], JsonObject],
    *,
    deadline: float = math.inf,
    workers_deadline: float = -math.inf,
    starts_load: bool = True,
) -> JsonObject:
    """`send` must be safe to repeat. Call it under `interrupts.deferred()`.

    Once an answer is lost, not even a refusal proves that nothing runs: the first request may
    still be on its way.
    """
    lost_at, last_reason = None, None
    while True:
        try:
            return send()
        except IofleetError as problem:
            if starts_load and lost_at is None and isinstance(problem, AnswerLostError):
                lost_at = time.monotonic()
            until, reason = -math.inf, ""
            if isinstance(problem, WorkersNotReadyError):
                until, reason = workers_deadline, f"Waiting for workers: {problem}"
            elif lost_at is not None and isinstance(problem, UnavailableError):
                until, reason = lost_at + _PATIENCE_S, f"No answer, so asking again: {problem}"
            if time.monotonic() >= min(until, deadline) or interrupts.told_to_stop():
                if lost_at is None:
                    raise
                raise NoAnswerError(
                    f"{problem}\nan answer was lost, so the campaign may have started; "
                    "`iofleet list` shows it, and `iofleet cancel ID` stops it"
                ) from None
            if reason != last_reason:
                say(last_reason := reason)
        time.sleep(0.5)
