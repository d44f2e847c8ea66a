"""Settles which hosts run a spec's faults and hooks, before anything runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from iofleet.errors import InputError, RefusedError, WorkersNotReadyError
from iofleet.model.actions import HostActions
from iofleet.model.members import listing
from iofleet.model.spec import BEFORE, EACH, FAULT_HOST, Fault, Spec, Test, hooks_in
from iofleet_agent.contract.actions import ActionFacts
from iofleet_agent.contract.errors import suggestion

CONSENT = "add --allow-faults, or allow_faults: true"
NO_BACK_END = (
    "No workers file of this cluster names a back_end, so its health can't be checked: a fault "
    "begins even if the storage is still degraded, and the time to heal is not measured."
)


def check_consent(spec: Spec) -> None:
    for test in spec.tests:
        if test.actions and not spec.allow_faults:
            raise InputError(
                f'test "{test.name}" runs actions on the hosts ({listing(test.actions)}); '
                f"if you mean that, {CONSENT}",
                field="allow_faults",
            )


def resolve(spec: Spec, hosts: Sequence[HostActions]) -> Spec:
    """The spec with the hosts of every action, among those of the campaign's clusters.

    The campaign stores it, so a host that joins later runs nothing.
    """
    offers, tests = Offers(hosts), []
    for test in spec.tests:
        try:
            tests.append(_resolved(test, offers))
        except RefusedError as refusal:
            refusal.args = (f'test "{test.name}": {refusal}',)
            raise
    used = {name for test in tests for name in test.actions}
    admitted = {
        each.host: own
        for each in hosts
        if (own := {facts.name: facts for facts in each.actions if facts.name in used})
    }
    return replace(spec, tests=tests, admitted_actions=admitted)


def notes_on(spec: Spec, hosts: Sequence[HostActions]) -> list[str]:
    unwatched = not any(host.back_end for host in hosts)
    return [NO_BACK_END] if unwatched and any(test.faults for test in spec.tests) else []


class Offers:
    def __init__(self, hosts: Sequence[HostActions]) -> None:
        self._online = {each.host for each in hosts if each.online}
        self._by_host = {each.host: {a.name: a for a in each.actions} for each in hosts}

    def hosts_of(self, action: str) -> list[str]:
        """Offline ones too: a step that ran on all but one would look like the others."""
        if hosts := [host for host, own in self._by_host.items() if action in own]:
            return hosts
        known = {name for own in self._by_host.values() for name in own}
        fix = (
            suggestion(action, known)
            if known
            else "define it under `actions` in a host's workers file, and restart its agent"
        )
        raise WorkersNotReadyError(f'no host of the cluster offers the action "{action}"; {fix}')

    def facts(self, action: str, host: str) -> ActionFacts:
        """Raises unless the host can run it now."""
        if action not in self._by_host.get(host, {}):
            why = "doesn't offer it" if host in self._by_host else "is no host of the cluster"
            raise WorkersNotReadyError(
                f"{action} can't run on {host}, which {why}; "
                f"it is offered by {listing(self.hosts_of(action))}"
            )
        if host not in self._online:
            raise WorkersNotReadyError(
                f"{action} would run on {host}, which is offline; start its agent, "
                f"or `iofleet retire {host}`"
            )
        return self._by_host[host][action]


def _resolved(test: Test, offers: Offers) -> Test:
    sweeps = dict(test.sweeps)
    if sweeps.get(FAULT_HOST) == [EACH]:
        offering = (offers.hosts_of(fault.action) for fault in test.faults if fault.swept)
        sweeps[FAULT_HOST] = list(dict.fromkeys(host for own in offering for host in own))
    test = replace(
        test,
        sweeps=sweeps,
        faults=[_with_host(fault, offers) for fault in test.faults],
        hook_hosts={name: offers.hosts_of(name) for name in test.hooks},
    )
    for name, hosts in test.hook_hosts.items():
        for host in hosts:
            offers.facts(name, host)
    for swept_host in sweeps.get(FAULT_HOST, [None]):
        faults = test.faults_on(swept_host)
        for fault in faults:
            _check_undo(fault, offers.facts(fault.action, str(fault.host)))
        for why in _overlaps(test, faults, offers):
            raise RefusedError(why)
    return test


def _with_host(fault: Fault, offers: Offers) -> Fault:
    if fault.swept or fault.host is not None:
        return fault
    hosts = offers.hosts_of(fault.action)
    if len(hosts) > 1:
        raise RefusedError(
            f"{fault.action} is offered by {listing(hosts)}; choose one with `host` or "
            f"--fault-host, or write {EACH} for one step on each"
        )
    return replace(fault, host=hosts[0])


def _check_undo(fault: Fault, facts: ActionFacts) -> None:
    if facts.has_undo and fault.for_s is None:
        raise RefusedError(
            f"{fault.action} on {fault.host} has an undo; say when it runs with `for`, "
            "or --fault-for"
        )
    if not facts.has_undo and fault.for_s is not None:
        raise RefusedError(
            f"{fault.action} on {fault.host} has no undo, so nothing would put it back after "
            f"{fault.for_s:g}s; give it an undo in the workers file or, if it needs none, remove "
            "`for` (--fault-for none)"
        )


def _overlaps(test: Test, faults: Sequence[Fault], offers: Offers) -> Iterator[str]:
    """The undo of one run would end the other too. `faults` are in the order of their times."""
    for first, second in combinations(faults, 2):
        same = (first.action, first.host) == (second.action, second.host)
        if same and second.at_s <= (end_s := first.at_s + (first.for_s or 0)):
            yield (
                f"{first.action} on {first.host} would begin again at {second.at_s:g}s, while its "
                f"run from {first.at_s:g}s is not over; begin it later than {end_s:g}s"
            )
    swept = (name for label in test.sweeps.get(BEFORE, []) for name in hooks_in(label))
    for name in dict.fromkeys([*test.before, *swept]):
        for host in test.hook_hosts[name]:
            again = name in test.after or any((f.action, f.host) == (name, host) for f in faults)
            if again and offers.facts(name, host).has_undo:
                yield (
                    f"{name} on {host} would run twice at once, since a `before` hook is undone "
                    "only as its step ends; use it once in the step"
                )
