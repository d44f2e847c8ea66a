"""The commands that compare campaigns, tag them and name baselines."""

from __future__ import annotations

from typing import Annotated

import typer

from iofleet.cli.commands.flags import (
    AsJson,
    CampaignId,
    Csv,
    DataDir,
    Junit,
    Markdown,
    Tolerance,
    Url,
    client_at,
    option,
)

app = typer.Typer()
baseline_app = typer.Typer(help="Name the campaigns that others are held to.", no_args_is_help=True)
app.add_typer(baseline_app, name="baseline")
BaselineName = Annotated[str, typer.Argument(metavar="NAME")]


@app.command()
def compare(
    base: Annotated[str, typer.Argument(metavar="BASE")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    tolerance: Tolerance = None,
    junit: Junit = None,
    markdown: Markdown = None,
    csv: Csv = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Say whether NEW is slower than BASE. Each is an id, a baseline or a campaign's name."""
    from iofleet.cli import gate_tables, terminal
    from iofleet.cli.client import parsed
    from iofleet.cli.outputs import Files
    from iofleet.compare.outcome import comparison_outcome
    from iofleet.model.comparison import Comparison

    files = Files(junit, markdown, csv)
    with files.awaited(), client_at(url, data_dir) as client:
        answer = client.get("comparisons", base=base, new=new, tolerance=tolerance)
        comparison = parsed(Comparison, answer)
    if as_json:
        terminal.show_json(answer)
    else:
        gate_tables.show_comparison(comparison)
    files.write(lambda form: form.of_comparison(comparison))
    raise typer.Exit(comparison_outcome(comparison).exit_code)


@app.command()
def tag(
    campaign_id: CampaignId,
    tags: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")] = None,
    remove: Annotated[list[str] | None, option("Take this tag off.", "KEY")] = None,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Change a campaign's tags, and print them."""
    from iofleet.cli.terminal import show
    from iofleet.specs.tags import tags_from_flags

    changes = dict.fromkeys(remove or []) | tags_from_flags(tags or [])
    with client_at(url, data_dir) as client:
        campaign = client.request("PATCH", "campaigns", campaign_id, json={"tags": changes})
    for name, value in campaign["tags"].items():
        show(f"{name}={value}")


@baseline_app.command("set")
def set_baseline(
    name: BaselineName, campaign_id: CampaignId, url: Url = None, data_dir: DataDir = None
) -> None:
    """Make NAME stand for a completed campaign."""
    with client_at(url, data_dir) as client:
        client.request("PUT", "baselines", name, json={"campaign_id": campaign_id})


@baseline_app.command("list")
def list_baselines(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List the baselines."""
    from iofleet.cli.terminal import show_json, show_table

    with client_at(url, data_dir) as client:
        found = client.get("baselines")
    if as_json:
        show_json(found)
    else:
        rows = ([each["name"], each["campaign_id"], each["campaign_name"]] for each in found)
        show_table(("baseline", "campaign", "name"), rows)


@baseline_app.command("remove")
def remove_baseline(name: BaselineName, url: Url = None, data_dir: DataDir = None) -> None:
    """Forget a baseline's name. Its campaign stays."""
    with client_at(url, data_dir) as client:
        client.request("DELETE", "baselines", name)
