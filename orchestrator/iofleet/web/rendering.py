"""The templates' environment, and what every page is given."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from iofleet.compare import change_points
from iofleet.compare.outcome import campaign_outcome
from iofleet.model import wording
from iofleet.model.campaign import Campaign
from iofleet.render import comparisons, faults, findings, phrases, scopes, speeds
from iofleet.web import chart_data, fault_view
from iofleet_agent.contract import VERSION

# The other dashboards follow the clock, or have no time range.
_TIMED_DASHBOARDS = ("campaign", "hosts")
_MARGIN_S = 3
# Our messages put commands and options between backticks, and users' words between quotes, where a
# backtick is only a character. static/dom.js has the same rule.
_SPANS = re.compile(r'("[^"\n]*"|“[^”\n]*”)|(?<![\w`])`([^`\n]+)`(?![\w`])')


def _dashboard_path(name: str, campaign: Campaign | None) -> str:
    """Only a link can set Grafana's time range, so it carries the campaign's."""
    path = f"/d/iofleet-{name}"
    if campaign is None:
        return path
    query: dict[str, object] = {"var-campaign": campaign.id}
    if name in _TIMED_DASHBOARDS:
        query["from"] = round(((campaign.started_at or campaign.created_at) - _MARGIN_S) * 1000)
        until_at = campaign.finished_at
        query["to"] = round((until_at + _MARGIN_S) * 1000) if until_at else "now"
    return f"{path}?{urlencode(query)}"


def _utc(epoch_s: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return f"{datetime.fromtimestamp(epoch_s, UTC):{form}} UTC"


def _moment(epoch_s: float) -> Markup:
    """In UTC, until the browser puts it into the reader's zone."""
    at = datetime.fromtimestamp(round(epoch_s), UTC)
    element = Markup('<time datetime="{}">{}</time>')
    return element.format(at.isoformat(), _utc(at.timestamp()))


def _prose(message: str | None) -> Markup:
    """One of our messages, with its commands as code. Nothing in it is taken for markup."""
    parts = _SPANS.split(message or "")
    code = Markup("<code>{}</code>")
    return Markup().join(
        code.format(part) if index % 3 == 2 else part for index, part in enumerate(parts) if part
    )


templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals.update(
    wording=wording,
    phrases=phrases,
    comparisons=comparisons,
    faults=faults,
    fault_view=fault_view,
    findings=findings,
    scopes=scopes,
    speeds=speeds,
    chart_data=chart_data,
    change_points=change_points,
    campaign_outcome=campaign_outcome,
    version=VERSION,
    dashboard_path=_dashboard_path,
)
templates.filters.update(moment=_moment, utc=_utc, prose=_prose, capacity=wording.capacity)


def page(request: Request, template: str, /, **context: Any) -> HTMLResponse:
    caller = getattr(request.state, "token", None)
    shell = {
        "caller": caller,
        "can_operate": caller is not None and caller.role in ("operator", "admin"),
        "csrf_token": getattr(request.state, "csrf_token", ""),
        "grafana_url": request.app.state.services.grafana_url,
        "path": request.url.path,
    }
    return HTMLResponse(templates.get_template(template).render(shell | context))


def error_page(request: Request, problem: object) -> HTMLResponse:
    return page(request, "error.html", problem=problem)
