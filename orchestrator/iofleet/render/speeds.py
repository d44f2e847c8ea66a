"""Which configuration is faster, in the same words for terminals, pages and files."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.model import wording
from iofleet.model.comparison import Comparison, Runs, Side, StepComparison
from iofleet.model.grouping import grouped
from iofleet.model.result import CampaignHeading
from iofleet.render import scopes

HEADINGS = ("load", "speed", "evidence", "baseline's runs", "new runs")
_WORDS = {
    "faster": "faster",
    "slower": "slower",
    "mixed": "better and worse",
    "same": "about the same",
    "unclear": "no proven difference",
}
NOT_COMPARED = "not compared"


def names(campaigns: Sequence[CampaignHeading | Side]) -> list[str]:
    """Each with what tells it from the others."""
    found = []
    for campaign in campaigns:
        namesakes = [c for c in campaigns if c is not campaign and c.name == campaign.name]
        telling = (
            f"{key}={value}"
            for key, value in campaign.tags.items()
            if all(other.tags.get(key) != value for other in namesakes)
        )
        mark = f" · {next(telling, campaign.id)}" if namesakes else ""
        found.append(campaign.name + mark)
    return found


def word(step: StepComparison) -> str:
    return _WORDS.get(step.speed, step.speed) if step.speed else NOT_COMPARED


def rows(comparison: Comparison) -> list[list[str]]:
    """Under HEADINGS. A comparison that a gate stored without speeds has none."""
    return [
        [step.label, word(step), evidence(step), runs(step.base_runs), runs(step.new_runs)]
        for step in comparison.steps
        if step.base_runs or step.new_runs
    ]


def evidence(step: StepComparison) -> str:
    return step.speed_detail or step.detail


def runs(own: Runs | None) -> str:
    return (scopes.judged(own.verdict, own.scope) or "not judged") if own else wording.NOTHING


def conclusion(comparison: Comparison, both: Sequence[str] = ()) -> str:
    """`both` are the names of the baseline and the new one, if they stand among others."""
    if not rows(comparison):
        return ""
    base, new = both or names([comparison.base, comparison.new])
    compared = [step for step in comparison.steps if step.speed]
    total = len(comparison.steps)
    if not compared:
        return f"{new} can't be compared with {base}. {comparison.steps[0].detail}"
    alike = grouped(compared, word)
    if total == 1:
        (step,) = compared
        opening = {
            "faster": f"{new} is faster than {base}",
            "slower": f"{new} is slower than {base}",
            "mixed": f"{new} is both better and worse than {base}",
            "same": f"{new} is about as fast as {base}",
        }.get(step.speed or "", f"{new} is not proven faster or slower than {base}")
        said = [f"{opening}: {step.speed_detail}."]
    else:
        parts = [
            f"{name} in {len(alike[name])} of {total} loads{_by(alike[name])}"
            for name in _WORDS.values()
            if name in alike
        ]
        left = total - len(compared)
        parts += [f"{NOT_COMPARED} in {left}"] if left else []
        said = [f"{new}, against {base}: {'; '.join(parts)}."]
    return " ".join(said + _reservations(compared))


def _by(steps: Sequence[StepComparison]) -> str:
    """The least and the greatest change among loads that moved the same way."""
    if steps[0].speed not in ("faster", "slower"):
        return ""

    def size(step: StepComparison) -> float:
        moved = (c for c in step.changes if c.decides and c.figure_name in step.speed_detail)
        return max(abs(change.change_pct) for change in moved)

    ends = dict.fromkeys(pick(steps, key=size).speed_detail for pick in (min, max))
    return f" ({'from ' * (len(ends) > 1)}{' to '.join(ends)})"


def _reservations(compared: Sequence[StepComparison]) -> list[str]:
    sides = [(s.base_runs, s.new_runs) for s in compared if s.base_runs and s.new_runs]
    verdicts = {own.verdict for pair in sides for own in pair}
    only_volumes = any(base.scope == new.scope == "volume" for base, new in sides)
    said = {
        "Some of the runs behind this are suspect, so take it with care.": "suspect" in verdicts,
        "Some of the runs behind this were not checked by iofleet.": None in verdicts,
        "The two differ in scope.": any(base.scope != new.scope for base, new in sides),
        "It speaks for the volumes only, and not for the drives behind them.": only_volumes,
        "More repeats (`--repeats 3` or more) would settle what is open.": any(
            step.speed == "unclear" for step in compared
        ),
    }
    return [sentence for sentence, holds in said.items() if holds]
