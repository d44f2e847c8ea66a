"""What differs between the environments of two campaigns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from iofleet.model.campaign import Campaign
from iofleet.model.comparison import Difference
from iofleet.model.members import listing
from iofleet.model.result import Environment

# These change with every boot, or are not about the set-up.
_PASSING = ("machine", "smart", "name", "listed", "drives_problem", "nics_problem", "processes")


def differences(
    base: tuple[Campaign, Environment], new: tuple[Campaign, Environment]
) -> list[Difference]:
    """Over the whole fleet, so that a new kernel on 96 hosts is one line."""
    before, after = _tallied(*base), _tallied(*new)
    return [
        Difference(what=what, base=_said(before.get(what)), new=_said(after.get(what)))
        for what in before | after
        if before.get(what) != after.get(what)
    ]


def _tallied(campaign: Campaign, environment: Environment) -> dict[str, Counter[str]]:
    tallies: dict[str, Counter[str]] = {}
    for what, value in _facts(campaign, environment):
        if value not in (None, ""):
            tallies.setdefault(what.replace("_", " "), Counter())[str(value)] += 1
    return tallies


def _facts(campaign: Campaign, environment: Environment) -> Iterator[tuple[str, object]]:
    yield "iofleet version", environment.iofleet_version
    yield "precondition", campaign.spec.precondition
    for name in ("warmup_s", "duration_s"):
        yield from ((name, f"{v:g}") for v in {getattr(t, name) for t in campaign.spec.tests})
    yield from ((f"declared {name}", v) for name, v in asdict(environment.declared).items())
    for host in environment.hosts:
        yield "hosts", host.name
        facts = asdict(host.facts) if host.facts else {}
        parts = [("drive", each) for each in facts.pop("drives", [])]
        parts += [("NIC", each) for each in facts.pop("nics", [])]
        for kind, own in [("host", facts), *parts]:
            yield from ((f"{kind} {name}", v) for name, v in own.items() if name not in _PASSING)
    for worker in environment.workers:
        yield "workers", worker.name
        yield "fio version", worker.fio_version
        yield "worker cpus", worker.cpus
        yield "worker memory_bytes", worker.memory_bytes
        yield from ((f"label {name}", value) for name, value in worker.labels.items())
        for target in worker.targets:
            for name in ("path", "kind", "size_bytes", "sector_bytes"):
                yield f"target {name}", getattr(target, name)


def _said(values: Counter[str] | None) -> str | None:
    if not values:
        return None
    return listing(f"{value} (×{n})" if n > 1 else value for value, n in sorted(values.items()))
