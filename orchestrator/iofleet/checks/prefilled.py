"""Were the blocks that were read ever written? Holes and unwritten extents answer from memory."""

from __future__ import annotations

from typing import Literal

from iofleet.checks.check_result import BYPASSED, NO_STORAGE, CheckResult, and_others, pct, skipped
from iofleet.checks.loads import TargetRange
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording
from iofleet.model.grouping import grouped

UNWRITTEN = 0.01
# Of a load that only trims, over its range.
MOST_PASSES = 1.1
_FILL = "Use `precondition: fill` with `--allow-writes`, which overwrites the targets."

_State = Literal["unwritten", "partly", "blank", "unknown", "sampled", "filled"]


def check(step: MeasuredStep) -> CheckResult:
    if not step.stored:
        return skipped(NO_STORAGE)
    found = _of_targets(step)
    return found if found.outcome == "fail" else _emptied_by_trims(step) or found


def _emptied_by_trims(step: MeasuredStep) -> CheckResult | None:
    by_worker = grouped(step.stored, lambda load: load.name)
    for load in (each for each in step.stored if each.only_trims):
        ranges = list(load.extents())
        for reader in (each for each in by_worker[load.name] if each.rates.read_ios):
            if any(own.overlaps(other) for own in ranges for other in reader.extents()):
                return CheckResult(
                    "warn",
                    f"{reader.label} reads blocks that {load.group} trims, and those are then read "
                    "without touching the media. Part the two with `offset` and `size`.",
                )
        trimmed = load.total.bytes_per_s * float(load.worker.throughput.length_s.sum())
        if (passes := trimmed / sum(own.end - own.start for own in ranges)) > MOST_PASSES:
            return CheckResult(
                "warn",
                f"{load.label} went over its range {passes:,.1f} times, and a block that is "
                "trimmed already takes next to no time. Use a larger target, a rate, a shorter "
                "`warmup` and `duration`, or `rw: trimwrite`.",
                {"trim_passes": passes},
            )
    return None


def _of_targets(step: MeasuredStep) -> CheckResult:
    extents = [
        (f"{load.name} {extent.target.path}", extent)
        for load in step.stored
        if load.rates.read_ios or load.only_trims
        for extent in load.extents()
    ]
    # Of several loads on one target, the worst stands.
    read = dict(sorted(extents, key=lambda each: _state(each[1]) == "unwritten"))
    if not read:
        return skipped("Nothing was read.")
    found = grouped(read, lambda name: _state(read[name]))
    figures: dict[str, float] = {f"{state}_targets": len(names) for state, names in found.items()}

    if names := found.get("unwritten") or found.get("partly"):
        target = read[names[0]].target
        share = (target.unwritten_bytes or 0) / (target.size_bytes or read[names[0]].end)
        figures["unwritten_pct"] = 100 * share
        holes = f"{pct(share)} of {names[0]}{and_others(names, 'target')} was never written"
        # Of a large image only some objects are looked at.
        shown = holes if share > 1 - UNWRITTEN else f"At least {holes}"
        if "unwritten" in found:
            detail = f"{shown}, and such blocks are read without touching a drive. {_FILL}"
            bypassed = share > BYPASSED and len(names) == len(read)
            limit = f"not the drives, since {holes}" if bypassed else None
            return CheckResult("fail", detail, figures, limit)
        return CheckResult(
            "warn", f"{shown}, though the part that was read may be. {_FILL}", figures
        )
    if names := found.get("blank"):
        target = read[names[0]].target
        return CheckResult(
            "warn",
            f"{target.blank_blocks} of {target.sampled_blocks} blocks sampled on {names[0]}"
            f"{and_others(names, 'target')} hold only zeros, and may never have been written. "
            f"{_FILL}",
            figures,
        )
    if names := found.get("unknown"):
        unknown = f"{names[0]}{and_others(names, 'target')}"
        detail = f"Nothing shows whether {unknown} was ever written"
        if step.driver.kernel_counters:
            return skipped(f"{detail}. {_FILL}")
        # Elsewhere `reached_drives` has a say too, and a target is sampled wherever it can be.
        detail += ", and a drive answers for unwritten blocks without reading its media"
        return CheckResult("warn", f"{detail}. {_FILL}", figures)
    if not step.driver.random_data and step.system.data_reduction:
        return CheckResult(
            "warn",
            "This engine fills with one repeated byte, of which storage with `data_reduction` "
            "keeps next to nothing. Use an engine that runs in fio.",
            figures,
        )
    parts = []
    if names := found.get("filled"):
        parts.append(f"iofleet wrote {wording.count(len(names), 'target')} in full beforehand.")
    if names := found.get("sampled"):
        blocks = sum(read[name].target.sampled_blocks for name in names)
        parts.append(
            f"All {blocks:,} blocks sampled on {wording.count(len(names), 'target')} hold data; "
            "that is a sample, not proof."
        )
    return CheckResult("pass", " ".join(parts), figures)


def _state(extent: TargetRange) -> _State:
    target, length = extent.target, extent.end - extent.start
    unwritten = target.unwritten_bytes or 0
    unread = max((target.size_bytes or extent.end) - length, 0)
    if unwritten - unread > UNWRITTEN * length:
        return "unwritten"
    if target.filled:
        return "filled"
    if unwritten > UNWRITTEN * length:
        return "partly"
    if target.blank_blocks:
        return "blank"
    return "sampled" if target.sampled_blocks else "unknown"
