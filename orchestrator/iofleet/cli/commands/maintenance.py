"""The commands that delete, back up and restore."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from iofleet.cli.commands.flags import (
    CampaignId,
    Commands,
    DatabaseUrl,
    DataDir,
    option,
)
from iofleet.cli.endpoint import Endpoint, data_folder
from iofleet.errors import InputError

app = Commands()


@app.client_command()
def delete(endpoint: Endpoint, campaign_id: CampaignId) -> None:
    """Delete a campaign that has ended, with all of its samples."""
    endpoint.request("DELETE", "campaigns", campaign_id)


@app.command()
def backup(
    output: Annotated[Path, option("The file to write.", "FILE", "--output", "-o")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Write the whole database to one file. The orchestrator may be running."""
    from iofleet.cli import embedded, terminal
    from iofleet.store.database.backup import back_up

    folder = data_folder(data_dir)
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
    with embedded.database(data_folder(data_dir), database_url) as url:
        backup.restore(url, file)
    terminal.say(f"Restored {file}")
