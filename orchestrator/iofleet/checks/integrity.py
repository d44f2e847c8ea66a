"""Did every block read back with its checksum? The read-back is a later step."""

from __future__ import annotations

from collections.abc import Mapping

from iofleet.checks.check_result import CheckResult, skipped
from iofleet.checks.loads import workers_of
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording
from iofleet.model.members import listing
from iofleet.model.summary import Check
from iofleet_agent.contract.messages import ReadBack
from iofleet_agent.contract.units import format_size

# The figure that a skipped check has while a read-back is due: on how many workers.
OWED = "workers_to_read_back"


def check(step: MeasuredStep) -> CheckResult:
    if not step.evidence.plan.checksums:
        return skipped("It needs `verify: true`.")
    writers = [load for load in step.stored if load.rates.write_ios] or step.loads
    return CheckResult(
        "skipped",
        "The blocks carry checksums, but have not been read back.",
        {OWED: len(workers_of(writers))},
    )


def after_read_back(
    before: Check, found: Mapping[str, ReadBack], unread_targets: int
) -> CheckResult:
    owed = int(before.figures.get(OWED, 1))
    checked = [each.checked_bytes for each in found.values() if each.checked_bytes]
    figures: dict[str, float] = {"checked_bytes": sum(checked)}
    if wrong := [f"{name} {text}" for name, each in found.items() for text in each.mismatches]:
        return CheckResult(
            "fail",
            f"Data read back wrong: {listing(wrong, 3, '; ')}. The storage lost or changed it, or "
            "something else wrote there; keep the targets as they are, and find out which.",
            figures,
        )
    if unread_targets:
        return CheckResult(
            "skipped",
            f"A fault took workers away, so {wording.count(unread_targets, 'target')} went unread; "
            f"the other {format_size(sum(checked))} read back right. Have their fio and agent "
            "start with their host, and run the test again.",
            figures | {OWED: owed, "unread_targets": unread_targets},
        )
    if len(checked) < owed:
        return CheckResult(
            "skipped",
            f"Only {len(checked)} of {wording.count(owed, 'worker')} read the blocks back; see the "
            "read-back's error, and run the test again.",
            figures | {OWED: owed},
        )
    workers = wording.count(len(checked), "worker")
    detail = f"All {format_size(sum(checked))} on {workers} read back with the right checksums."
    return CheckResult("pass", detail, figures)
