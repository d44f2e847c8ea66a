"""What a figure speaks for, where it comes from several steps."""

from __future__ import annotations

from collections.abc import Iterable

from iofleet.model.summary import Scope


def narrowest_scope(scopes: Iterable[Scope | None]) -> Scope | None:
    """They speak for the drives only if every one of them does."""
    found = set(scopes)
    return "volume" if "volume" in found else "drives" if found == {"drives"} else None
