"""The flags and arguments that several commands share."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from iofleet.cli.endpoint import Endpoint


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
CaFile = Annotated[
    str | None, option("The authority of an https URL.  [env var: IOFLEET_CA_FILE]", "FILE")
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
Variables = Annotated[
    list[str] | None, option("A job file's variable; may be repeated.", "NAME=VALUE", "--set")
]
Sections = Annotated[
    list[str] | None,
    option("Only this section of a job file; may be repeated.", "NAME", "--section"),
]
Ignored = Annotated[
    list[str] | None,
    option("Go without this option of a job file; may be repeated.", "OPTION", "--ignore"),
]
CampaignId = Annotated[str, typer.Argument(metavar="ID")]


def _endpoint(url: Url = None, data_dir: DataDir = None, ca_file: CaFile = None) -> Endpoint:
    if ca_file:
        # A built-in agent inherits it with the environment.
        os.environ["IOFLEET_CA_FILE"] = str(Path(ca_file).absolute())
    return Endpoint(url, data_dir)


class Commands(typer.Typer):
    def client_command(self, name: str | None = None) -> Callable[[Callable[..., None]], object]:
        """The command's first parameter is an Endpoint, which the flags of `_endpoint` give."""
        shared = inspect.signature(_endpoint, eval_str=True).parameters

        def register(command: Callable[..., None]) -> object:
            @functools.wraps(command)
            def call(**arguments: Any) -> None:
                command(_endpoint(*map(arguments.pop, shared)), **arguments)

            _, *own = inspect.signature(command, eval_str=True).parameters.values()
            vars(call)["__signature__"] = inspect.Signature([*own, *shared.values()])
            return self.command(name)(call)

        return register
