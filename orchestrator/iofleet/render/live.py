"""A running step's silent workers in words, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from iofleet.model import wording


def silence(step: Mapping[str, Any]) -> str:
    """Of the `step` of a progress document. Empty if no worker is silent."""
    silent = step.get("silent")
    if not silent:
        return ""
    each = [f"{one['worker']} ({wording.duration(round(one['silent_s']))})" for one in silent]
    share = f"{len(silent):,} of {wording.count(step['workers'], 'worker')}"
    since = datetime.fromisoformat(silent[0]["since_at"])
    words = f"No data since {since:%H:%M:%S} UTC from {share}: {wording.some(each, 4)}."
    if hosts := list(dict.fromkeys(one["host"] for one in silent if one["agent_silent"])):
        words += f" No agent is heard on {wording.some(hosts, 4)}."
    return words


def coverage(live: Mapping[str, Any] | None, step: Mapping[str, Any]) -> str:
    """Empty unless the live figures lack a worker."""
    if live is None or live["workers"] >= step["workers"]:
        return ""
    return f"from {live['workers']} of {step['workers']} workers"
