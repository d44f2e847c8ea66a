"""The commands that read results."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, CampaignId, DataDir, Url, client_at, option
from iofleet.errors import InputError

app = typer.Typer()


@app.command("list")
def list_campaigns(
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 50,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """List campaigns, the newest first."""
    from iofleet.cli import tables, terminal

    with client_at(url, data_dir) as client:
        campaigns = client.get("campaigns", limit=limit)
    (terminal.show_json if as_json else tables.show_campaigns)(campaigns)


@app.command()
def show(
    campaign_id: CampaignId,
    step: Annotated[
        str | None, option("One step: its hosts, workers, job files and messages.", "NUMBER")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Print a campaign's result."""
    from iofleet.cli import following, result_tables, terminal

    with client_at(url, data_dir) as client:
        if step is None:
            following.report(client.get("campaigns", campaign_id), as_json=as_json)
            return
        route = ("campaigns", campaign_id, "steps", step)
        found, logs = client.get(*route), client.get(*route, "logs")
        if as_json:
            terminal.show_json(found | {"logs": logs, "series": client.get(*route, "series")})
        else:
            result_tables.show_step(found, logs)


@app.command()
def report(
    campaign_id: CampaignId,
    output: Annotated[Path, option("The file to write.", "FILE", "--output", "-o")],
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Write a campaign's report, as one self-contained HTML file."""
    from iofleet.cli import terminal

    with client_at(url, data_dir) as client:
        html = client.download("campaigns", campaign_id, "report")
    try:
        output.write_bytes(html)
    except OSError as problem:
        raise InputError(f"can't write {output} ({problem.strerror}); give -o another") from None
    terminal.say(f"Wrote {output}")
