"""Field types that the routes and documents share."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
)

PRINTABLE = r"^[^\x00-\x1f\x7f]*$"
# The validation context of a client, whose orchestrator may be newer than it is.
AS_CLIENT = "client"

JsonObject = dict[str, Any]
_T = TypeVar("_T")
_BASE64 = TypeAdapter(bytes, config=ConfigDict(val_json_bytes="base64"))


def from_base64(text: str) -> bytes:
    """Several times as fast as the standard library. Raises ValueError."""
    try:
        return _BASE64.validate_python(text)
    except ValidationError:
        raise ValueError("it is not in base64") from None


def _iso(epoch_s: float) -> str:
    return datetime.fromtimestamp(epoch_s, UTC).isoformat(timespec="milliseconds")


def _epoch(time: object) -> object:
    return datetime.fromisoformat(time).timestamp() if isinstance(time, str) else time


def _any_word(word: object, check: ValidatorFunctionWrapHandler, info: ValidationInfo) -> object:
    return word if info.context == AS_CLIENT and isinstance(word, str) else check(word)


# Seconds since the epoch in our code, RFC 3339 in a document.
Time = Annotated[
    float,
    BeforeValidator(_epoch),
    PlainSerializer(_iso, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
# An enum of the result. A client accepts values that it doesn't know.
Extensible = Annotated[_T, WrapValidator(_any_word)]
