"""The commands that read results."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, CampaignId, Commands, option
from iofleet.cli.endpoint import Endpoint
from iofleet.errors import InputError

app = Commands()


@app.client_command("list")
def list_campaigns(
    endpoint: Endpoint,
    name: Annotated[str | None, option("Only those of this name.", "NAME", "--name")] = None,
    status: Annotated[
        str | None, option("Such as running or failed.", "STATUS", "--status")
    ] = None,
    cluster: Annotated[str | None, option("Only those on this cluster.", "NAME")] = None,
    tag: Annotated[list[str] | None, option("With this tag; may be repeated.", "KEY=VALUE")] = None,
    since: Annotated[
        str | None, option("Created then or later, such as 2026-01-31.", "TIME")
    ] = None,
    until: Annotated[str | None, option("Created before then.", "TIME")] = None,
    imported: Annotated[
        bool | None, typer.Option("--imported/--not-imported", help="From other tools' files.")
    ] = None,
    search: Annotated[str | None, option("In the id, name, clusters or tags.", "WORDS")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 50,
    offset: Annotated[int, typer.Option(min=0, help="How many to skip.")] = 0,
    as_json: AsJson = False,
) -> None:
    """List campaigns, the newest first."""
    from iofleet.cli import tables, terminal

    wanted = {"name": name, "status": status, "cluster": cluster, "tag": tag, "search": search}
    times = {"since": _moment("--since", since), "until": _moment("--until", until)}
    filters = {**wanted, **times, "imported": imported, "offset": offset or None}
    campaigns = endpoint.get("campaigns", limit=limit, **filters)
    if as_json:
        terminal.show_json(campaigns)
    elif not campaigns and any(value is not None for value in filters.values()):
        terminal.show("No campaign matches.")
    else:
        tables.show_campaigns(campaigns)
        if len(campaigns) == limit:
            terminal.say(f"There may be more: add --offset {offset + limit}.")


def _moment(flag: str, text: str | None) -> str | None:
    """Without a zone it is local time, as the table's are."""
    try:
        return None if text is None else datetime.fromisoformat(text).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise InputError(f'{flag} "{text}" is not a time; write 2026-01-31T14:00') from None


@app.client_command()
def show(
    endpoint: Endpoint,
    campaign_id: CampaignId,
    step: Annotated[
        str | None, option("One step: its hosts, workers, job files and messages.", "NUMBER")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a campaign's result."""
    from iofleet.cli import following, result_tables, terminal
    from iofleet.cli.client import parsed
    from iofleet.model.result import StepDocument

    with endpoint.connect() as client:
        if step is None:
            following.report(client.get("campaigns", campaign_id), as_json=as_json)
            return
        route = ("campaigns", campaign_id, "steps", step)
        found, logs = client.get(*route), client.get(*route, "logs")
        if as_json:
            terminal.show_json(found | {"logs": logs, "series": client.get(*route, "series")})
        else:
            result_tables.show_step(parsed(StepDocument, found), logs)


@app.client_command()
def report(
    endpoint: Endpoint,
    campaign_id: CampaignId,
    output: Annotated[Path, option("The file to write.", "FILE", "--output", "-o")],
) -> None:
    """Write a campaign's report, as one self-contained HTML file."""
    _download(endpoint, campaign_id, "report", output)


@app.client_command()
def export(
    endpoint: Endpoint,
    campaign_id: CampaignId,
    output: Annotated[Path, option("The zip file to write.", "FILE", "--output", "-o")],
) -> None:
    """Write a finished campaign as one archive, which `iofleet import` takes in elsewhere."""
    _download(endpoint, campaign_id, "export", output)


def _download(endpoint: Endpoint, campaign_id: str, what: str, output: Path) -> None:
    from iofleet.cli.outputs import save

    with endpoint.connect() as client:
        save(output, client.download("campaigns", campaign_id, what))
