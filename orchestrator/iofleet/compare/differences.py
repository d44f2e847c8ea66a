"""What differs between the environments of two campaigns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from iofleet.analysis.back_end_series import back_ends_of, copies_of
from iofleet.compare.imported import UNSHOWN
from iofleet.compare.subjects import Subject, counterpart, differences_from_import
from iofleet.model.campaign import Campaign
from iofleet.model.comparison import Difference
from iofleet.model.members import listing
from iofleet.model.result import Environment

# These change with every boot, or are not about the set-up.
_PASSING = (
    "machine",
    "smart",
    "name",
    "device",
    "listed",
    "drives_problem",
    "nics_problem",
    "processes",
)
# An import has only stand-ins for these.
_NOT_IN_FILES = ("iofleet version", "precondition", "warmup s", "workers")


def differences(
    base: tuple[Campaign, Environment], new: tuple[Campaign, Environment]
) -> list[Difference]:
    """Over the whole fleet, so that a new kernel on 96 hosts is one line."""
    before, after = _tallied(*base), _tallied(*new)
    # What no result file shows is not known to differ.
    imported = base[0].imported or new[0].imported
    return [
        Difference(what=what, base=_said(before.get(what)), new=_said(after.get(what)))
        for what in before | after
        if before.get(what) != after.get(what)
        and not (imported and (what in _NOT_IN_FILES or what not in before or what not in after))
    ]


def tag_differences(base: Campaign, new: Campaign) -> list[Difference]:
    return [
        Difference(what=f"tag {key}", base=base.tags.get(key), new=new.tags.get(key))
        for key in sorted(base.tags | new.tags)
        if base.tags.get(key) != new.tags.get(key)
    ]


def load_differences(base: Sequence[Subject], new: Sequence[Subject]) -> list[Difference]:
    """Where an import's loads are only like the other campaign's."""
    pairs = [(old, subject) for subject in new if (old := counterpart(subject, base))]
    labels: dict[tuple[str, str, str], list[str]] = {}
    for old, subject in pairs:
        found = [(d.what, d.base, d.new) for d in differences_from_import(old, subject) or []]
        if old.imported != subject.imported:
            before, after = (
                UNSHOWN if each.imported else each.setting["the target size"]
                for each in (old, subject)
            )
            found.append(("targets", before, after))
        for difference in found:
            labels.setdefault(difference, []).append(subject.label)
    return [
        Difference(
            what=what if len(own) == len(pairs) else f"{what} of {listing(own)}", base=was, new=now
        )
        for (what, was, now), own in labels.items()
    ]


def _tallied(campaign: Campaign, environment: Environment) -> dict[str, Counter[str]]:
    tallies: dict[str, Counter[str]] = {}
    for what, value in _facts(campaign, environment):
        if value not in (None, ""):
            tallies.setdefault(what.replace("_", " "), Counter())[str(value)] += 1
    for what, value in _back_end_facts(environment):
        if value is not None:
            tallies.setdefault(what, Counter())[str(value)] += 1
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
        facts.pop("back_end", None)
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


def _back_end_facts(environment: Environment) -> Iterator[tuple[str, object]]:
    """Once for each system. Settings keep the names that they are changed by."""
    for back_end in back_ends_of((host.name, host.facts) for host in environment.hosts):
        facts = back_end.facts
        yield "back end", facts.kind
        yield "back end id", facts.id
        yield "back end version", facts.version
        yield "back end cache bytes", facts.cache_bytes
        for pool in facts.pools:
            yield "back end pools", pool.name
            yield "back end redundancy", copies_of(pool)
        yield from ((f"back end setting {name}", v) for name, v in facts.settings.items())


def _said(values: Counter[str] | None) -> str | None:
    if not values:
        return None
    return listing(f"{value} (×{n})" if n > 1 else value for value, n in sorted(values.items()))
