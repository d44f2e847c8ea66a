"""Was the storage system, by its own account, in the state that the test means to measure?"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

from iofleet.checks.check_result import CheckResult, and_others, pct, skipped
from iofleet.checks.evidence import Evidence
from iofleet.model.grouping import grouped
from iofleet.model.members import listing
from iofleet.model.spec import System
from iofleet.model.step import Window
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState, Pool, Scrub

if TYPE_CHECKING:
    from iofleet.checks.measured_step import MeasuredStep

# Readings come every few seconds. In a longer gap, a whole recovery could pass unseen.
LONGEST_GAP_S = 15
# Of the window. With less, the figures mix the expected condition with a clean system.
HELD = 0.8
# Ceph's rates are means over up to half a minute, and come late.
RATES_SETTLED_S = 45

# Each comes before those that it brings with it.
_ADVICE = {
    "recovering": "Let it finish",
    "degraded": "Repair it",
    "scrubbing": "Keep scrubs off during a campaign",
    "unhealthy": "Mend that",
}
_NAMES = {"ceph": "Ceph", "md": "MD RAID"}


@dataclass(frozen=True)
class _Account:
    """What one host heard from its back end."""

    host: str
    facts: BackEndFacts
    states: list[BackEndState]

    def answers(self, span: Window) -> list[BackEndState]:
        """The readings that may show a moment of the span; if it fell between two, the next."""
        later = [s for s in self.states if not s.problem and s.at >= span.start_at]
        within = [state for state in later if state.at - state.lag_s < span.end_at]
        return within or [state for state in later[:1] if state.at < span.end_at + LONGEST_GAP_S]


def check(step: MeasuredStep) -> CheckResult:
    evidence, expected = step.evidence, step.evidence.plan.conditions
    accounts = _accounts(evidence)
    if not accounts:
        return skipped("No workers file names a `back_end`, so the storage's state is not known.")
    seen = conditions_in(evidence)
    figures = {f"{name}_pct": 100 * _share(accounts, name, _load(evidence)) for name in seen}
    doubts = [
        *_unexpected(seen, expected),
        *_misdeclared(evidence),
        *_unasked(accounts, _load(evidence)),
        *_unmet(accounts, seen, expected, evidence.window),
    ]
    if doubts:
        return CheckResult("warn", " ".join(doubts), figures)
    state = f"{' and '.join(seen)}, as the test expects" if seen else "clean"
    systems = sorted({_title(account.facts) for account in accounts})
    detail = f"{listing(systems, 3)} was {state}. {_pool_words(_pools(evidence))}"
    return CheckResult("pass", detail, figures)


def system_of(evidence: Evidence) -> System:
    """The declaration, with what the back end knows better put in its place."""
    pools = _pools(evidence)
    caches = {each.facts.id: each.facts.cache_bytes or 0 for each in _accounts(evidence)}
    system = replace(
        evidence.system, cache_bytes=sum(caches.values()) or evidence.system.cache_bytes
    )
    if len({_copies(pool) for pool, _ in pools}) != 1:
        return system
    replicas, erasure_coding = _copies(pools[0][0])
    return replace(system, replicas=replicas, erasure_coding=erasure_coding)


def kinds(evidence: Evidence) -> set[str]:
    return {account.facts.kind for account in _accounts(evidence)}


def client_iops(evidence: Evidence) -> float | None:
    """The least that it counted of all its clients in the window. None after a short load."""
    since_at = max(_load(evidence).start_at + RATES_SETTLED_S, evidence.window.start_at)
    counts = [
        state.figures.get("read_iops", 0) + state.figures.get("write_iops", 0)
        for account in _accounts(evidence)
        for state in account.states
        if since_at <= state.at <= evidence.window.end_at and not state.problem
    ]
    return min(counts, default=None)


def conditions_in(evidence: Evidence) -> dict[str, str]:
    """Those seen during the step's load, expected or not, each with its evidence. Causes first."""
    accounts, load = _accounts(evidence), _load(evidence)
    seen: dict[str, str] = {}
    for account in accounts:
        for state in account.answers(load):
            seen = ongoing(state) | seen
    scrubs = [
        scrub
        for account in accounts
        for state in account.states
        for scrub in state.scrubs
        if scrub.start_at < load.end_at and scrub.end_at > load.start_at
    ]
    if scrubs:
        seen["scrubbing"] = _scrub_words(scrubs)
    return _causes_first(seen)


