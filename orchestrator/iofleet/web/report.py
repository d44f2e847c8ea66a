"""A campaign, or a comparison of several, as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence

from iofleet.engine.results import environment_of
from iofleet.errors import ConflictError, InputError
from iofleet.model.campaign import ACTIVE, Campaign
from iofleet.store import campaigns
from iofleet.store.database.pool import Pool
from iofleet.web.assets import STATIC, plotly_path
from iofleet.web.compare_view import compare_view
from iofleet.web.overview import overview_of
from iofleet.web.rendering import templates
from iofleet.web.result_view import ResultView, result_view, step_view

# How many steps get charts and a table of workers, which for 96 workers come to 0.2 MB a step.
MOST_IN_FULL = 24
# Each after those that it imports: a file has no others to import from, so they become one.
_MODULES = ("chart_keys.js", "chart_kit.js", "fault_bands.js", "charts.js", "printing.js")
_STYLES = ("app.css", "result.css", "report.css")


def report_of(pool: Pool, campaign_ids: str) -> str:
    """Of one campaign or, with commas between their ids, of several against the first."""
    wanted = campaign_ids.split(",")
    if len(set(wanted)) < len(wanted):
        raise InputError("a campaign is given twice; give each one once")
    with pool.connection() as db:
        chosen = [campaigns.get(db, each) for each in wanted]
    for campaign in chosen:
        if campaign.status in ACTIVE:
            raise ConflictError(
                f"campaign {campaign.id} is {campaign.status}; ask for its report once it has ended"
            )
    return _of_several(pool, chosen) if chosen[1:] else _of_one(pool, chosen[0])


def _of_one(pool: Pool, campaign: Campaign) -> str:
    with pool.connection() as db:
        view = result_view(db, campaign)
        overview = overview_of(view.campaign, campaign.spec, environment_of(db, campaign))
    in_full = _in_full(view)
    details = {}
    for step_id in view.campaign.by_id:
        # A transaction for each, so that a long report keeps no connection from the agents.
        with pool.connection() as db:
            details[step_id] = step_view(db, campaign, step_id, in_full=step_id in in_full)
    return _file(
        "report/report.html",
        "report.js",
        view=view,
        campaign=view.campaign,
        overview=overview,
        details=details,
        in_full=in_full,
        abridged=len(view.campaign.last_attempts) > MOST_IN_FULL,
    )


def _of_several(pool: Pool, chosen: Sequence[Campaign]) -> str:
    with pool.connection() as db:
        view = compare_view(db, chosen)
        overviews = [
            overview_of(document, stored.spec, environment_of(db, stored))
            for document, stored in zip(view.campaigns, chosen, strict=True)
        ]
    return _file("report/comparison.html", "compare.js", view=view, overviews=overviews)


def _file(template: str, module: str, **context: object) -> str:
    modules = "".join(map(_static, (*_MODULES, module)))
    scripts = {
        "theme": _static("theme.js"),
        "plotly": _inline(plotly_path().read_text("utf-8")),
        "charts": re.sub(r"(?m)^import .*\n", "", modules),
    }
    return templates.get_template(template).render(
        context,
        style="".join(map(_static, _STYLES)),
        scripts=scripts,
        digests=[_digest(script) for script in scripts.values()],
    )


def _in_full(view: ResultView) -> set[str]:
    loads = view.campaign.last_attempts
    unfinished = [step for step in loads if step.status != "completed"]
    chosen = loads if len(loads) <= MOST_IN_FULL else [*unfinished, *view.notable]
    return set(list(dict.fromkeys(step.id for step in chosen))[:MOST_IN_FULL])


def _static(name: str) -> str:
    return (STATIC / name).read_text("utf-8")


def _inline(script: str) -> str:
    """HTML ends a script at the first of these, and ignores its end after the second."""
    return re.sub(r"(?i)<(?=/script|!--)", r"\\x3C", script)


def _digest(script: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
