"""The templates' environment, and what every page is given."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from iofleet.model import wording
from iofleet.render import comparisons
from iofleet.web.grafana import dashboard_path
from iofleet_agent.contract import VERSION
from iofleet_agent.contract.units import format_size


def _moment(epoch_s: float) -> Markup:
    """In UTC, until the browser puts it into the reader's zone."""
    at = datetime.fromtimestamp(round(epoch_s), UTC)
    element = Markup('<time datetime="{}">{}</time>')
    return element.format(at.isoformat(), f"{at:%Y-%m-%d %H:%M} UTC")


def _capacity(size_bytes: int | None) -> str:
    return wording.NOTHING if size_bytes is None else format_size(size_bytes)


templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals.update(
    wording=wording, phrases=comparisons, version=VERSION, dashboard_path=dashboard_path
)
templates.filters.update(moment=_moment, capacity=_capacity)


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
