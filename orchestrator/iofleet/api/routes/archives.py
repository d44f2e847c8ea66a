from __future__ import annotations

from fastapi import APIRouter, Response

from iofleet.api.context import VIEWER, Services
from iofleet.api.parameters import Name
from iofleet.engine.export import export_archive

router = APIRouter(prefix="/campaigns", tags=["results"], dependencies=[VIEWER])

_ZIP = "application/zip"


@router.get(
    "/{campaign_id}/export",
    summary="Download a finished campaign, as an archive that another iofleet can import",
    response_class=Response,
    responses={200: {"content": {_ZIP: {"schema": {"type": "string", "format": "binary"}}}}},
)
def export_campaign(campaign_id: Name, services: Services) -> Response:
    archive = export_archive(services.pool, campaign_id)
    disposition = f'attachment; filename="iofleet-{campaign_id}.zip"'
    return Response(archive, media_type=_ZIP, headers={"Content-Disposition": disposition})
