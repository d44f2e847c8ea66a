"""The commands under `iofleet token`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, DataDir, Url, client_at

app = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)


class Role(StrEnum):
    viewer = "viewer"
    operator = "operator"
    admin = "admin"
    agent = "agent"


@app.command("create")
def create_token(
    role: Annotated[Role, typer.Option(case_sensitive=False)],
    name: Annotated[str, typer.Option(help="What it is for.")] = "",
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Create a token and print it, this once."""
    from iofleet.cli import terminal

    with client_at(url, data_dir) as client:
        token = client.request("POST", "tokens", json={"role": role, "name": name})
    if as_json:
        terminal.show_json(token)
    else:
        print(token["token"])


@app.command("list")
def list_tokens(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List the tokens, without their secrets."""
    from iofleet.cli import tables, terminal

    with client_at(url, data_dir) as client:
        tokens = client.get("tokens")
    (terminal.show_json if as_json else tables.show_tokens)(tokens)


@app.command("revoke")
def revoke_token(
    token_id: Annotated[int, typer.Argument(metavar="ID")],
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Revoke a token."""
    with client_at(url, data_dir) as client:
        client.request("DELETE", "tokens", str(token_id))
