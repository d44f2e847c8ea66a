"""The commands and their flags. Each imports its work when it runs, so that --help is quick."""

from __future__ import annotations

import contextlib
import logging
import sys
import textwrap
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from iofleet.cli import exits, interrupts
from iofleet.errors import InputError, IofleetError, NoAnswerError
from iofleet_agent.contract import VERSION
from iofleet_agent.contract.errors import suggestion

if TYPE_CHECKING:
    from iofleet.cli.client import Client

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
token_app = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)
app.add_typer(token_app, name="token")


def _option(text: str, metavar: str, *names: str, envvar: str | None = None) -> object:
    return typer.Option(*names, help=text, metavar=metavar, envvar=envvar, show_default=False)


Url = Annotated[
    str | None,
    _option(
        "The orchestrator, with IOFLEET_TOKEN. Default: embedded.",
        "URL",
        "--url",
        envvar="IOFLEET_URL",
    ),
]
DataDir = Annotated[
    Path | None,
    _option("Where the embedded stack keeps its data.", "DIR", envvar="IOFLEET_DATA_DIR"),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Strict = Annotated[bool, typer.Option("--strict", help="Exit 3 on a suspect verdict too.")]
CampaignId = Annotated[str, typer.Argument(metavar="ID")]


class Role(StrEnum):
    viewer = "viewer"
    operator = "operator"
    admin = "admin"
    agent = "agent"


@contextlib.contextmanager
def _client(url: str | None, data_dir: Path | None) -> Iterator[Client]:
    from iofleet.cli.stack import Place, connect

    with connect(Place(url, data_dir)) as client:
        yield client


@app.callback(invoke_without_command=True)
def root(version: Annotated[bool, typer.Option("--version", help="Print it.")] = False) -> None:
    """Storage benchmarks across a cluster, with proof that the numbers can be believed.

    Exit codes: 0 measured and passed; 1 an expectation failed; 2 bad input or refused, before any
    load; 3 no trustworthy answer.
    """
    if version:
        print(f"iofleet {VERSION}")
        raise typer.Exit


@app.command()
def demo(
    leave: Annotated[bool, typer.Option("--exit", help="Leave after the campaign.")] = False,
    listen: Annotated[str | None, _option("Default: port 8080 if free.", "HOST:PORT")] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Run a small fleet and a campaign on this machine."""
    from iofleet.cli.demo import demo
    from iofleet.cli.stack import Place

    raise typer.Exit(demo(Place(None, data_dir).data_dir, listen, leave=leave, as_json=as_json))


@app.command()
def serve(
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")] = "127.0.0.1:8080",
    data_dir: DataDir = None,
    database_url: Annotated[
        str | None,
        _option("PostgreSQL 15 or later. Default: embedded.", "URL", envvar="IOFLEET_DATABASE_URL"),
    ] = None,
) -> None:
    """Run the orchestrator."""
    from iofleet.cli import stack
    from iofleet.cli.terminal import say

    folder = stack.Place(None, data_dir).data_dir
    with stack.serve(folder, stack.listen(listen), database_url) as url:
        say(f"Serving at {url}, with an admin token in {folder / stack.ADMIN_TOKEN_FILE}.")
        interrupts.wait()


@app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def agent(context: typer.Context) -> None:
    """Offer this host's workers to an orchestrator."""
    from iofleet_agent.main import main

    raise typer.Exit(main(context.args))


@app.command()
def run(
    spec: Annotated[str, typer.Argument(metavar="SPEC|PRESET")],
    workers: Annotated[
        Path | None, _option("A workers file or fio host list, for a built-in agent.", "FILE")
    ] = None,
    target: Annotated[
        list[str] | None, _option("The target of a host list; may be repeated.", "PATH")
    ] = None,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Consent to overwrite writable targets.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show steps, targets and time; start nothing.")
    ] = False,
    warmup: Annotated[str | None, _option("Override each test's warm-up.", "TIME|auto")] = None,
    duration: Annotated[str | None, _option("Override each test's duration.", "TIME")] = None,
    repeats: Annotated[str | None, _option("Override each test's repeats.", "N")] = None,
    wait_for_workers: Annotated[
        str | None,
        _option("Wait up to 5m for N workers, or up to TIME for the selected ones.", "N|TIME"),
    ] = None,
    timeout: Annotated[str | None, _option("Cancel after this long, and exit 3.", "TIME")] = None,
    strict: Strict = False,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Run a campaign and print its result."""
    from iofleet.cli.run import RunRequest, run
    from iofleet.cli.stack import Place
    from iofleet.specs.parser import Overrides

    overrides = Overrides(allow_writes, None, warmup, duration, repeats)
    request = RunRequest(
        spec, overrides, workers, target or [], dry_run, wait_for_workers, timeout, strict, as_json
    )
    raise typer.Exit(run(Place(url, data_dir), request))


@app.command("list")
def list_campaigns(
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 50,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """List campaigns, the newest first."""
    from iofleet.cli import tables, terminal

    with _client(url, data_dir) as client:
        campaigns = client.get("campaigns", limit=limit)
    (terminal.show_json if as_json else tables.show_campaigns)(campaigns)


@app.command()
def show(
    campaign_id: CampaignId,
    step: Annotated[
        str | None, _option("One step: its hosts, workers, job files and messages.", "NUMBER")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Print a campaign's result."""
    from iofleet.cli import following, result_tables, terminal

    with _client(url, data_dir) as client:
        if step is None:
            following.report(client.get("campaigns", campaign_id), as_json=as_json)
            return
        route = ("campaigns", campaign_id, "steps", step)
        found, logs = client.get(*route), client.get(*route, "logs")
        if as_json:
            terminal.show_json(found | {"logs": logs, "series": client.get(*route, "series")})
        else:
            result_tables.show_step(found, logs)


@app.command()
def cancel(
    campaign_id: CampaignId, as_json: AsJson = False, url: Url = None, data_dir: DataDir = None
) -> None:
    """Stop a campaign, and wait until it has stopped."""
    from iofleet.cli import following

    with _client(url, data_dir) as client:
        client.request("POST", "campaigns", campaign_id, "cancel")
        following.report(following.follow(client, campaign_id), as_json=as_json)


@app.command()
def release(campaign_id: CampaignId, url: Url = None, data_dir: DataDir = None) -> None:
    """Vouch that the lost jobs of a campaign have ended, which frees its cluster."""
    with _client(url, data_dir) as client:
        client.request("POST", "campaigns", campaign_id, "release")


@app.command()
def resume(
    campaign_id: CampaignId,
    workers: Annotated[
        Path | None, _option("For a built-in agent. Default: as the run had it.", "FILE")
    ] = None,
    strict: Strict = False,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Go on with a campaign from its last finished step."""
    from iofleet.cli.resume import resume
    from iofleet.cli.stack import Place

    place = Place(url, data_dir)
    raise typer.Exit(resume(place, campaign_id, workers, as_json=as_json, strict=strict))


@app.command()
def event(
    campaign_id: CampaignId,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Mark this moment in a running campaign, such as "node 3 powered off"."""
    with _client(url, data_dir) as client:
        client.request("POST", "campaigns", campaign_id, "events", json={"text": text})


@app.command("presets")
def show_presets(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the presets, or print one to save and edit."""
    from iofleet.specs import presets

    if name is None:
        for each in presets.names():
            print(
                textwrap.fill(f"{each:17}{presets.summary(each)}", 100, subsequent_indent=" " * 17)
            )
    elif name in presets.names():
        print(presets.source(name).decode(), end="")
    else:
        raise InputError(f'there is no preset "{name}"; {suggestion(name, presets.names())}')


@app.command()
def workers(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List the fleet."""
    from iofleet.cli import tables, terminal

    with _client(url, data_dir) as client:
        fleet = client.get("workers")
    (terminal.show_json if as_json else tables.show_workers)(fleet)


@app.command()
def retire(
    name: Annotated[str, typer.Argument(metavar="HOST[/WORKER]")],
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Take a worker or a whole host out of the fleet, so that campaigns run without it."""
    with _client(url, data_dir) as client:
        client.request("DELETE", "workers" if "/" in name else "hosts", *name.split("/", 1))


@token_app.command("create")
def create_token(
    role: Annotated[Role, typer.Option(case_sensitive=False)],
    name: Annotated[str, typer.Option(help="What it is for.")] = "",
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Create a token and print it, this once."""
    from iofleet.cli import terminal

    with _client(url, data_dir) as client:
        token = client.request("POST", "tokens", json={"role": role, "name": name})
    if as_json:
        terminal.show_json(token)
    else:
        print(token["token"])


@token_app.command("list")
def list_tokens(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List the tokens, without their secrets."""
    from iofleet.cli import tables, terminal

    with _client(url, data_dir) as client:
        tokens = client.get("tokens")
    (terminal.show_json if as_json else tables.show_tokens)(tokens)


@token_app.command("revoke")
def revoke_token(
    token_id: Annotated[int, typer.Argument(metavar="ID")],
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Revoke a token."""
    with _client(url, data_dir) as client:
        client.request("DELETE", "tokens", str(token_id))


def main() -> None:
    if sys.argv[1:2] != ["agent"]:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    interrupts.install()
    try:
        app(prog_name="iofleet")
    except IofleetError as problem:
        from iofleet.cli.terminal import say, show_json

        say(f"iofleet: {problem}", "red")
        if "--json" in sys.argv:
            show_json({"error": str(problem), "refused": not isinstance(problem, NoAnswerError)})
        sys.exit(exits.NO_ANSWER if isinstance(problem, NoAnswerError) else exits.REFUSED)
    except SystemExit as leaving:
        # Typer has its own codes for an interruption.
        stopped = interrupts.told_to_stop() and leaving.code in (1, 130)
        sys.exit(exits.NO_ANSWER if stopped else leaving.code)
    except Exception:
        # Python's own code, 1, would tell a pipeline that an expectation failed.
        logging.exception("iofleet hit a fault of its own")
        sys.exit(exits.NO_ANSWER)
