"""The commands under `iofleet webhook`."""

from __future__ import annotations

from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, Commands
from iofleet.cli.endpoint import Endpoint

app = Commands(help="Have addresses called when a campaign ends.", no_args_is_help=True)


@app.client_command("add")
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


@app.client_command("list")
def list_webhooks(endpoint: Endpoint, as_json: AsJson = False) -> None:
    """List the webhooks, each with its latest delivery."""
    from iofleet.cli import tables, terminal

    webhooks = endpoint.get("webhooks")
    (terminal.show_json if as_json else tables.show_webhooks)(webhooks)


@app.client_command("remove")
def remove_webhook(
    endpoint: Endpoint, webhook_id: Annotated[int, typer.Argument(metavar="ID")]
) -> None:
    """Remove a webhook, and drop its pending deliveries."""
    endpoint.request("DELETE", "webhooks", str(webhook_id))
