"""Paging, said in headers so that the body stays a plain list."""

from __future__ import annotations

from typing import Any

from fastapi import Request

HEADERS: dict[str, Any] = {
    "X-Total-Count": {
        "description": "How many match, on all pages.",
        "required": True,
        "schema": {"type": "integer"},
    },
    "Link": {
        "description": "The `next` and `prev` pages, where there are any (RFC 8288).",
        "schema": {"type": "string"},
    },
}


def headers_for(request: Request, total: int, limit: int, offset: int) -> dict[str, str]:
    """The links name no host, since a proxy may have given ours another name."""
    offsets = {"next": offset + limit} if offset + limit < total else {}
    offsets |= {"prev": max(0, offset - limit)} if offset else {}
    links = [
        f'<{request.url.path}?{request.url.include_query_params(offset=at).query}>; rel="{name}"'
        for name, at in offsets.items()
    ]
    return {"X-Total-Count": str(total)} | ({"Link": ", ".join(links)} if links else {})
