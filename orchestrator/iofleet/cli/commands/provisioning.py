"""The commands that set hosts up with Ansible."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, option

app = typer.Typer()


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
    from iofleet.cli.provisioning.progress import provision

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
