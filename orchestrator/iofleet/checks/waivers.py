"""The user's reasons why some checks are not to count towards a verdict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from iofleet.model.summary import Check


@dataclass(frozen=True)
class Waivers:
    """Each holds a reason by the check's name."""

    warnings: Mapping[str, str] = field(default_factory=dict)
    # These lift warnings too.
    failures: Mapping[str, str] = field(default_factory=dict)

    def applied(self, check: Check) -> Check:
        if check.name in self.failures:
            return replace(check, waived=self.failures[check.name])
        if check.outcome == "fail" and check.name in self.warnings:
            note = "`waive` lifts only warnings; if this is meant, name it under `waive_failures`."
            return replace(check, detail=f"{check.detail} {note}")
        return replace(check, waived=self.warnings.get(check.name))
