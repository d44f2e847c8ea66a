"""What a spec comes to on SPDK workers, and what they can't do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from iofleet.errors import RefusedError
from iofleet.model.members import Member, listing
from iofleet.model.spec import CLUSTER_OPTIONS, Spec, Test, plain
from iofleet_agent.contract.options import MIXED_PATTERNS, SPDK_ENGINES, SPDK_PERF, Value
from iofleet_agent.contract.spdk_options import unsupported

# These only choose what a process runs on.
_PLACING = ("worker_count", "target_count", "cores")


def engine_of(members: Sequence[Member]) -> str | None:
    """None for workers that go through the kernel."""
    kinds = {member.facts.spdk: member.name for member in reversed(members)}
    if len(kinds) > 1:
        uses = listing(f"{name} uses {engine or 'the kernel'}" for engine, name in kinds.items())
        raise RefusedError(
            f"a campaign's workers must be of one kind, but {uses}; choose with `workers`"
        )
    return next(iter(kinds), None)


def with_engine(spec: Spec, members: Sequence[Member]) -> Spec:
    """The workers' own engine takes the place of the default one."""
    engine = engine_of(members)
    if engine is None:
        return spec

    def options(test: Test) -> dict[str, Value]:
        return {key: engine if plain(key) == "ioengine" else v for key, v in test.options.items()}

    return replace(spec, tests=[replace(test, options=options(test)) for test in spec.tests])


def check_spec(spec: Spec, members: Sequence[Member]) -> None:
    engine = engine_of(members)
    refusals = [
        f'test "{test.name}": {why}' for test in spec.tests for why in _refusals(test, engine)
    ]
    if engine and spec.precondition == "snia":
        refusals.append(
            "an SPDK worker can't purge, so it can't do precondition: snia; use precondition: fill"
        )
    if refusals:
        raise RefusedError(listing(refusals, separator="\n"))


def _refusals(test: Test, engine: str | None) -> Iterator[str]:
    for named in dict.fromkeys(test.values("ioengine")):
        if engine is None and named in SPDK_ENGINES:
            yield f"ioengine {named} needs workers with `spdk` in their workers file; select those"
        elif engine and named != engine and (test.names_engine or named != "libaio"):
            yield f"these workers run only ioengine {engine}, not {named}; leave ioengine out"
    if engine is None:
        return
    given = [(plain(name), value) for name, value in test.options.items()]
    given += [(plain(name), value) for name, values in test.sweeps.items() for value in values]
    exempt = _PLACING if engine == SPDK_PERF else CLUSTER_OPTIONS
    lacking = [
        name
        for key, value in given
        if key not in exempt
        for name in unsupported(engine, {key: value})
    ]
    lacking += ["verify"] * test.verify
    if engine == SPDK_PERF:
        lacking += _beyond_perf(test)
    if lacking:
        names = listing(dict.fromkeys(lacking), 20)
        tool = "spdk_nvme_perf" if engine == SPDK_PERF else "SPDK's fio plugin"
        yield f"{tool} can't do {names}; remove that, or select other workers"


def _beyond_perf(test: Test) -> Iterator[str]:
    if test.groups:
        yield "groups"
    if test.search:
        yield "latency_limit"
    if test.round_s is not None:
        yield "warmup: auto"
    elif test.warmup_s % 1 or test.duration_s % 1:
        yield "a warmup or duration that is not whole seconds"
    if set(test.values("rw")) & set(MIXED_PATTERNS):
        ways = {bound.direction for bound in test.expect} - {"total"}
        yield from (f"an expectation on the {way}s of a mix" for way in sorted(ways))
