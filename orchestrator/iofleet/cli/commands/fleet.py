"""The commands that list, check and retire workers."""

from __future__ import annotations

from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, Commands, option
from iofleet.cli.endpoint import Endpoint
from iofleet.model import exit_codes

app = Commands()


@app.client_command()
def workers(endpoint: Endpoint, as_json: AsJson = False) -> None:
    """List the fleet."""
    from iofleet.cli import tables, terminal

    fleet = endpoint.get("workers")
    (terminal.show_json if as_json else tables.show_workers)(fleet)


@app.client_command()
def retire(
    endpoint: Endpoint, name: Annotated[str, typer.Argument(metavar="HOST[/WORKER]")]
) -> None:
    """Take a worker or a whole host out of the fleet, so that campaigns run without it."""
    endpoint.request("DELETE", "workers" if "/" in name else "hosts", *name.split("/", 1))


@app.client_command()
def doctor(
    endpoint: Endpoint,
    cluster: Annotated[str | None, option("Only this cluster.", "NAME")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the fleet, and say how to mend each fault. Exits 1 if one would stop a campaign."""
    from iofleet.cli import tables, terminal

    diagnosis = endpoint.request("POST", "doctor", params={"cluster": cluster})
    (terminal.show_json if as_json else tables.show_diagnosis)(diagnosis)
    if any(fault["outcome"] == "fail" for fault in diagnosis["faults"]):
        raise typer.Exit(exit_codes.FAILED)
