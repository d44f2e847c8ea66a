"""Whether a load became faster or slower. The gate asks only whether it is within a tolerance."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.model.comparison import Change, Speed
from iofleet.model.grouping import grouped

# The figures that tell, in this order. Under a set rate only the latency can.
TELLING = ("iops", "mean")
# A figure is measured to about this, so a smaller change is none, however steady the runs.
_LEAST_PCT = 1
# Two are about the same if the noise can't hide more than this.
_SAME_PCT = 5
# From here on a gain reads as "2.0 times".
_TWICE_PCT = 95


def speed_of(changes: Sequence[Change]) -> tuple[Speed, str]:
    """With its evidence in words."""
    telling = [each for each in changes if each.metric in TELLING and each.decides]
    if not telling:
        return "unclear", "the two have no like figure"
    clear = [each for each in telling if _is_clear(each)]
    gains = {(each.change_pct > 0) == (each.metric == "iops") for each in clear}
    if len(gains) > 1:
        return "mixed", _said(clear)
    if clear:
        return "faster" if True in gains else "slower", _said(_leading(clear))
    ranges = [each.range_pct for each in telling if each.range_pct]
    if len(ranges) < len(telling):
        measured = _said(_leading(telling))
        return "unclear", f"it measured {measured}, but single runs can't tell that from chance"
    if all(abs(end) <= _SAME_PCT for ends in ranges for end in ends):
        return "same", f"within {_SAME_PCT}%"
    wide = [each for each in telling if max(map(abs, each.range_pct or ())) > _SAME_PCT]
    return "unclear", f"it measured {_said(_leading(wide))}, which the noise could explain"


def _is_clear(change: Change) -> bool:
    low, high = change.range_pct or (0, 0)
    return (low > 0 or high < 0) and abs(change.change_pct) >= _LEAST_PCT


def _leading(changes: Sequence[Change]) -> list[Change]:
    """One figure for each group of a mixed load, and one for its flushes or trims."""
    by_group = grouped(changes, lambda change: (change.group, change.direction)).values()
    return [min(own, key=lambda change: TELLING.index(change.metric)) for own in by_group]


def _said(changes: Sequence[Change]) -> str:
    return " and ".join(map(_amount, changes))


def _amount(change: Change) -> str:
    pct, name = change.change_pct, change.figure_name
    if pct >= _TWICE_PCT:
        return f"{1 + pct / 100:,.1f} times the {name}"
    up, down = ("more", "fewer") if change.metric == "iops" else ("higher", "lower")
    digits = 0 if 10 <= abs(pct) < 99 else 1
    return f"{abs(pct):.{digits}f}% {up if pct > 0 else down} {name}"
