"""A gate and a comparison as tables."""

from __future__ import annotations

from iofleet import wording
from iofleet.cli.client import Document
from iofleet.cli.terminal import show, style_of


def show_gate(gate: Document, numbers: dict[str, int]) -> None:
    unmet = [each for each in gate["expectations"] if each["outcome"] != "pass"]
    for each in unmet:
        found = wording.metric(each["metric"], each["measured"])
        found = "found none" if each["measured"] is None else f"measured {found}"
        show(
            f"#{numbers[each['step_id']]} {each['test']}: expected {each['bound']}, "
            f"{found} ({each['outcome']})",
            style_of(each["outcome"]),
        )
    held = f"{len(gate['expectations']) - len(unmet)} of {len(gate['expectations'])} held"
    show(f"Expectations: {gate['outcome']} ({held})", style_of(gate["outcome"]))
