"""The guard for this machine's own devices, outside any campaign. It leaves nothing behind."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from iofleet_agent.config import Target, Worker
from iofleet_agent.contract.errors import InputError
from iofleet_agent.guard.existing_data import unexplained
from iofleet_agent.guard.inspection import TargetState, observe_until_settled
from iofleet_agent.guard.observations import Observations, WorkerObservations, sample_devices
from iofleet_agent.guard.target_facts import describe, fingerprint

# One visit has a time limit, and a host may have hundreds of drives.
_AT_ONCE = 16


def write_refusals(
    targets: Sequence[Target], own_uses: Mapping[str, str] | None = None
) -> dict[str, str | None]:
    """By path, why a campaign could not write to it. Raises IofleetError if there's no telling.

    `own_uses` has, by path, the one holder or mount point that the caller will itself take away.
    """
    refusals: dict[str, str | None] = {}
    for start in range(0, len(targets), _AT_ONCE):
        some = tuple(targets[start : start + _AT_ONCE])
        found = observe_until_settled(
            Worker("local", some), some, thorough=False, amend=partial(_without, own_uses or {})
        )
        for target in some:
            facts = describe(target, found, filled_bytes=0)
            refusal = facts.write_refusal or facts.problem
            if not target.writable:
                refusal = f"{target.path} is not offered as writable"
            elif facts.kind != "block":
                refusal = f"{target.path} is not a block device; check the path"
            refusals[target.path] = refusals.get(target.path) or refusal
    return refusals


def device_states(paths: Sequence[str]) -> list[TargetState]:
    """What a scan needs to know of these devices. Raises IofleetError."""
    targets = tuple(map(Target, paths))
    found = observe_until_settled(Worker("local", targets), targets, thorough=False)
    states = []
    for target in targets:
        facts, seen = describe(target, found, filled_bytes=0), found.targets[target.path]
        if facts.problem:
            raise InputError(facts.problem)
        instance = seen.text("instance") or ""
        states.append(TargetState(facts, facts.size_bytes or 0, fingerprint(seen), instance))
    return states


def unexplained_offsets(path: str) -> list[int]:
    """Where the guard's samples of a device find data that is neither blank nor fio's."""
    (seen,) = sample_devices(Worker("local", ()), {path: 0})
    return sorted(unexplained(seen, sys.maxsize).values())


def _without(own_uses: Mapping[str, str], found: WorkerObservations) -> WorkerObservations:
    machine, targets = found.machine, dict(found.targets)
    for path in own_uses.keys() & targets.keys():
        seen = targets[path]
        use = f"{seen.text('node')} {own_uses[path]}"
        if use in [*seen.every("holder"), *machine.every("mount")]:
            machine = _drop(machine, "mount", use)
            # That use is the kernel's claim too. It goes on hiding any other until it has ended.
            targets[path] = replace(
                seen, values=_drop(seen, "holder", use).values | {"claim": ["free"]}
            )
    return replace(found, machine=machine, targets=targets)


def _drop(seen: Observations, key: str, value: str) -> Observations:
    return Observations(seen.values | {key: [each for each in seen.every(key) if each != value]})
