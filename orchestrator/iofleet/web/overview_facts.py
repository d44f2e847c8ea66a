"""In what conditions a campaign ran, and on what system: a line for each. No I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from iofleet.model import wording
from iofleet.model.grouping import grouped
from iofleet.model.result import CampaignDocument, Environment, StepDocument
from iofleet.model.spec import Spec
from iofleet.render import faults, findings, phrases
from iofleet_agent.contract.back_ends import BackEndFacts, Pool
from iofleet_agent.contract.hosts import DriveFacts, HostFacts
from iofleet_agent.contract.units import format_size

Facts = dict[str, str]
_MOST = 3
_BACK_ENDS = {"ceph": "Ceph", "md": "MD RAID"}


def conditions_of(campaign: CampaignDocument, spec: Spec) -> Facts:
    steps = [step for step in campaign.last_attempts if step.status == "completed"]
    if campaign.imported or not steps:
        return {}
    expected = [f"{', '.join(t.conditions)} in {t.name}" for t in spec.tests if t.conditions]
    waivers = (
        f"{c.name} (“{c.waived}”)" for s in steps for c in s.checks if c.waived and c.notable
    )
    events = [f"#{s.number} {phrases.event(e)}" for s in steps for e in s.events if not e.is_fault]
    facts = {
        "Faults": _faults(steps),
        "Hooks": _hooks(steps),
        "Back end": _finding(steps, "back_end") or "Not asked, so its state is not known.",
        "Meant to be": wording.some(expected, _MOST),
        "Other traffic": _other_traffic(steps),
        "Fill": _finding(steps, "prefilled"),
        "Sync": _finding(steps, "durable_writes"),
        "Waivers": wording.some(list(dict.fromkeys(waivers))) or "None.",
        "Events": wording.some(events or [each.text for each in campaign.events], _MOST) or "None.",
    }
    return {name: words for name, words in facts.items() if words}


def _faults(steps: Sequence[StepDocument]) -> str:
    names = list(dict.fromkeys(faults.name(fault) for step in steps for fault in step.faults))
    if not names:
        return ""
    where = wording.step_numbers([step.number for step in steps if step.faults])
    return f"Injected on purpose, in {where}: {wording.some(names, _MOST)}."


def _hooks(steps: Sequence[StepDocument]) -> str:
    ran = (a for step in steps for a in step.actions if a.role != "fault" and a.do)
    return wording.some(list(dict.fromkeys(f"{a.name} {a.role} the load" for a in ran)), _MOST)


def _finding(steps: Sequence[StepDocument], name: str) -> str:
    """The worst that the check found."""
    own = (group for group in findings.grouped(steps) if group.check.name == name)
    return next((findings.located(group, len(steps)) for group in own), "")


def _other_traffic(steps: Sequence[StepDocument]) -> str:
    checks = [(s, c) for s in steps for c in s.checks if c.name == "reached_drives"]
    shares = {s.number: c.figures.get("other_traffic_pct", 0) for s, c in checks if c.notable}
    if busy := [number for number, share in shares.items() if share >= 1]:
        most = max(shares.values())
        return f"Up to {most:,.0f}% on top of the load, in {wording.step_numbers(busy)}."
    # A result without a scope may have passed without a look for other traffic.
    quiet = [s for s, c in checks if c.outcome == "pass" and s.scope]
    if not quiet:
        return "Not known."
    numbers = wording.step_numbers([step.number for step in quiet])
    where = "" if len(quiet) == len(steps) else f" in {numbers}"
    if any(step.scope == "volume" for step in quiet):
        return f"None seen on the volume{where}; not known on the drives behind it."
    return f"None seen on the drives{where}."


def system_of(environment: Environment) -> Facts:
    hosts = [host.facts for host in environment.hosts if host.facts]
    # Two agents on one machine see the same drives.
    drives = {(h.machine or n, d.name): d for n, h in enumerate(hosts) for d in h.drives}
    back_ends = [host.back_end for host in hosts if host.back_end]
    systems = grouped(back_ends, lambda each: (each.kind, each.id)).values()
    facts = {
        "Hosts": _tally(map(_host, hosts)),
        "Drives": _tally(map(_drive, drives.values())) or ("Not seen." if hosts else ""),
        "Back end": "; ".join(map(_back_end, systems)) or _declared(environment),
        "Workers": _workers(environment) if hosts else "",
    }
    return {name: words for name, words in facts.items() if words}


def _tally(kinds: Iterable[str]) -> str:
    counted = [f"{number} × {kind}" for kind, number in Counter(kinds).most_common()]
    more = f"; and {wording.count(len(counted) - _MOST, 'more kind')}" if counted[_MOST:] else ""
    return "; ".join(counted[:_MOST]) + more


def _host(facts: HostFacts) -> str:
    parts = (
        "virtual machine" if facts.virtual else facts.product or "machine",
        facts.cpus and wording.count(facts.cpus, "CPU"),
        facts.memory_bytes and f"{format_size(facts.memory_bytes)} of memory",
        facts.os,
    )
    return ", ".join(part for part in parts if part)


def _drive(facts: DriveFacts) -> str:
    kind = "drive" if facts.listed else "virtual disk" if facts.virtual else "block device"
    name = facts.model or kind
    return f"{name} of {format_size(facts.size_bytes)}" if facts.size_bytes else name


def _back_end(reports: Sequence[BackEndFacts]) -> str:
    """`reports` are what the hosts say of one system."""
    kind = _BACK_ENDS.get(reports[0].kind, reports[0].kind)
    versions = " and ".join(dict.fromkeys(each.version for each in reports if each.version))
    pools = list(dict.fromkeys(_pool(pool, each.kind) for each in reports for pool in each.pools))
    unasked = "which could not be asked" if all(each.problem for each in reports) else ""
    return ", ".join(filter(None, [f"{kind} {versions}".strip(), wording.some(pools), unasked]))


def _pool(pool: Pool, kind: str) -> str:
    name = f"{'array' if kind == 'md' else 'pool'} {pool.name}"
    copies = _copies(pool.replicas, pool.erasure_coding)
    return f"{name} with {copies}" if copies else name


def _copies(replicas: int | None, erasure_coding: Sequence[int] | None) -> str:
    if erasure_coding:
        return f"{erasure_coding[0]} data and {erasure_coding[1]} parity blocks"
    return "" if not replicas else "1 copy" if replicas == 1 else f"{replicas} copies"


def _declared(environment: Environment) -> str:
    copies = _copies(environment.declared.replicas, environment.declared.erasure_coding)
    return f"Not asked; the spec declares {copies}." if copies else ""


def _workers(environment: Environment) -> str:
    workers = environment.workers
    targets = [target for worker in workers for target in worker.targets]
    total = sum(target.size_bytes or 0 for target in targets)
    versions = ", ".join(dict.fromkeys(w.fio_version for w in workers if w.fio_version))
    return (
        f"{len(workers):,}, loading {wording.count(len(targets), 'target')}"
        + (f" of {format_size(total)}{' in all' * (len(targets) > 1)}" if total else "")
        + (f" with {'' if versions.startswith('fio') else 'fio '}{versions}" if versions else "")
    )
