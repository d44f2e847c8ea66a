"""Limits failed logins by address. Bearer tokens and open sessions never pass through here."""

from __future__ import annotations

import math

MOST_FAILURES = 10
PERIOD_S = 60
_MOST_ADDRESSES = 10_000


class Throttle:
    """For one event loop. An attempt counts from its start, so parallel ones gain nothing."""

    def __init__(self) -> None:
        self._attempts: dict[str, list[float]] = {}

    def begin(self, address: str, now_s: float) -> int:
        """0 if the attempt may go ahead, or else the seconds to wait."""
        recent = [at for at in self._attempts.pop(address, []) if at > now_s - PERIOD_S]
        if len(self._attempts) >= _MOST_ADDRESSES:
            del self._attempts[next(iter(self._attempts))]
        self._attempts[address] = recent
        if len(recent) >= MOST_FAILURES:
            return math.ceil(recent[0] + PERIOD_S - now_s)
        recent.append(now_s)
        return 0

    def succeeded(self, address: str, began_s: float) -> None:
        if began_s in self._attempts.get(address, []):
            self._attempts[address].remove(began_s)
