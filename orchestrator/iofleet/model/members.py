"""The hosts and workers that agents have registered, and those that a campaign uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from iofleet.errors import RefusedError, WorkersNotReadyError
from iofleet.model.spec import Spec
from iofleet_agent.contract.messages import NODE_LABEL, TargetFacts, WorkerFacts


@dataclass(frozen=True)
class Member:
    id: int
    # The worker's name, or HOST/NAME where two hosts use the same one.
    name: str
    host: str
    cluster: str
    # With only the targets that the campaign selected.
    facts: WorkerFacts

    @property
    def labels(self) -> dict[str, str]:
        given = {"host": self.host, "cluster": self.cluster, "name": self.facts.name}
        return self.facts.labels | given

    @property
    def node(self) -> str:
        """Its host, unless that is a pod: one worker of the same name, labelled with its node."""
        is_pod = self.facts.server is None and self.facts.name == self.host
        return self.facts.labels.get(NODE_LABEL, self.host) if is_pod else self.host


def matches(member: Member, selector: dict[str, list[str]]) -> bool:
    return all(member.labels.get(label) in values for label, values in selector.items())


def select(spec: Spec, fleet: Sequence[Member]) -> list[Member]:
    if not fleet:
        raise WorkersNotReadyError(
            "the fleet has no workers; start `iofleet agent --workers FILE`, "
            "or give `iofleet run` a --workers file"
        )
    chosen = [member for member in fleet if matches(member, spec.workers)]
    if not chosen:
        raise WorkersNotReadyError(f"workers: {explain_no_match(spec.workers, fleet)}")
    uses = Counter(member.facts.name for member in chosen)
    return [
        replace(
            member,
            name=f"{member.host}/{member.name}" if uses[member.name] > 1 else member.name,
            facts=replace(member.facts, targets=_selected_targets(spec.targets, member)),
        )
        for member in chosen
    ]


def explain_no_match(selector: dict[str, list[str]], fleet: Sequence[Member]) -> str:
    asked = ", ".join(f"{label}: {' or '.join(values)}" for label, values in selector.items())
    hints = []
    for label in selector:
        present = sorted({member.labels[label] for member in fleet if label in member.labels})
        hints.append(f"{label} is {listing(present)}" if present else f'none has a "{label}" label')
    return f"the selector {{{asked}}} matches no worker; among the workers, {'; '.join(hints)}"


def with_targets(member: Member, patterns: Sequence[str]) -> Member:
    """With only those of its targets that match. Without patterns, all do."""
    if not patterns:
        return member
    return replace(member, facts=replace(member.facts, targets=_selected_targets(patterns, member)))


def _selected_targets(patterns: Sequence[str], member: Member) -> list[TargetFacts]:
    offered = member.facts.targets
    selected = [
        target
        for target in offered
        if not patterns or any(fnmatchcase(target.path, each) for each in patterns)
    ]
    if not selected:
        raise RefusedError(
            f"targets: {listing(patterns)} matches no target of {member.name}, which offers "
            f"{listing(target.path for target in offered)}; change the pattern or the selector"
        )
    return selected


def refreshed(member: Member, facts: WorkerFacts) -> Member:
    """The member with newer facts. Its targets stay those that the campaign was given."""
    offered = {target.path: target for target in facts.targets}
    withdrawn = "it is no longer in the workers file"
    targets = [
        offered.get(target.path) or replace(target, writable=False, problem=withdrawn)
        for target in member.facts.targets
    ]
    return replace(member, facts=replace(facts, targets=targets))


def compact(member: Member) -> Member:
    """In half the memory of one that Pydantic made, which gives each object a dict of its own."""
    facts = replace(member.facts, targets=list(map(replace, member.facts.targets)))
    return replace(member, facts=facts)


def listing(names: Iterable[str], most: int = 8, separator: str = ", ") -> str:
    names = list(names)
    rest = f"{separator}and {len(names) - most} more" if len(names) > most else ""
    return separator.join(names[:most]) + rest


@dataclass(frozen=True)
class FleetHost:
    name: str
    cluster: str
    agent_version: str
    online: bool
    seen_at: float
    clock_ahead_s: float | None
    clock_error_s: float | None
    node_exporter: str | None = None


@dataclass(frozen=True)
class FleetWorker:
    member: Member
    online: bool
    transient: bool
    agent_version: str
    seen_at: float
    inspected_at: float


def open_to(selector: dict[str, list[str]], fleet: Sequence[FleetWorker]) -> list[Member]:
    """A transient agent serves one command, which names its host. Its workers join no other
    campaign's lasting ones, or a colleague's trial would become a part of the nightly run.
    """
    lasting = [worker.member for worker in fleet if not worker.transient]
    if "host" not in selector and any(matches(member, selector) for member in lasting):
        return lasting
    return [worker.member for worker in fleet]
