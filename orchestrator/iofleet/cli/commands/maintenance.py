"""The commands that delete, back up and restore."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from iofleet.cli.commands.flags import CampaignId, DatabaseUrl, DataDir, Url, client_at, option
from iofleet.errors import InputError

app = typer.Typer()


@app.command()
def delete(campaign_id: CampaignId, url: Url = None, data_dir: DataDir = None) -> None:
    """Delete a campaign that has ended, with all of its samples."""
    with client_at(url, data_dir) as client:
        client.request("DELETE", "campaigns", campaign_id)


@app.command()
def backup(
    output: Annotated[Path, option("The file to write.", "FILE", "--output", "-o")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Write the whole database to one file. The orchestrator may be running."""
    from iofleet.cli import embedded, terminal
    from iofleet.store.database.backup import back_up

    folder = embedded.Place(None, data_dir).data_dir
    if not (database_url or (folder / embedded.DATABASE_FOLDER).is_dir()):
        raise InputError(f"{folder} holds no database; give --data-dir or --database-url")
    with embedded.database(folder, database_url) as url:
        back_up(url, output)
    terminal.say(f"Wrote {output}")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Load a backup into a new data folder or an empty database."""
    from iofleet.cli import embedded, terminal
    from iofleet.store.database import backup

    backup.check_backup(file)
    with embedded.database(embedded.Place(None, data_dir).data_dir, database_url) as url:
        backup.restore(url, file)
    terminal.say(f"Restored {file}")
