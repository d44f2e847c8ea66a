"""`iofleet resume`, and what `run` leaves behind for it."""

from __future__ import annotations

import contextlib
import json
import math
from pathlib import Path

from iofleet.cli import interrupts
from iofleet.cli.builtin_agent import BuiltinAgent, builtin_agent
from iofleet.cli.client import Client, parsed
from iofleet.cli.endpoint import Endpoint
from iofleet.cli.following import follow, report
from iofleet.cli.launching import launch
from iofleet.cli.terminal import say
from iofleet.model.result import CampaignDocument
from iofleet.model.values import JsonObject


def _record(endpoint: Endpoint, campaign_id: str) -> Path:
    """Kept on this machine, since an orchestrator must never be the one to name a path."""
    return endpoint.data_dir / "unfinished" / f"{Path(campaign_id).name}.json"


def remember_agent(endpoint: Endpoint, campaign_id: str, arguments: list[str]) -> None:
    path = _record(endpoint, campaign_id)
    # The campaign is under way, and a full disk here is no reason to abandon it.
    with contextlib.suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(arguments))


def await_result(
    endpoint: Endpoint,
    client: Client,
    campaign_id: str,
    agent: BuiltinAgent | None,
    deadline: float = math.inf,
) -> JsonObject:
    answer = follow(client, campaign_id, deadline)
    campaign = parsed(CampaignDocument, answer)
    if campaign.status == "completed":
        _record(endpoint, campaign_id).unlink(missing_ok=True)
        return answer
    if any(step.status == "completed" and step.total for step in campaign.steps):
        say(f"`iofleet resume {campaign_id}` goes on from the last finished step.")
    # The orchestrator knows only that the agent is gone.
    if agent and (why := agent.why_it_ended()):
        answer["error"] = "; ".join(filter(None, (campaign.error, why)))
    return answer


def resume(
    endpoint: Endpoint, campaign_id: str, workers: Path | None, *, as_json: bool, strict: bool
) -> int:
    path = _record(endpoint, campaign_id)
    arguments: list[str] = json.loads(path.read_text()) if path.exists() else []
    if workers is not None:
        arguments = [f"--workers={workers.absolute()}", *arguments[1:]]
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(endpoint.connect())
        agent = None
        if arguments:
            agent = stack.enter_context(builtin_agent(client, endpoint.data_dir, arguments))
        stack.enter_context(interrupts.deferred())
        campaign = launch(lambda: client.request("POST", "campaigns", campaign_id, "resume"))
        say(f"Campaign {campaign_id} ({campaign['name']}) goes on")
        result = await_result(endpoint, client, campaign_id, agent)
        return report(result, as_json=as_json, strict=strict)
