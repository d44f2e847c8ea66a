"""The flags and arguments that several commands share."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from iofleet.cli.client import Client


def option(text: str, metavar: str, *names: str, envvar: str | None = None) -> object:
    return typer.Option(*names, help=text, metavar=metavar, envvar=envvar, show_default=False)


Url = Annotated[
    str | None,
    option(
        "The orchestrator, with IOFLEET_TOKEN. Default: embedded.",
        "URL",
        "--url",
        envvar="IOFLEET_URL",
    ),
]
DataDir = Annotated[
    Path | None,
    option("Where the embedded stack keeps its data.", "DIR", envvar="IOFLEET_DATA_DIR"),
]
DatabaseUrl = Annotated[
    str | None,
    option("PostgreSQL 15 or later. Default: embedded.", "URL", envvar="IOFLEET_DATABASE_URL"),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
DestroyExistingData = Annotated[
    bool,
    typer.Option("--destroy-existing-data", help="Overwrite a host list's targets that hold data."),
]
Strict = Annotated[bool, typer.Option("--strict", help="Exit 3 on a suspect verdict too.")]
Tolerance = Annotated[
    list[str] | None, option("How much worse may be: 5%, or p99=20%; may be repeated.", "PERCENT")
]
Junit = Annotated[Path | None, option("Write JUnit XML.", "FILE")]
Markdown = Annotated[Path | None, option("Write a Markdown summary.", "FILE")]
Csv = Annotated[Path | None, option("Write the figures as CSV.", "FILE")]
CampaignId = Annotated[str, typer.Argument(metavar="ID")]


@contextlib.contextmanager
def client_at(url: str | None, data_dir: Path | None) -> Iterator[Client]:
    from iofleet.cli.embedded import Place, connect

    with connect(Place(url, data_dir)) as client:
        yield client


def _export_ca_file(path: str | None) -> None:
    """A built-in agent inherits it with the environment."""
    if path:
        os.environ["IOFLEET_CA_FILE"] = str(Path(path).absolute())


def with_ca_option(root: Any) -> Any:
    """Adds --ca-file to every command that has --url."""
    donor = typer.Typer(add_completion=False)
    text = "The authority of an https URL.  [env var: IOFLEET_CA_FILE]"
    flag = typer.Option(
        None, help=text, metavar="FILE", callback=_export_ca_file, expose_value=False
    )

    @donor.command()
    def lend(ca_file: str | None = flag) -> None:
        pass

    (ca_option,) = typer.main.get_command(donor).params
    commands = [root]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        if any(param.name == "url" for param in command.params):
            command.params.append(ca_option)
    return root
