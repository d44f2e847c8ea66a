"""The commands that keep running: the demo, the orchestrator and the agent."""

from __future__ import annotations

import logging
import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from iofleet.cli import interrupts
from iofleet.cli.commands.flags import AsJson, DatabaseUrl, DataDir, option
from iofleet.cli.endpoint import data_folder
from iofleet.errors import InputError

app = typer.Typer()
LogFormat = Literal["text", "json"]


@app.command()
def demo(
    leave: Annotated[bool, typer.Option("--exit", help="Leave after the campaign.")] = False,
    listen: Annotated[str | None, option("Default: port 8080 if free.", "HOST:PORT")] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Run a small fleet and a campaign on this machine."""
    from iofleet.cli.demo import demo

    raise typer.Exit(demo(data_folder(data_dir), listen, leave=leave, as_json=as_json))


@app.command()
def serve(
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")] = "127.0.0.1:8080",
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    grafana_url: Annotated[
        str | None,
        option("Where browsers reach Grafana, for links.", "URL", envvar="IOFLEET_GRAFANA_URL"),
    ] = None,
    tls_cert: Annotated[
        Path | None, option("Serve HTTPS with this chain.", "FILE", envvar="IOFLEET_TLS_CERT")
    ] = None,
    tls_key: Annotated[Path | None, option("Its key.", "FILE", envvar="IOFLEET_TLS_KEY")] = None,
    retain: Annotated[
        str | None, option("Delete campaigns after this long.", "DAYSd", envvar="IOFLEET_RETAIN")
    ] = None,
    log_format: Annotated[LogFormat, typer.Option(envvar="IOFLEET_LOG_FORMAT")] = "text",
) -> None:
    """Run the orchestrator."""
    from iofleet.cli import embedded
    from iofleet.cli.terminal import say
    from iofleet.server import logs
    from iofleet.server.settings import Settings, identity

    if grafana_url and not re.fullmatch(r"https?://[^\s/?#][^\s?#]*", grafana_url):
        raise InputError(f'--grafana-url "{grafana_url}" is not an address; write http://HOST:3000')
    # Only days: 6m, meant as months, would delete nearly everything.
    if retain and not re.fullmatch(r"[1-9][0-9]{0,4}d", retain):
        raise InputError(f'--retain "{retain}" is not a number of days; write 90d')
    settings = Settings(
        grafana_url=grafana_url.rstrip("/") if grafana_url else None,
        tls=identity(tls_cert, tls_key),
        retain_s=int(retain[:-1]) * 24 * 3600 if retain else None,
    )
    logs.start_service_log(as_json=log_format == "json")
    tell = logging.getLogger(__name__).info if log_format == "json" else say
    folder = data_folder(data_dir)
    with embedded.serve(folder, embedded.listen(listen), database_url, settings) as url:
        tell(f"Serving at {url}, with an admin token in {folder / embedded.ADMIN_TOKEN_FILE}.")
        tell(f"Log in with it at {url}/login")
        interrupts.wait()


@app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def agent(context: typer.Context) -> None:
    """Offer this host's workers to an orchestrator."""
    from iofleet_agent.main import main

    raise typer.Exit(main(context.args))
