"""The commands under `iofleet token`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, Commands
from iofleet.cli.endpoint import Endpoint

app = Commands(help="Create, list and revoke tokens.", no_args_is_help=True)


class Role(StrEnum):
    viewer = "viewer"
    operator = "operator"
    admin = "admin"
    agent = "agent"


@app.client_command("create")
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


@app.client_command("list")
def list_tokens(endpoint: Endpoint, as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    from iofleet.cli import tables, terminal

    tokens = endpoint.get("tokens")
    (terminal.show_json if as_json else tables.show_tokens)(tokens)


@app.client_command("revoke")
def revoke_token(
    endpoint: Endpoint, token_id: Annotated[int, typer.Argument(metavar="ID")]
) -> None:
    """Revoke a token."""
    endpoint.request("DELETE", "tokens", str(token_id))
