"""scripts/bench NAME [--against COMMIT] [OPTIONS]. Run nothing beside it."""

from __future__ import annotations

import argparse
import importlib
import signal
import sys

import typer

from benchmarks import against

NAMES = ("fleet", "step-time", "bare-fio", "ingest", "long-step", "dashboards", "startup", "ssh")


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench", add_help=False, allow_abbrev=False)
    parser.add_argument("--against", metavar="COMMIT")
    own, arguments = parser.parse_known_args()
    named = [name for name in arguments[:1] if name in NAMES]
    if own.against and named:
        sys.exit(against.compare(own.against, arguments))
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback(help="With --against COMMIT, that commit is measured first.")(lambda: None)
    # Only the one that is named: the others may not load with an older commit's product.
    for name in named or NAMES:
        app.command(name)(importlib.import_module(f"benchmarks.{name.replace('-', '_')}").run)
    app(arguments, prog_name="scripts/bench")


if __name__ == "__main__":
    # So that `kill` ends the servers and agents too, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()
