"""Field types that the routes and documents share."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated

from pydantic import PlainSerializer, WithJsonSchema

PRINTABLE = r"^[^\x00-\x1f\x7f]*$"


def _iso(epoch_s: float) -> str:
    return datetime.fromtimestamp(epoch_s, UTC).isoformat(timespec="milliseconds")


# Seconds since the epoch in our code, RFC 3339 in a document.
Time = Annotated[
    float,
    PlainSerializer(_iso, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
