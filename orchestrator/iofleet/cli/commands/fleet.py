"""The commands that list, check and retire workers."""

from __future__ import annotations

from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, DataDir, Url, client_at, option
from iofleet.model import exit_codes

app = typer.Typer()


@app.command()
def workers(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List the fleet."""
    from iofleet.cli import tables, terminal

    with client_at(url, data_dir) as client:
        fleet = client.get("workers")
    (terminal.show_json if as_json else tables.show_workers)(fleet)


@app.command()
def retire(
    name: Annotated[str, typer.Argument(metavar="HOST[/WORKER]")],
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Take a worker or a whole host out of the fleet, so that campaigns run without it."""
    with client_at(url, data_dir) as client:
        client.request("DELETE", "workers" if "/" in name else "hosts", *name.split("/", 1))


@app.command()
def doctor(
    cluster: Annotated[str | None, option("Only this cluster.", "NAME")] = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Check the fleet, and say how to mend each fault. Exits 1 if one would stop a campaign."""
    from iofleet.cli import tables, terminal

    with client_at(url, data_dir) as client:
        diagnosis = client.request("POST", "doctor", params={"cluster": cluster})
    (terminal.show_json if as_json else tables.show_diagnosis)(diagnosis)
    if any(fault["outcome"] == "fail" for fault in diagnosis["faults"]):
        raise typer.Exit(exit_codes.FAILED)
