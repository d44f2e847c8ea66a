"""The page that uploads result files."""

from __future__ import annotations

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from iofleet.api.context import OPERATOR
from iofleet.importers.campaigns.uploads import MAX_FILES, MAX_IMPORT_BYTES
from iofleet.web.rendering import page

router = APIRouter(dependencies=[OPERATOR])


@router.get("/import")
def import_page(request: Request) -> HTMLResponse:
    return page(request, "import.html", max_files=MAX_FILES, max_bytes=MAX_IMPORT_BYTES)
