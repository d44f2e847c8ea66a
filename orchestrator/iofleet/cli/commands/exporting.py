"""The command that writes a campaign's archive."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from iofleet.cli.commands.flags import CampaignId, DataDir, Url, client_at, option
from iofleet.errors import InputError

app = typer.Typer()


@app.command()
def export(
    campaign_id: CampaignId,
    output: Annotated[Path, option("The zip file to write.", "FILE", "--output", "-o")],
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Write a finished campaign as one archive, which `iofleet import` takes in elsewhere."""
    from iofleet.cli import terminal

    with client_at(url, data_dir) as client:
        archive = client.download("campaigns", campaign_id, "export")
    try:
        output.write_bytes(archive)
    except OSError as problem:
        raise InputError(f"can't write {output} ({problem.strerror}); give -o another") from None
    terminal.say(f"Wrote {output}")
