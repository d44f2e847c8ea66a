from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from starlette.datastructures import UploadFile

from iofleet.api.context import OPERATOR, Caller, Services
from iofleet.engine.import_export import import_uploads
from iofleet.engine.results import campaign_document
from iofleet.errors import InputError
from iofleet.importers.campaigns.uploads import MAX_FILES, MAX_IMPORT_BYTES, Upload, printable
from iofleet.model.result import CampaignDocument
from iofleet.model.values import PRINTABLE
from iofleet.specs.tags import tags_from_flags

router = APIRouter(prefix="/imports", tags=["imports"])

_BINARY = {"type": "string", "format": "binary"}
_FIELDS = {
    "files": "Each must be a result, or the .cmd, .exit or .stderr of a NAME.stdout.",
    "folder": "The files of a folder. Those that are plainly not results are skipped.",
}
_FORM = {
    "type": "object",
    "properties": {
        name: {"type": "array", "items": _BINARY, "description": text}
        for name, text in _FIELDS.items()
    },
}
_BODY = {
    "requestBody": {
        "required": True,
        "description": f"Up to {MAX_FILES:,} files and {MAX_IMPORT_BYTES >> 20} MiB in all.",
        "content": {
            "multipart/form-data": {"schema": _FORM},
            "application/octet-stream": {"schema": _BINARY},
        },
    }
}


async def _uploads(
    request: Request,
    filename: Annotated[
        str, Query(pattern=PRINTABLE, max_length=255, description="Names a raw body.")
    ] = "upload",
) -> list[Upload]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/"):
        return [Upload(filename or "upload", await request.body())]
    uploads = []
    async with request.form(max_files=MAX_FILES) as form:
        for field, file in form.multi_items():
            if field not in _FIELDS or not isinstance(file, UploadFile):
                raise InputError(
                    f'the form has the field "{printable(field)[:80]}"; send files as "files" '
                    "(curl -F files=@out.json), and merge, name and tag in the query"
                )
            name = printable(file.filename or "upload")[-1000:]
            uploads.append(Upload(name, await file.read(), found=field == "folder"))
    return uploads


@router.post(
    "",
    status_code=201,
    summary="Make a campaign from result files, or restore an exported one",
    dependencies=[OPERATOR],
    openapi_extra=_BODY,
)
def import_files(
    uploads: Annotated[list[Upload], Depends(_uploads)],
    caller: Caller,
    services: Services,
    response: Response,
    merge: Annotated[bool, Query(description="Runs that ran at once are one step.")] = False,
    name: Annotated[str | None, Query(pattern=PRINTABLE, max_length=200)] = None,
    tag: Annotated[list[str] | None, Query(description="KEY=VALUE; repeat it for more.")] = None,
) -> CampaignDocument:
    """A failed or interrupted run is stored too, without figures; the campaign is then `failed`."""
    tags = tags_from_flags(tag or [])
    campaign_id = import_uploads(
        services.pool,
        uploads,
        tags,
        caller.id,
        services.pages.check_readable,
        merge=merge,
        name=name,
    )
    response.headers["Location"] = f"/api/v1/campaigns/{campaign_id}"
    return services.run(campaign_document, campaign_id)
