"""What a result means to a pipeline."""

from __future__ import annotations

from typing import Any

PASSED = 0
EXPECTATION_FAILED = 1
REFUSED = 2
NO_ANSWER = 3
# The fields of a result that decide its code.
DECIDING: dict[str, Any] = {
    "status": True,
    "refused": True,
    "gate": {"outcome"},
    "steps": {"__all__": {"status", "kind", "verdict"}},
}


def code_for(campaign: dict[str, Any], *, strict: bool) -> int:
    if campaign["refused"]:
        return REFUSED
    distrusted = {"invalid", "suspect"} if strict else {"invalid"}
    verdicts = {
        step["verdict"]
        for step in campaign["steps"]
        if step["status"] == "completed" and step["kind"] != "prepare"
    }
    gate = campaign["gate"]["outcome"] if campaign["gate"] else "pass"
    if campaign["status"] != "completed" or verdicts & distrusted or gate == "inconclusive":
        return NO_ANSWER
    return EXPECTATION_FAILED if gate == "fail" else PASSED
