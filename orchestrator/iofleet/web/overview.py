"""What a report opens with: the conclusion, the scope, the conditions and the system. No I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from iofleet.model import wording
from iofleet.model.result import CampaignDocument, Environment, StepDocument
from iofleet.model.spec import Spec
from iofleet.model.summary import VERDICTS, worst_verdict
from iofleet.render import findings, phrases, scopes, speeds
from iofleet.render.highlights import Highlight, highlights
from iofleet.web.overview_facts import Facts, conditions_of, system_of

_MOST_REASONS = 2
_GATES = {"pass": "It passed its gate", "fail": "It failed its gate"}


@dataclass(frozen=True)
class Overview:
    figures: str
    # The worst of the steps'.
    verdict: str | None
    trust: str
    # Why not, the likeliest cause first.
    reasons: list[str]
    gate: str
    scope: str
    conditions: Facts
    system: Facts


def overview_of(campaign: CampaignDocument, spec: Spec, environment: Environment) -> Overview:
    steps = campaign.last_attempts
    unknown = "Not known: nothing shows what these figures speak for."
    return Overview(
        figures=" ".join(_figures(campaign)) or "There is no figure that can be quoted.",
        verdict=worst_verdict(step.verdict for step in steps),
        trust=_trust(campaign, steps),
        reasons=_reasons(steps),
        gate=_gate(campaign),
        scope=" ".join(scopes.sentences(steps)) or unknown,
        conditions=conditions_of(campaign, spec),
        system=system_of(environment),
    )


def _figures(campaign: CampaignDocument) -> Iterator[str]:
    best = {each.metric: each for each in highlights(campaign)}
    if answer := best.get(None):
        searched = (c for c in campaign.curves if c.test == answer.steps[0].test and c.answer)
        of_it = (c for c in searched if any(answer.steps[0].id in p.step_ids for p in c.points))
        yield f"With {_load(answer)}: {next(of_it).answer}"
    for curve in campaign.curves:
        if curve.latency_limit and not curve.answer:
            yield f"The search of {phrases.curve_title(curve)} has no answer yet."
    most, widest = best.get("iops"), best.get("bytes_per_s")
    quoted = [step for each in best.values() for step in each.steps]
    what = "The volume" if any(step.scope == "volume" for step in quoted) else "The storage"
    if most and widest and most.steps != widest.steps:
        yield (
            f"{what} delivered up to {most.value} IOPS with {_load(most)}, and up to "
            f"{widest.value} with {_load(widest)}."
        )
    elif most:
        bound = "up to " if len(campaign.last_attempts) > len(most.steps) else ""
        moved = f" ({widest.value})" if widest else ""
        yield f"{what} delivered {bound}{most.value} IOPS{moved} with {_load(most)}."
    if tail := best.get("p99"):
        due = any(wording.DUE in remark for remark in tail.remarks)
        done = f"99% of I/Os were done within {tail.value}{' of when they were due' * due}"
        same = most and tail.steps == most.steps
        yield f"At that load, {done}." if same else f"At best, {done}, with {_load(tail)}."
    if flush := best.get("flush.p99"):
        yield f"With {_load(flush)}, 99% of flushes took at most {flush.value}."
    if any(step.faults for step in quoted):
        yield "Faults were injected on purpose, and these figures include their time."


def _load(highlight: Highlight) -> str:
    step = highlight.steps[0]
    return phrases.plain_load(step.params) + (" at a set rate" if step.rate else "")


def _trust(campaign: CampaignDocument, steps: Sequence[StepDocument]) -> str:
    counted = Counter(step.verdict for step in steps)
    whole = "" if campaign.status == "completed" else "The campaign did not run to its end. "
    if not any(counted[name] for name in VERDICTS):
        return whole + ("No check was made of these figures." if steps else "Nothing was measured.")
    tally = ", ".join(f"{counted[name]} {name}" for name in VERDICTS if counted[name])
    of = f"{tally} of {wording.count(len(steps), 'measurement')}"
    if counted["invalid"] == len(steps):
        return f"{whole}The figures can't be believed ({of})."
    if counted["invalid"]:
        return f"{whole}Only some figures can be believed ({of}); no invalid one is quoted here."
    if counted["suspect"]:
        return f"{whole}Take the figures with care ({of})."
    waived = any(check.notable for step in steps for check in step.checks)
    return f"{whole}The figures can be believed{', given the waivers below' * waived} ({of})."


def _reasons(steps: Sequence[StepDocument]) -> list[str]:
    groups = [g for g in findings.grouped(steps) if g.check.notable and not g.check.waived]
    said = [findings.located(group, len(steps)) for group in groups[:_MOST_REASONS]]
    more = len(groups) - len(said)
    return said + ([f"And {wording.count(more, 'more finding')}."] if more else [])


def _gate(campaign: CampaignDocument) -> str:
    if not (gate := campaign.gate):
        return ""
    held = sum(each.outcome == "pass" for each in gate.expectations)
    bounds = wording.count(len(gate.expectations), "expectation")
    heading = _GATES.get(gate.outcome, "Its gate gave no answer")
    return " ".join(
        [
            f"{heading}: {held} of {bounds} held." if gate.expectations else f"{heading}.",
            speeds.conclusion(gate.baseline) if gate.baseline else "",
        ]
    ).strip()
