"""The types of the routes' path parameters."""

from __future__ import annotations

from typing import Annotated

from fastapi import Path

from iofleet.model.values import PRINTABLE

RowId = Annotated[int, Path(ge=0, lt=2**63)]
Name = Annotated[str, Path(pattern=PRINTABLE, max_length=200)]
