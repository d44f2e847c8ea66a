"""scripts/bench NAME. Run nothing beside it."""

from __future__ import annotations

import signal

import typer

from benchmarks import bare_fio, dashboards, fleet, ingest, long_step, ssh, startup, step_time

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (fleet, step_time, bare_fio, ingest, long_step, dashboards, startup, ssh):
    app.command(module.__name__.rpartition(".")[2].replace("_", "-"))(module.run)

if __name__ == "__main__":
    # So that `kill` ends the servers and agents too, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app(prog_name="scripts/bench")
