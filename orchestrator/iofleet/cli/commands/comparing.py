"""The commands that compare campaigns, tag them and name baselines."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from iofleet.cli.commands.flags import (
    AsJson,
    CampaignId,
    Commands,
    Csv,
    Junit,
    Markdown,
    Tolerance,
    option,
)
from iofleet.cli.endpoint import Endpoint
from iofleet.errors import InputError

app = Commands()
baseline_app = Commands(help="Name the campaigns that others are held to.", no_args_is_help=True)
app.add_typer(baseline_app, name="baseline")
BaselineName = Annotated[str, typer.Argument(metavar="NAME")]


@app.client_command()
def compare(
    endpoint: Endpoint,
    base: Annotated[str, typer.Argument(metavar="BASE")],
    new: Annotated[list[str], typer.Argument(metavar="NEW...")],
    output: Annotated[
        Path | None, option("Write a report, as one HTML file.", "FILE", "--output", "-o")
    ] = None,
    tolerance: Tolerance = None,
    junit: Junit = None,
    markdown: Markdown = None,
    csv: Csv = None,
    as_json: AsJson = False,
) -> None:
    """Say whether each NEW is faster or slower than BASE. Give ids, baselines or names."""
    from iofleet.cli import result_tables, terminal
    from iofleet.cli.client import parsed
    from iofleet.cli.outputs import Files, save
    from iofleet.compare.outcome import comparison_outcome
    from iofleet.model.comparison import Comparison
    from iofleet.render import speeds

    files = Files(junit, markdown, csv)
    with files.awaited(), endpoint.connect() as client:
        if new[1:] and files != Files():
            raise InputError("--junit, --markdown and --csv hold one comparison; give one NEW")
        answers = []
        for each in new:
            answers.append(client.get("comparisons", base=base, new=each, tolerance=tolerance))
            # A name may stand for another campaign on the next one's cluster.
            base = answers[0]["base"]["id"]
        found = [parsed(Comparison, answer) for answer in answers]
        sides = [found[0].base, *(comparison.new for comparison in found)]
        if output:
            save(output, client.download("campaigns", ",".join(s.id for s in sides), "report"))
    if as_json:
        terminal.show_json(answers if new[1:] else answers[0])
    else:
        names = speeds.names(sides)
        for number, comparison in enumerate(found, 1):
            if number > 1:
                terminal.show()
            result_tables.show_comparison(comparison, (names[0], names[number]))
    files.write(lambda form: form.of_comparison(found[0]))
    raise typer.Exit(max(comparison_outcome(each).exit_code for each in found))


@app.client_command()
def tag(
    endpoint: Endpoint,
    campaign_id: CampaignId,
    tags: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")] = None,
    remove: Annotated[list[str] | None, option("Take this tag off.", "KEY")] = None,
) -> None:
    """Change a campaign's tags, and print them."""
    from iofleet.cli.terminal import show
    from iofleet.specs.tags import tags_from_flags

    changes = dict.fromkeys(remove or []) | tags_from_flags(tags or [])
    campaign = endpoint.request("PATCH", "campaigns", campaign_id, json={"tags": changes})
    for name, value in campaign["tags"].items():
        show(f"{name}={value}")


@baseline_app.client_command("set")
def set_baseline(endpoint: Endpoint, name: BaselineName, campaign_id: CampaignId) -> None:
    """Make NAME stand for a completed campaign."""
    endpoint.request("PUT", "baselines", name, json={"campaign_id": campaign_id})


@baseline_app.client_command("list")
def list_baselines(endpoint: Endpoint, as_json: AsJson = False) -> None:
    """List the baselines."""
    from iofleet.cli.terminal import show_json, show_table

    found = endpoint.get("baselines")
    if as_json:
        show_json(found)
    else:
        rows = ([each["name"], each["campaign_id"], each["campaign_name"]] for each in found)
        show_table(("baseline", "campaign", "name"), rows)


@baseline_app.client_command("remove")
def remove_baseline(endpoint: Endpoint, name: BaselineName) -> None:
    """Forget a baseline's name. Its campaign stays."""
    endpoint.request("DELETE", "baselines", name)