def ongoing(state: BackEndState) -> dict[str, str]:
    """Its conditions, but for scrubs that were over by then."""
    over = bool(state.scrubs) and not state.figures.get("scrubbing_parts")
    return _causes_first(
        {name: why for name, why in state.conditions.items() if not (over and name == "scrubbing")}
    )


def _causes_first(conditions: dict[str, str]) -> dict[str, str]:
    return {name: conditions[name] for name in _ADVICE if name in conditions}


def allowed(expected: Collection[str]) -> set[str]:
    """What is being recovered is degraded until then."""
    return {*expected, *(["degraded"] if "recovering" in expected else [])}


def unwatched(evidence: Evidence) -> str | None:
    """Why the hosts' drives are not all of the back end's, and the fix; as a clause."""
    named = [account.facts for account in _accounts(evidence)]
    for views in grouped(named, lambda facts: facts.id).values():
        stores = dict.fromkeys(store for facts in views for store in facts.stores)
        watched = {store for facts in views for store in facts.watched}
        if missing := [store for store in stores if store not in watched]:
            return (
                f"no agent watches the drives of {listing(missing, 3)}; run one on each storage "
                "host, with `back_end` and without `drives` in its workers file"
            )
    return None


def _accounts(evidence: Evidence) -> list[_Account]:
    return [
        _Account(host.name, facts, [state for sample in host.samples for state in sample.back_end])
        for host in evidence.hosts
        if host.facts and (facts := host.facts.back_end)
    ]


def _load(evidence: Evidence) -> Window:
    """From the first I/O to the last that counts."""
    return Window(
        min(worker.throughput.span.start_at for worker in evidence.workers),
        max(worker.counted.end_at for worker in evidence.workers),
    )


def _share(accounts: Sequence[_Account], condition: str, span: Window) -> float:
    """Of the time, on the host that saw most of it: each may have an array of its own."""
    shares = [0.0]
    for own in filter(None, (account.answers(span) for account in accounts)):
        edges = [span.start_at, *(min(state.at, span.end_at) for state in own[1:]), span.end_at]
        lengths = zip(own, pairwise(edges), strict=True)
        held_s = sum(end - start for state, (start, end) in lengths if condition in ongoing(state))
        shares.append(held_s / (span.end_at - span.start_at))
    return max(shares)


def _scrub_words(scrubs: Sequence[Scrub]) -> str:
    deep = sorted({scrub.part for scrub in scrubs if scrub.deep})
    parts = deep or sorted({scrub.part for scrub in scrubs})
    return f"a {'deep ' * bool(deep)}scrub of placement group {listing(parts, 3)}"


def _unexpected(seen: dict[str, str], expected: Collection[str]) -> Iterator[str]:
    if names := [name for name in seen if name not in allowed(expected)]:
        states = " and ".join(f"{name} ({seen[name]})" for name in names)
        meant = [*expected, *(name for name in names if name not in allowed(set(names) - {name}))]
        yield (
            f"The back end was {states}. {_ADVICE[names[0]]}, or give the test "
            f"`conditions: [{', '.join(meant)}]` if that is what it should measure."
        )


def _unmet(
    accounts: Sequence[_Account], seen: Collection[str], expected: Sequence[str], window: Window
) -> Iterator[str]:
    if not any(account.answers(window) for account in accounts):
        return
    fix = "bring that about for the whole step, or take it out of `conditions`."
    for name in expected:
        share = _share(accounts, name, window)
        if name not in seen:
            yield f"The back end was not {name}, though the test expects it; {fix}"
        # Scrubs come and go.
        elif name != "scrubbing" and share < HELD:
            yield f"The back end was {name} for only {pct(share)} of the window; {fix}"


