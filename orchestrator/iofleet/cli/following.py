"""Starts a campaign, follows it to its end, and cancels it if we are told to stop."""

from __future__ import annotations

import contextlib
import math
import time
import uuid
from collections.abc import Callable

from iofleet.cli import interrupts
from iofleet.cli.client import AnswerLostError, Client, parsed
from iofleet.cli.outputs import Files
from iofleet.cli.progress import ProgressDisplay
from iofleet.cli.result_tables import show_campaign
from iofleet.cli.terminal import say, show_json
from iofleet.compare.outcome import campaign_outcome
from iofleet.errors import (
    IofleetError,
    NoAnswerError,
    RefusedError,
    UnavailableError,
    WorkersNotReadyError,
)
from iofleet.model.result import CampaignDocument
from iofleet.model.values import JsonObject

# How long a lost answer is asked for again.
_ASK_AGAIN_S = 120
_POLL_S = 0.3
# How long a cancellation is tried against an orchestrator that can't be reached.
_CANCEL_PATIENCE_S = 10


def submit(
    client: Client,
    body: bytes,
    params: JsonObject,
    *,
    dry_run: bool = False,
    deadline: float = math.inf,
    patience_s: float = 0,
) -> JsonObject:
    """`patience_s` is how long to wait for workers that are not ready."""
    route = ("campaigns", "preview") if dry_run else ("campaigns",)
    headers = {"Content-Type": "application/yaml", "Idempotency-Key": str(uuid.uuid4())}
    answer = launch(
        lambda: client.request("POST", *route, content=body, params=params, headers=headers),
        deadline=deadline,
        workers_deadline=time.monotonic() + patience_s,
        starts_load=not dry_run,
    )
    if not dry_run:
        say(f"Campaign {answer['id']} ({answer['name']})")
        for note in answer["notes"]:
            say(note)
    return answer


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
                until, reason = lost_at + _ASK_AGAIN_S, f"No answer, so asking again: {problem}"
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


def follow(client: Client, campaign_id: str, deadline: float = math.inf) -> JsonObject:
    """Waits through any outage. Call it under `interrupts.deferred()`."""
    give_up_at, cancelled = math.inf, False
    with ProgressDisplay() as display:
        while True:
            stopping = interrupts.told_to_stop() or time.monotonic() > deadline
            if stopping:
                give_up_at = min(give_up_at, time.monotonic() + _CANCEL_PATIENCE_S)
            try:
                progress = client.get("campaigns", campaign_id, "progress")
                if progress["phase"] == "done":
                    display.update(progress)
                    result: JsonObject = client.get("campaigns", campaign_id)
                    return result
                if stopping and not cancelled:
                    # It is refused only if the campaign has just ended by itself.
                    with contextlib.suppress(RefusedError):
                        client.request("POST", "campaigns", campaign_id, "cancel")
                    cancelled = True
                    why = "Told to stop" if interrupts.told_to_stop() else "--timeout is up"
                    display.say_once(f"{why}: cancelling campaign {campaign_id}.", "yellow")
                if trouble := progress.get("trouble"):
                    display.say_once(_still_waiting(trouble), "yellow")
                display.update(progress)
            except IofleetError as problem:
                if time.monotonic() > give_up_at or not isinstance(problem, UnavailableError):
                    raise NoAnswerError(
                        f"{problem}\ncampaign {campaign_id} may go on; "
                        f"`iofleet cancel {campaign_id}` stops it"
                    ) from None
                display.say_once(_still_waiting(str(problem)), "yellow")
            time.sleep(_POLL_S)


def _still_waiting(reason: str) -> str:
    return f"{reason}{'' if reason.endswith('?') else '.'} Still waiting."


def report(
    answer: JsonObject, *, as_json: bool, strict: bool = False, files: Files | None = None
) -> int:
    """Prints the result that the orchestrator sent, writes its files, and gives its exit code."""
    campaign = parsed(CampaignDocument, answer)
    outcome = campaign_outcome(campaign, strict=strict)
    if as_json:
        show_json(answer | {"exit_code": outcome.exit_code})
    else:
        show_campaign(campaign)
    if campaign.error:
        say(f"iofleet: {campaign.error}", "red")
    if files:
        files.write(lambda form: form.of_campaign(campaign, outcome))
    return outcome.exit_code
