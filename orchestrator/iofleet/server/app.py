"""Assembles the routes."""

from __future__ import annotations

from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from iofleet.api import problems
from iofleet.api.authentication import Authentication
from iofleet.api.context import VIEWER, AppServices, Pages
from iofleet.api.middleware import DefaultHeaders, DiscardUnreadBody
from iofleet.api.routes import (
    agents,
    campaigns,
    comparisons,
    fleet,
    imports,
    live,
    metrics,
    results,
    saved_specs,
    tokens,
    webhooks,
    workloads,
)
from iofleet.api.shortcut import Shortcut
from iofleet.store.database.pool import now
from iofleet.web import (
    assets,
    campaign_controls,
    campaign_pages,
    compare_page,
    fleet_page,
    login,
    new_page,
    saved_page,
    tokens_page,
)
from iofleet.web.archive_check import check_readable
from iofleet.web.rendering import error_page
from iofleet.web.report import report_of
from iofleet_agent.contract import VERSION

PREFIX = "/api/v1"
PAGES = Pages(error_page, report_of, check_readable)
_DESCRIPTION = """\
To gate a pipeline:

1. `POST /api/v1/campaigns?baseline=main&tag=commit=1a2b3c`, with a spec as the body.
2. `GET /api/v1/campaigns/{id}?wait=60`, until `exit_code` is not null.
3. `GET /api/v1/campaigns/{id}/junit.xml`, and exit with that code.

Expect new fields and new enum values in every document.
"""
_PROBLEM: dict[int | str, dict[str, Any]] = {
    status: {
        "description": "An RFC 9457 problem document.",
        "content": {problems.MEDIA_TYPE: {"schema": problems.Problem.model_json_schema()}},
    }
    for status in ("4XX", "5XX")
}


def create_app(services: AppServices) -> ASGIApp:
    app = FastAPI(
        title="iofleet",
        version=VERSION,
        description=_DESCRIPTION,
        openapi_url=None,
    )
    app.state.services = services
    app.state.login_throttle = login.Throttle()
    app.add_middleware(Authentication, pool=services.pool)
    app.add_middleware(DefaultHeaders)
    app.add_middleware(DiscardUnreadBody)
    problems.install(app)
    frequent = agents.frequent_routes(services.pool, services.signals)
    app.include_router(frequent, prefix=PREFIX, responses=_PROBLEM)
    for feature in (
        campaigns,
        results,
        fleet,
        tokens,
        agents,
        live,
        comparisons,
        imports,
        workloads,
        saved_specs,
        webhooks,
    ):
        app.include_router(feature.router, prefix=PREFIX, responses=_PROBLEM)
    app.include_router(metrics.router, responses=_PROBLEM)
    for site in (
        assets,
        login,
        fleet_page,
        new_page,
        saved_page,
        tokens_page,
        compare_page,
        campaign_pages,
        campaign_controls,
    ):
        app.include_router(site.router, include_in_schema=False)

    @app.get("/openapi.json", include_in_schema=False, dependencies=[VIEWER])
    @app.get(f"{PREFIX}/openapi.json", include_in_schema=False, dependencies=[VIEWER])
    def openapi() -> dict[str, Any]:
        return app.openapi()

    @app.get("/healthz", summary="Say whether the orchestrator and its database answer")
    def health() -> dict[str, str]:
        services.run(now)
        return {"status": "ok"}

    return Shortcut(app, services.pool, PREFIX, frequent)
