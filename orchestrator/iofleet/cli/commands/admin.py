"""The commands that look after an orchestrator: its data, tokens and webhooks."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

import typer

from iofleet.cli.commands.flags import AsJson, CampaignId, Commands, DatabaseUrl, DataDir, option
from iofleet.cli.endpoint import Endpoint, data_folder
from iofleet.errors import InputError

app = Commands()
token_app = Commands(help="Create, list and revoke tokens.", no_args_is_help=True)
webhook_app = Commands(help="Have addresses called when a campaign ends.", no_args_is_help=True)
app.add_typer(token_app, name="token")
app.add_typer(webhook_app, name="webhook")
Role = Literal["viewer", "operator", "admin", "agent"]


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


@token_app.client_command("create")
def create_token(
    endpoint: Endpoint,
    role: Annotated[Role, typer.Option(case_sensitive=False)],
    name: Annotated[str, typer.Option(help="What it is for.")] = "",
    as_json: AsJson = False,
) -> None:
    """Create a token and print it, this once."""
    from iofleet.cli import terminal

    token = endpoint.request("POST", "tokens", json={"role": role, "name": name})
    if as_json:
        terminal.show_json(token)
    else:
        print(token["token"])


@token_app.client_command("list")
def list_tokens(endpoint: Endpoint, as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    from iofleet.cli import tables, terminal

    tokens = endpoint.get("tokens")
    (terminal.show_json if as_json else tables.show_tokens)(tokens)


@token_app.client_command("revoke")
def revoke_token(
    endpoint: Endpoint, token_id: Annotated[int, typer.Argument(metavar="ID")]
) -> None:
    """Revoke a token."""
    endpoint.request("DELETE", "tokens", str(token_id))


@webhook_app.client_command("add")
def add_webhook(
    endpoint: Endpoint,
    address: Annotated[str, typer.Argument(metavar="ADDRESS")],
    name: Annotated[str, typer.Option(help="What it is for.")] = "",
    as_json: AsJson = False,
) -> None:
    """Add a webhook, and print the secret that signs its calls, this once."""
    from iofleet.cli import terminal

    webhook = endpoint.request("POST", "webhooks", json={"url": address, "name": name})
    if as_json:
        terminal.show_json(webhook)
    else:
        terminal.say(f"Added webhook {webhook['id']}. Its secret is shown only this once:")
        print(webhook["secret"])


@webhook_app.client_command("list")
def list_webhooks(endpoint: Endpoint, as_json: AsJson = False) -> None:
    """List the webhooks, each with its latest delivery."""
    from iofleet.cli import tables, terminal

    webhooks = endpoint.get("webhooks")
    (terminal.show_json if as_json else tables.show_webhooks)(webhooks)


@webhook_app.client_command("remove")
def remove_webhook(
    endpoint: Endpoint, webhook_id: Annotated[int, typer.Argument(metavar="ID")]
) -> None:
    """Remove a webhook, and drop its pending deliveries."""
    endpoint.request("DELETE", "webhooks", str(webhook_id))
