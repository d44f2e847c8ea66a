"""Assembles the commands, and turns errors into exit codes."""

from __future__ import annotations

import logging
import sys
from typing import Annotated, NoReturn

import typer

from iofleet.cli import interrupts
from iofleet.cli.commands import (
    admin,
    campaigns,
    comparing,
    fleet,
    importing,
    kubernetes,
    results,
    saved_specs,
    services,
)
from iofleet.errors import IofleetError, NoAnswerError
from iofleet.model import exit_codes
from iofleet.server import logs
from iofleet_agent.contract import VERSION

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (
    services,
    campaigns,
    results,
    comparing,
    saved_specs,
    importing,
    fleet,
    kubernetes,
    admin,
):
    app.add_typer(group.app)


@app.callback(invoke_without_command=True)
def root(version: Annotated[bool, typer.Option("--version", help="Print it.")] = False) -> None:
    """Storage benchmarks across a cluster, with proof that the numbers can be believed.

    Exit codes: 0 measured and passed; 1 an expectation or the baseline failed; 2 bad input or
    refused, before any load; 3 no trustworthy answer.
    """
    if version:
        print(f"iofleet {VERSION}")
        raise typer.Exit


def run() -> None:
    if sys.argv[1:2] != ["agent"]:
        logging.basicConfig(format=logs.TEXT)
    try:
        if interrupts.told_to_stop():
            raise KeyboardInterrupt
        typer.main.get_command(app)(prog_name="iofleet")
    except IofleetError as problem:
        _fail(str(problem), refused=not isinstance(problem, NoAnswerError))
    except KeyboardInterrupt:
        _fail("interrupted")
    except SystemExit as leaving:
        # Typer has its own codes for an interruption.
        if interrupts.told_to_stop() and leaving.code in (1, 130):
            _fail("interrupted")
        raise
    except Exception as fault:
        # Some libraries turn a KeyboardInterrupt into an error of their own.
        if interrupts.raised():
            _fail("interrupted")
        logging.exception("iofleet hit a fault of its own")
        # Python's own code, 1, would tell a pipeline that an expectation failed.
        _fail(f"a fault of its own: {fault!r}")


def _fail(error: str, *, refused: bool = False) -> NoReturn:
    from iofleet.cli import terminal

    terminal.say(f"iofleet: {error}", "red")
    if "--json" in sys.argv and not terminal.json_shown:
        terminal.show_json({"error": error, "refused": refused})
    sys.exit(exit_codes.REFUSED if refused else exit_codes.NO_ANSWER)
