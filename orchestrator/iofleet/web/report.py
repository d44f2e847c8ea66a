"""A campaign as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import re

from iofleet.errors import ConflictError
from iofleet.model.campaign import ACTIVE
from iofleet.store import campaigns
from iofleet.store.database.pool import Pool
from iofleet.web.assets import STATIC, plotly_path
from iofleet.web.rendering import templates
from iofleet.web.result_view import ResultView, result_view, step_view

# How many steps get charts and a table of workers, which for 96 workers come to 0.2 MB a step.
MOST_IN_FULL = 24
# Each after those that it imports: a file has no others to import from, so they become one.
_MODULES = ("chart_kit.js", "charts.js", "report.js")
_STYLES = ("app.css", "result.css", "report.css")


def report_of(pool: Pool, campaign_id: str) -> str:
    with pool.connection() as db:
        campaign = campaigns.get(db, campaign_id)
        if campaign.status in ACTIVE:
            raise ConflictError(
                f"campaign {campaign_id} is {campaign.status}; ask for its report once it has ended"
            )
        view = result_view(db, campaign)
    in_full = _in_full(view)
    details = {}
    for step_id in view.campaign.by_id:
        # A transaction for each, so that a long report keeps no connection from the agents.
        with pool.connection() as db:
            details[step_id] = step_view(db, campaign, step_id, in_full=step_id in in_full)
    scripts = {
        "theme": _static("theme.js"),
        "plotly": _inline(plotly_path().read_text("utf-8")),
        "charts": re.sub(r"(?m)^import .*\n", "", "".join(map(_static, _MODULES))),
    }
    return templates.get_template("report/report.html").render(
        view=view,
        campaign=view.campaign,
        details=details,
        in_full=in_full,
        abridged=len(view.campaign.loads) > MOST_IN_FULL,
        style="".join(map(_static, _STYLES)),
        scripts=scripts,
        digests=[_digest(script) for script in scripts.values()],
    )


def _in_full(view: ResultView) -> set[str]:
    loads = view.campaign.loads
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
