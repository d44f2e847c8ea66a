"""The commands that keep specs under a name, and schedule them."""

from __future__ import annotations

from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, Commands, Strict, option
from iofleet.cli.endpoint import Endpoint
from iofleet.errors import InputError

app = Commands()
spec_app = Commands(help="Keep specs under a name, and schedule them.", no_args_is_help=True)
app.add_typer(spec_app, name="spec")
SpecName = Annotated[str, typer.Argument(metavar="NAME")]


@spec_app.client_command("save")
def save(
    endpoint: Endpoint,
    name: SpecName,
    spec: Annotated[str, typer.Argument(metavar="SPEC|PRESET")],
    cron: Annotated[str | None, option('When it runs, such as "0 2 * * *".', "WHEN")] = None,
    time_zone: Annotated[str | None, option("That of --cron. Default: UTC.", "ZONE")] = None,
    baseline: Annotated[str | None, option("Hold each run to it.", "ID|NAME")] = None,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Let it overwrite the targets that are shown.")
    ] = False,
    allow_faults: Annotated[
        bool, typer.Option("--allow-faults", help="Let it run the actions that are shown.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Save a spec, in place of any of that name."""
    from iofleet.cli import tables, terminal
    from iofleet.cli.job_files import as_spec
    from iofleet.cli.run import read_spec
    from iofleet.importers.job_files.model import Choices
    from iofleet.specs.parser import Overrides, parse_spec
    from iofleet_agent.contract.document import decode_text

    if time_zone and cron is None:
        raise InputError("--time-zone has no effect without --cron; say when it runs")
    if "/" in name:
        raise InputError(f'"{name}" can\'t be its name; write one such as nightly, then the file')
    body, filename = read_spec(spec)
    body = as_spec(body, filename, Choices())
    parsed = parse_spec(body, filename, Overrides(allow_writes, allow_faults=allow_faults))
    flags = {"baseline": baseline, "allow_writes": allow_writes, "allow_faults": allow_faults}
    wanted: dict[str, object] = {**flags, "text": decode_text(body, filename)}
    if cron is not None:
        wanted["schedule"] = {"cron": cron, "time_zone": time_zone or "UTC"}
    with endpoint.connect() as client:
        if parsed.allow_writes or parsed.allow_faults:
            preview = client.request("POST", "campaigns", "preview", content=body, params=flags)
            wanted["plan"] = preview["digest"]
        saved = client.request("PUT", "specs", name, json=wanted)
    (terminal.show_json if as_json else tables.show_saved_spec)(saved)


@spec_app.client_command("list")
def list_specs(endpoint: Endpoint, as_json: AsJson = False) -> None:
    """List the saved specs, each with its schedule and its latest run."""
    from iofleet.cli import tables, terminal

    (terminal.show_json if as_json else tables.show_saved_specs)(endpoint.get("specs"))


@spec_app.client_command("show")
def show(endpoint: Endpoint, name: SpecName, as_json: AsJson = False) -> None:
    """Print a saved spec's text."""
    from iofleet.cli import terminal

    saved = endpoint.get("specs", name)
    if as_json:
        terminal.show_json(saved)
    else:
        terminal.show(saved["text"].replace("\r\n", "\n").rstrip("\n"))


@spec_app.client_command("run")
def run(
    endpoint: Endpoint, name: SpecName, strict: Strict = False, as_json: AsJson = False
) -> None:
    """Run it now, as its schedule would."""
    import uuid

    from iofleet.cli import interrupts, terminal
    from iofleet.cli.following import follow, launch, report

    with endpoint.connect() as client, interrupts.deferred():
        once = {"Idempotency-Key": str(uuid.uuid4())}
        campaign_id = launch(lambda: client.request("POST", "specs", name, "runs", headers=once))[
            "id"
        ]
        terminal.say(f"Campaign {campaign_id} ({name})")
        result = follow(client, campaign_id)
    raise typer.Exit(report(result, as_json=as_json, strict=strict))


@spec_app.client_command("remove")
def remove(endpoint: Endpoint, name: SpecName) -> None:
    """Forget a saved spec and its schedule. Its campaigns stay."""
    endpoint.request("DELETE", "specs", name)
