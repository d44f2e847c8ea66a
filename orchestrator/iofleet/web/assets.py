"""Serves the pages' own files, Plotly.js from its wheel, and the agent's file."""

from __future__ import annotations

import functools
import gzip
import hashlib
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

from iofleet_agent import bundle

STATIC = Path(__file__).parent / "static"

router = APIRouter()
_files = StaticFiles(directory=STATIC)


def plotly_path() -> Path:
    """Found without importing plotly, which is slow."""
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


@functools.cache
def _packed_plotly() -> tuple[bytes, str]:
    script = plotly_path().read_bytes()
    return gzip.compress(script, 5), f'W/"{hashlib.sha256(script).hexdigest()[:16]}"'


@router.get("/static/plotly.min.js")
def plotly(request: Request) -> Response:
    packed, tag = _packed_plotly()
    headers = {"ETag": tag, "Cache-Control": "public, max-age=3600", "Vary": "Accept-Encoding"}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(packed, 200, headers | {"Content-Encoding": "gzip"}, "text/javascript")
    return Response(plotly_path().read_bytes(), 200, headers, "text/javascript")


_packed_agent = functools.cache(bundle.pack)


@router.get("/iofleet-agent.pyz")
def agent_file() -> Response:
    """For any token, so that a new host needs only its agent's."""
    return Response(_packed_agent(), media_type="application/octet-stream")


@router.get("/static/{name}")
async def static(name: str, request: Request) -> Response:
    response = await _files.get_response(name, request.scope)
    # Revalidated each time, so that an upgrade never mixes old modules with new ones.
    response.headers["Cache-Control"] = "no-cache"
    return response
