"""The page of saved specs and their schedules."""

from __future__ import annotations

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from iofleet.api.context import VIEWER, Services
from iofleet.api.routes.saved_specs import list_specs
from iofleet.web.rendering import page

router = APIRouter(dependencies=[VIEWER])


@router.get("/schedules")
def schedules(request: Request, services: Services) -> HTMLResponse:
    # An orchestrator that a single command started leaves the schedules alone.
    return page(request, "schedules.html", specs=list_specs(services), idle=services.since_at > 0)