def _unasked(accounts: Sequence[_Account], load: Window) -> Iterator[str]:
    if problems := [(each.host, why) for each in accounts if (why := _problem(each, load))]:
        host, why = problems[0]
        where = f"{host}{and_others(problems, 'host')}"
        yield f"The back end could not be asked on {where}: {why.rstrip('.')}."


def _problem(account: _Account, load: Window) -> str | None:
    """A failed reading is harmless if good ones lie close on both sides."""
    heard = [state.at for state in account.states if not state.problem]
    for failed in (state for state in account.states if state.problem):
        before = max((at for at in heard if at < failed.at), default=load.start_at)
        after = min((at for at in heard if at > failed.at), default=math.inf)
        if before < load.end_at and after > max(load.start_at, before + LONGEST_GAP_S):
            return failed.problem
    times = [state.at for state in account.answers(load)]
    gaps = (end - start for start, end in pairwise([load.start_at, *times, load.end_at]))
    if not times or max(gaps) > LONGEST_GAP_S:
        return "it did not answer during the load; check that its commands work on that host"
    return account.facts.problem


def _misdeclared(evidence: Evidence) -> Iterator[str]:
    declared = evidence.system.replicas, evidence.system.erasure_coding
    wrong = [(pool, facts) for pool, facts in _pools(evidence) if _copies(pool) != declared]
    if wrong and any(declared):
        pool, facts = wrong[0]
        yield (
            f"The copies are not as declared: `system` declares {_count(*declared)}, but the "
            f"{_noun(facts)} has {_count(*_copies(pool))} ({pool.name}). Correct the declaration, "
            "or remove it."
        )


def _pools(evidence: Evidence) -> list[tuple[Pool, BackEndFacts]]:
    """Those of the step's targets. Empty unless every target's is known."""
    named = {account.host: account.facts for account in _accounts(evidence)}
    # A host that names none may be a client of the Ceph cluster that others name.
    shared = [facts for facts in named.values() if facts.stores]
    found: dict[tuple[str | None, str], tuple[Pool, BackEndFacts]] = {}
    for worker in evidence.workers:
        host, used = worker.member.host, {path for job in worker.jobs for path in job.targets}
        for target in worker.member.facts.targets:
            if target.path not in used:
                continue
            holding = [
                (pool, facts)
                for facts in ([named[host]] if host in named else shared)
                for pool in facts.pools
                if pool.name == (target.pool or facts.default_pool) or target.path in pool.targets
            ]
            if not holding or not all(any(_copies(pool)) for pool, _ in holding):
                return []
            found |= {(facts.id, pool.name): (pool, facts) for pool, facts in holding}
    return list(found.values())


def _copies(pool: Pool) -> tuple[int | None, tuple[int, int] | None]:
    match pool.erasure_coding:
        case [data, parity] if data > 0:
            return None, (data, parity)
    return pool.replicas, None


def _count(replicas: int | None, erasure_coding: tuple[int, int] | None) -> str:
    return "erasure coding {}+{}".format(*erasure_coding) if erasure_coding else str(replicas)


def _title(facts: BackEndFacts) -> str:
    return f"{_NAMES.get(facts.kind, facts.kind)} {facts.version or ''}".strip()


def _noun(facts: BackEndFacts) -> str:
    return "array" if facts.kind == "md" else "pool"


def _pool_words(pools: Sequence[tuple[Pool, BackEndFacts]]) -> str:
    if not pools:
        return "The targets' copies are not known; name their `pool` under `back_end`."
    described = set()
    for pool, facts in pools:
        unit = "" if pool.erasure_coding else " copy" if pool.replicas == 1 else " copies"
        described.add(f"{_noun(facts)} {pool.name} has {_count(*_copies(pool))}{unit}")
    return f"The {listing(sorted(described), 3)}."
