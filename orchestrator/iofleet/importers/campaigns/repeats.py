"""The evidence that runs of one load are repeats. A mean of any others would be no one's figure."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise

from iofleet.importers.campaigns.run_groups import RunGroup, overlap
from iofleet.model import wording

RATES = ("rate", "rate_iops")
# After a longer pause, a name such as /dev/sda may well be another machine's.
_PAUSE_S = 3600
# Where options may be hidden, rates that are further apart than this are put down to those.
_MOST_APART = 1.5


def sittings(groups: Sequence[RunGroup]) -> dict[int, int]:
    """By the id of each dated run, a number that it shares with those that ran in a row."""
    found: dict[int, int] = {}
    sitting, busy_until = 0, 0.0
    for (start, end), key in sorted((span, id(g)) for g in groups if (span := g.span)):
        sitting += start > busy_until + _PAUSE_S
        found[key], busy_until = sitting, max(busy_until, end)
    return found


def circumstances(group: RunGroup, sitting_of: Mapping[int, int]) -> dict[str, Hashable]:
    """What repeats have in common besides their load, under the words for it."""
    return {
        "their rate limits": tuple(map(group.params.get, RATES)),
        "their files or devices": group.paths,
        "their drives": group.drives,
        "their hosts": frozenset(part.host for part in group.parts),
        "their size": group.params.get("size"),
        "other options": frozenset().union(*(run.tuning for _, run in group.runs)),
        "the tool's version": frozenset(source.version for source, _ in group.runs),
        # fio names a job's files after it, and a name may be all that shows another option.
        "their jobs' names": None if group.paths else group.name,
        "when they ran, by more than an hour": sitting_of.get(id(group)),
    }


def doubt(groups: Sequence[RunGroup]) -> str | None:
    """Why runs of one load, in the same circumstances, still can't be taken as repeats."""
    whole = [g for g in groups if all(run.status == "completed" for _, run in g.runs)]
    spans = sorted(span for group in groups if (span := group.span))
    if any(overlap(*pair) for pair in pairwise(spans)):
        return (
            "they ran at the same time. To sum them as clients of one system, import with --merge"
        )
    if len(whole) < 2 or all(group.whole_load or group.paths for group in whole):
        return None
    if not all(group.drives or all(part.host for part in group.parts) for group in whole):
        return "nothing shows that they ran on the same target"
    for way in ("read", "write", "undirected", "trim"):
        flows = ([getattr(part, way) for part in group.parts] for group in whole)
        rates = [sum(flow.iops for flow in own if flow) for own in flows]
        if max(rates) > _MOST_APART * min(rates):
            return (
                f"they range from {wording.iops(min(rates))} to {wording.iops(max(rates))} IOPS, "
                "and their files don't show all options"
            )
    return None
