from __future__ import annotations

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from iofleet.api.context import VIEWER, Services
from iofleet.api.parameters import Name

router = APIRouter(prefix="/campaigns", tags=["results"], dependencies=[VIEWER])


@router.get(
    "/{campaign_id}/report",
    summary="Download a campaign's report, as one self-contained HTML file",
    response_class=HTMLResponse,
)
def get_report(campaign_id: Name, services: Services) -> HTMLResponse:
    html = services.pages.report(services.pool, campaign_id)
    disposition = f'attachment; filename="iofleet-{campaign_id}.html"'
    return HTMLResponse(html, headers={"Content-Disposition": disposition})
