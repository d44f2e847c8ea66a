"""The commands that set hosts up, and that list, check and retire workers."""

from __future__ import annotations

from pathlib import Path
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


@app.command()
def provision(
    playbook: Annotated[
        str,
        typer.Argument(metavar="PLAYBOOK", help="A name from `iofleet playbooks`, or a file."),
    ],
    inventories: Annotated[
        list[Path] | None, option("An Ansible inventory.", "INVENTORY", "-i", "--inventory")
    ] = None,
    variables: Annotated[
        list[str] | None, option("Variables; may be repeated.", "K=V|@FILE", "-e", "--extra-vars")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only say what would change.")] = False,
    limit: Annotated[str | None, option("Only these hosts.", "PATTERN", "--limit")] = None,
    as_json: AsJson = False,
) -> None:
    """Set hosts up over SSH, or take it all away again.

    Agents get their tokens from the orchestrator at IOFLEET_URL, with an admin's IOFLEET_TOKEN.
    """
    from iofleet.cli.provisioning.plan import PlaybookCall, find_playbook
    from iofleet.cli.provisioning.runner import provision

    plan = PlaybookCall(find_playbook(playbook), inventories or [], variables or [], check, limit)
    raise typer.Exit(provision(plan, as_json=as_json))


@app.command()
def playbooks(as_json: AsJson = False) -> None:
    """Print the folder with the playbooks, their roles and example inventories."""
    from iofleet.bundle import bundled
    from iofleet.cli import terminal
    from iofleet.cli.provisioning.plan import playbooks

    if as_json:
        terminal.show_json({"folder": str(bundled("playbooks")), "playbooks": list(playbooks())})
    else:
        print(bundled("playbooks"))
        terminal.say(f"Playbooks: {', '.join(playbooks())}")
