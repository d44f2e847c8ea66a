"""The templates' environment, and what every page is given."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from iofleet import wording
from iofleet_agent.contract import VERSION

templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals.update(wording=wording, version=VERSION)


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
