"""The commands that start, steer and stop campaigns."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from iofleet.cli.commands.flags import (
    AsJson,
    CampaignId,
    Commands,
    Csv,
    DestroyExistingData,
    Ignored,
    Junit,
    Markdown,
    Sections,
    Strict,
    Tolerance,
    Variables,
    option,
)
from iofleet.cli.endpoint import Endpoint
from iofleet.errors import InputError
from iofleet_agent.contract.errors import suggestion

if TYPE_CHECKING:
    from iofleet.cli.client import Client

app = Commands()


@app.client_command()
def run(
    endpoint: Endpoint,
    spec: Annotated[list[str], typer.Argument(metavar="SPEC|PRESET | -- fio OPTIONS...")],
    workers: Annotated[
        Path | None, option("A workers file or fio host list, for a built-in agent.", "FILE")
    ] = None,
    ssh: Annotated[
        list[str] | None, option("Start an agent on each, over ssh.", "HOST,...|@FILE")
    ] = None,
    ssh_config: Annotated[Path | None, option("In place of ~/.ssh/config.", "FILE")] = None,
    inventory: Annotated[
        Path | None, option("An Ansible inventory, whose groups --ssh names.", "FILE")
    ] = None,
    sudo: Annotated[
        bool, typer.Option("--sudo", help="Run the agents over ssh through `sudo -n`.")
    ] = False,
    target: Annotated[
        list[str] | None, option("The target of a host list or --ssh; may be repeated.", "PATH")
    ] = None,
    target_size: Annotated[
        str | None, option("With --ssh: the size of a file to make, or how much to use.", "SIZE")
    ] = None,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Consent to overwrite writable targets.")
    ] = False,
    destroy_existing_data: DestroyExistingData = False,
    allow_faults: Annotated[
        bool, typer.Option("--allow-faults", help="Consent to run the hosts' actions.")
    ] = False,
    fault: Annotated[str | None, option("Override each fault's action.", "ACTION")] = None,
    fault_host: Annotated[
        str | None, option("Override each fault's host; several are a sweep.", "HOST,...|each")
    ] = None,
    fault_for: Annotated[
        str | None, option("Override how long each fault lasts.", "TIME|none")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show steps, targets, actions and time only.")
    ] = False,
    warmup: Annotated[str | None, option("Override each test's warm-up.", "TIME|auto")] = None,
    duration: Annotated[str | None, option("Override each test's duration.", "TIME")] = None,
    repeats: Annotated[str | None, option("Override each test's repeats.", "N")] = None,
    wait_for_workers: Annotated[
        str | None,
        option("Wait up to 5m for N workers, or up to TIME for the selected ones.", "N|TIME"),
    ] = None,
    timeout: Annotated[str | None, option("Cancel after this long, and exit 3.", "TIME")] = None,
    name: Annotated[str | None, option("Override the campaign's name.", "NAME")] = None,
    tag: Annotated[list[str] | None, option("Tag it; may be repeated.", "KEY=VALUE")] = None,
    baseline: Annotated[
        str | None, option("Exit 1 if it is slower than this campaign.", "ID|NAME")
    ] = None,
    tolerance: Tolerance = None,
    variables: Variables = None,
    sections: Sections = None,
    ignored: Ignored = None,
    junit: Junit = None,
    markdown: Markdown = None,
    csv: Csv = None,
    strict: Strict = False,
    as_json: AsJson = False,
) -> None:
    """Run a campaign and print its result. SPEC may be a job file, or hold fio commands."""
    from iofleet.cli.job_files import choices_of
    from iofleet.cli.outputs import Files
    from iofleet.cli.run import RunRequest, run
    from iofleet.cli.ssh.hosts import SshFlags
    from iofleet.specs.parser import Overrides

    overrides = Overrides(
        allow_writes,
        None,
        warmup,
        duration,
        repeats,
        name,
        baseline,
        tag or [],
        tolerance or [],
        allow_faults,
        fault,
        fault_host,
        fault_for,
    )
    request = RunRequest(
        spec,
        overrides,
        workers,
        target or [],
        dry_run,
        wait_for_workers,
        timeout,
        strict,
        as_json,
        Files(junit, markdown, csv),
        choices_of(variables, sections, ignored),
        destroy_existing_data,
        SshFlags.given(ssh or [], ssh_config, inventory, sudo=sudo, target_size=target_size),
    )
    raise typer.Exit(run(endpoint, request))


@app.client_command()
def cancel(endpoint: Endpoint, campaign_id: CampaignId, as_json: AsJson = False) -> None:
    """Stop a campaign, and wait until it has stopped."""
    from iofleet.cli import following

    with endpoint.connect() as client:
        client.request("POST", "campaigns", campaign_id, "cancel")
        following.report(following.follow(client, campaign_id), as_json=as_json)


@app.client_command()
def release(endpoint: Endpoint, campaign_id: CampaignId) -> None:
    """Free a cluster: vouch that a campaign's lost jobs have ended and its actions are undone."""
    endpoint.request("POST", "campaigns", campaign_id, "release")


@app.client_command()
def resume(
    endpoint: Endpoint,
    campaign_id: CampaignId,
    workers: Annotated[
        Path | None, option("For a built-in agent. Default: as the run had it.", "FILE")
    ] = None,
    strict: Strict = False,
    as_json: AsJson = False,
) -> None:
    """Go on with a campaign from its last finished step."""
    from iofleet.cli.run import resume

    raise typer.Exit(resume(endpoint, campaign_id, workers, as_json=as_json, strict=strict))


@app.client_command()
def event(
    endpoint: Endpoint,
    words: Annotated[list[str], typer.Argument(metavar="[ID] TEXT")],
) -> None:
    """Mark this moment in a running campaign, such as "node 3 powered off".

    ID may be left out while only one campaign is running.
    """
    *named, text = words
    if len(named) > 1:
        raise InputError('put the text in quotes: iofleet event [ID] "node 3 powered off"')
    with endpoint.connect() as client:
        campaign_id = named[0] if named else _only_running(client, text)
        client.request("POST", "campaigns", campaign_id, "events", json={"text": text})


def _only_running(client: Client, text: str) -> str:
    listed = client.get("campaigns", status="running", limit=1000)
    running: dict[str, str] = {c["id"]: c["name"] for c in listed if not c["interrupted"]}
    if text in running:
        raise InputError(f'the event has no text; write iofleet event {text} "what happened"')
    if not running:
        raise InputError("no campaign is running; only a running one takes events")
    if len(running) > 1:
        names = ", ".join(f"{campaign_id} ({name})" for campaign_id, name in running.items())
        raise InputError(f"{len(running)} campaigns are running; give the id of one: {names}")
    return next(iter(running))


@app.command("presets")
def show_presets(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the presets, or print one to save and edit."""
    from iofleet.specs import presets

    if name is None:
        for each in presets.names():
            print(
                textwrap.fill(f"{each:17}{presets.summary(each)}", 100, subsequent_indent=" " * 17)
            )
    elif name in presets.names():
        print(presets.source(name).decode(), end="")
    else:
        raise InputError(f'there is no preset "{name}"; {suggestion(name, presets.names())}')
