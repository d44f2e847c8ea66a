"""The flags and arguments that several commands share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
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
    from iofleet.cli.stack import Place, connect

    with connect(Place(url, data_dir)) as client:
        yield client
