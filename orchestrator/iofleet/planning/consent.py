"""What a saved spec may write and run: all that its plan showed when it was saved, and no more."""

from __future__ import annotations

from dataclasses import dataclass, field

from iofleet.errors import PlanChangedError
from iofleet.model.members import listing
from iofleet.planning.preflight import same_write, targets_written
from iofleet.planning.preview import Admitted, preview_of
from iofleet_agent.contract.messages import TargetFacts


@dataclass(frozen=True)
class ShownTarget:
    host: str
    worker: str
    # The same name at another address is another machine.
    server: str | None
    target: TargetFacts

    def covers(self, other: ShownTarget) -> bool:
        same = (self.host, self.worker, self.server) == (other.host, other.worker, other.server)
        return same and same_write(self.target, other.target)


@dataclass(frozen=True)
class ShownAction:
    name: str
    host: str
    affects: list[str]


@dataclass(frozen=True)
class Consent:
    targets: list[ShownTarget] = field(default_factory=list)
    actions: list[ShownAction] = field(default_factory=list)


def consent_needed(admitted: Admitted) -> Consent:
    """Making a missing scratch file needs none, unless the spec may overwrite things too."""
    spec, members = admitted.spec, admitted.members
    written = targets_written(spec, members) if spec.allow_writes else {}
    actions = {(each.name, each.host): each.affects for each in preview_of(admitted).actions}
    return Consent(
        [
            ShownTarget(member.host, member.facts.name, member.facts.server, target)
            for member in members
            for target in written.get(member.id, [])
        ],
        [ShownAction(name, host, affects) for (name, host), affects in actions.items()],
    )


def check_within(given: Consent, admitted: Admitted) -> None:
    needed = consent_needed(admitted)
    shown = {(each.host, each.worker, each.target.path): each for each in given.targets}
    beyond = [
        f"write to {each.target.path} of {each.host}/{each.worker}"
        for each in needed.targets
        if not ((was := shown.get((each.host, each.worker, each.target.path))) and was.covers(each))
    ]
    beyond += [f"run {a.name} on {a.host}" for a in needed.actions if a not in given.actions]
    if beyond:
        raise PlanChangedError(
            f"it would {listing(beyond)}, which is new or has changed since the spec was saved; "
            "look at its plan and save it again"
        )
