"""The commands under `iofleet webhook`."""

from __future__ import annotations

from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, DataDir, Url, client_at

app = typer.Typer(help="Have addresses called when a campaign ends.", no_args_is_help=True)


@app.command("add")
def add_webhook(
    address: Annotated[str, typer.Argument(metavar="ADDRESS")],
    name: Annotated[str, typer.Option(help="What it is for.")] = "",
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Add a webhook, and print the secret that signs its calls, this once."""
    from iofleet.cli import terminal

    with client_at(url, data_dir) as client:
        webhook = client.request("POST", "webhooks", json={"url": address, "name": name})
    if as_json:
        terminal.show_json(webhook)
    else:
        terminal.say(f"Added webhook {webhook['id']}. Its secret is shown only this once:")
        print(webhook["secret"])


@app.command("list")
def list_webhooks(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List the webhooks, each with its latest delivery."""
    from iofleet.cli import tables, terminal

    with client_at(url, data_dir) as client:
        webhooks = client.get("webhooks")
    (terminal.show_json if as_json else tables.show_webhooks)(webhooks)


@app.command("remove")
def remove_webhook(
    webhook_id: Annotated[int, typer.Argument(metavar="ID")],
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Remove a webhook, and drop its pending deliveries."""
    with client_at(url, data_dir) as client:
        client.request("DELETE", "webhooks", str(webhook_id))
