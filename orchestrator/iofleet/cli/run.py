"""`iofleet run` and `iofleet resume`."""

from __future__ import annotations

import contextlib
import json
import math
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from iofleet.cli import interrupts
from iofleet.cli.client import Client, parsed
from iofleet.cli.endpoint import Endpoint
from iofleet.cli.following import follow, launch, report, submit
from iofleet.cli.job_files import as_spec, read_capped, typed_command
from iofleet.cli.outputs import Files
from iofleet.cli.own_agents import OwnAgents, Running
from iofleet.cli.ssh.hosts import SshFlags
from iofleet.cli.tables import show_preview
from iofleet.cli.terminal import say, show_json
from iofleet.errors import InputError
from iofleet.importers.job_files.model import Choices
from iofleet.model import exit_codes
from iofleet.model.result import CampaignDocument
from iofleet.model.values import JsonObject
from iofleet.specs import presets
from iofleet.specs.parser import Overrides, parse_spec
from iofleet_agent.contract.errors import os_errors
from iofleet_agent.contract.units import parse_seconds

_WAIT_FOR_COUNT_S = 300


@dataclass(frozen=True)
class RunRequest:
    # A file, a preset, or the words of a fio command.
    spec: list[str]
    overrides: Overrides
    workers: Path | None
    targets: list[str]
    dry_run: bool
    wait_for_workers: str | None
    timeout: str | None
    strict: bool
    as_json: bool
    files: Files
    choices: Choices
    destroy_existing_data: bool
    ssh: SshFlags


def run(endpoint: Endpoint, request: RunRequest) -> int:
    if request.dry_run:
        request.files.check()
        return _run(endpoint, request)
    with request.files.awaited():
        return _run(endpoint, request)


def _run(endpoint: Endpoint, request: RunRequest) -> int:
    started = time.monotonic()
    deadline = started + _seconds("--timeout", request.timeout) if request.timeout else math.inf
    min_workers, patience_s = _patience(request.wait_for_workers)
    own = OwnAgents(
        str(request.workers.absolute()) if request.workers else None,
        request.targets,
        bool(request.targets) and request.overrides.allow_writes,
        request.destroy_existing_data,
        request.ssh,
    )
    own.check()
    body, filename = typed_command(request.spec) or read_spec(request.spec[0])
    body = as_spec(body, filename, request.choices)
    overrides = request.overrides
    # Mistakes in the spec are found before anything is started.
    parse_spec(body, filename, overrides)
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(endpoint.connect())
        agent = None
        if own.wanted:
            agent = stack.enter_context(own.start(client, endpoint.data_dir, deadline))
            overrides = replace(overrides, host=agent.host)
        params = asdict(overrides) | {"filename": filename[-255:], "min_workers": min_workers}
        stack.enter_context(interrupts.deferred())
        answer = submit(
            client, body, params, dry_run=request.dry_run, deadline=deadline, patience_s=patience_s
        )
        if request.dry_run:
            (show_json if request.as_json else show_preview)(answer)
            return exit_codes.PASSED
        if own.wanted:
            _remember_agents(endpoint, answer["id"], own)
        result = _await_result(endpoint, client, answer["id"], agent, deadline)
        return report(result, as_json=request.as_json, strict=request.strict, files=request.files)


def resume(
    endpoint: Endpoint, campaign_id: str, workers: Path | None, *, as_json: bool, strict: bool
) -> int:
    path = _record(endpoint, campaign_id)
    own = OwnAgents.from_record(path.read_text()) if path.exists() else OwnAgents()
    if workers is not None:
        own = own.with_workers(workers)
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(endpoint.connect())
        agent = None
        if own.wanted:
            agent = stack.enter_context(own.start(client, endpoint.data_dir))
        stack.enter_context(interrupts.deferred())
        campaign = launch(lambda: client.request("POST", "campaigns", campaign_id, "resume"))
        say(f"Campaign {campaign_id} ({campaign['name']}) goes on")
        result = _await_result(endpoint, client, campaign_id, agent)
        return report(result, as_json=as_json, strict=strict)


def read_spec(argument: str) -> tuple[bytes, str]:
    path = Path(argument)
    if argument in presets.names() and not path.is_file():
        return json.dumps({"preset": argument}).encode(), argument
    with os_errors(argument, f"give a spec file, or a preset: {', '.join(presets.names())}"):
        return read_capped(path), argument


def _seconds(flag: str, text: str) -> float:
    try:
        return parse_seconds(text)
    except ValueError as problem:
        raise InputError(f'{flag} "{text}" {problem}') from None


def _patience(text: str | None) -> tuple[int, float]:
    """How many workers to wait for, and how long."""
    if text is None:
        return 0, 0.0
    if text.isascii() and text.isdigit():
        return int(text), _WAIT_FOR_COUNT_S
    return 0, _seconds("--wait-for-workers", text)


def _record(endpoint: Endpoint, campaign_id: str) -> Path:
    """Kept on this machine, since an orchestrator must never be the one to name a path."""
    return endpoint.data_dir / "unfinished" / f"{Path(campaign_id).name}.json"


def _remember_agents(endpoint: Endpoint, campaign_id: str, own: OwnAgents) -> None:
    path = _record(endpoint, campaign_id)
    # The campaign is under way, and a full disk here is no reason to abandon it.
    with contextlib.suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        path.write_text(own.to_record())


def _await_result(
    endpoint: Endpoint,
    client: Client,
    campaign_id: str,
    agent: Running | None,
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
