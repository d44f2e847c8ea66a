"""Follows a campaign to its end, and cancels it if we are told to stop."""

from __future__ import annotations

import contextlib
import math
import time

from iofleet.cli import exits, interrupts
from iofleet.cli.client import Client, Document
from iofleet.cli.progress import Meter
from iofleet.cli.result_tables import show_campaign
from iofleet.cli.terminal import say, show_json
from iofleet.errors import IofleetError, NoAnswerError, RefusedError, UnavailableError

_POLL_S = 0.3
# How long a cancellation is tried against an orchestrator that can't be reached.
_CANCEL_PATIENCE_S = 10


def follow(client: Client, campaign_id: str, deadline: float = math.inf) -> Document:
    """Waits through any outage. Call it under `interrupts.deferred()`."""
    give_up_at, cancelled = math.inf, False
    with Meter() as meter:
        while True:
            stopping = interrupts.told_to_stop() or time.monotonic() > deadline
            if stopping:
                give_up_at = min(give_up_at, time.monotonic() + _CANCEL_PATIENCE_S)
            try:
                progress = client.get("campaigns", campaign_id, "progress")
                if progress["phase"] == "done":
                    meter.update(progress)
                    result: Document = client.get("campaigns", campaign_id)
                    return result
                if stopping and not cancelled:
                    # It is refused only if the campaign has just ended by itself.
                    with contextlib.suppress(RefusedError):
                        client.request("POST", "campaigns", campaign_id, "cancel")
                    cancelled = True
                    why = "Told to stop" if interrupts.told_to_stop() else "--timeout is up"
                    meter.say_once(f"{why}: cancelling campaign {campaign_id}.", "yellow")
                if trouble := progress.get("trouble"):
                    meter.say_once(_still_waiting(trouble), "yellow")
                meter.update(progress)
            except IofleetError as problem:
                if time.monotonic() > give_up_at or not isinstance(problem, UnavailableError):
                    raise NoAnswerError(
                        f"{problem}\ncampaign {campaign_id} may go on; "
                        f"`iofleet cancel {campaign_id}` stops it"
                    ) from None
                meter.say_once(_still_waiting(str(problem)), "yellow")
            time.sleep(_POLL_S)


def _still_waiting(reason: str) -> str:
    return f"{reason}{'' if reason.endswith('?') else '.'} Still waiting."


def report(campaign: Document, *, as_json: bool, strict: bool = False) -> int:
    """Prints the result, and gives its exit code."""
    code = exits.code_for(campaign, strict=strict)
    if as_json:
        show_json(campaign | {"exit_code": code})
    else:
        show_campaign(campaign)
    if campaign["error"]:
        say(f"iofleet: {campaign['error']}", "red")
    return code
