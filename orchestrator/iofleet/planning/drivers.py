"""What a spec comes to with the workers' driver, and what that can't do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from iofleet.errors import RefusedError
from iofleet.model.members import Member, listing
from iofleet.model.spec import ACTION_SWEEPS, CLUSTER_OPTIONS, Spec, Test, plain
from iofleet_agent.contract.capabilities import Driver
from iofleet_agent.contract.drivers import driver_for
from iofleet_agent.contract.options import MIXED_PATTERNS, Value

# These only choose what a self-timed process runs on.
_PLACING = ("worker_count", "target_count", "cores")


def shared_driver(members: Sequence[Member]) -> Driver:
    kinds = {member.facts.driver.engine: member.name for member in reversed(members)}
    if len(kinds) > 1:
        uses = listing(f"{name} uses {engine or 'the kernel'}" for engine, name in kinds.items())
        raise RefusedError(
            f"a campaign's workers must be of one kind, but {uses}; choose with `workers`"
        )
    return driver_for(next(iter(kinds), None))


def with_engine(spec: Spec, members: Sequence[Member]) -> Spec:
    """The workers' own engine takes the place of the default one."""
    engine = shared_driver(members).engine
    if engine is None:
        return spec

    def options(test: Test) -> dict[str, Value]:
        return {key: engine if plain(key) == "ioengine" else v for key, v in test.options.items()}

    return replace(spec, tests=[replace(test, options=options(test)) for test in spec.tests])


def check_spec(spec: Spec, members: Sequence[Member]) -> None:
    driver = shared_driver(members)
    refusals = [
        f'test "{test.name}": {why}' for test in spec.tests for why in _refusals(test, driver)
    ]
    if spec.precondition != "none" and "fill" not in driver.actions:
        refusals.append(f"{driver.name} can't fill; leave precondition out")
    elif spec.precondition == "snia" and "purge" not in driver.actions:
        refusals.append(
            f"{driver.name} can't purge, so it can't do precondition: snia; use precondition: fill"
        )
    if refusals:
        raise RefusedError(listing(refusals, separator="\n"))


def _refusals(test: Test, driver: Driver) -> Iterator[str]:
    engine = driver.engine
    for named in dict.fromkeys(test.values("ioengine")):
        if engine is None and driver_for(named).engine:
            key = driver_for(named).key or named
            yield f"ioengine {named} needs workers with `{key}` in their workers file; select those"
        elif engine and named != engine and (test.names_engine or named != "libaio"):
            yield f"these workers run only ioengine {engine}, not {named}; leave ioengine out"
    if lacking := dict.fromkeys(_lacking(test, driver)):
        yield f"{driver.name} can't do {listing(lacking, 20)}; remove that, or select other workers"


def _lacking(test: Test, driver: Driver) -> Iterator[str]:
    given = [(plain(name), value) for name, value in test.options.items()]
    given += [(plain(name), value) for name, values in test.sweeps.items() for value in values]
    for name, value in given:
        if name in ACTION_SWEEPS:
            continue
        if name in driver.lacks or name not in (_PLACING if driver.self_timed else CLUSTER_OPTIONS):
            yield from driver.unsupported({name: value})
    if "trim" in test.directions() and "purge" not in driver.actions:
        yield "trims"
    if test.verify and "verify" not in driver.actions:
        yield "verify"
    # Each load is a process of its own.
    if not driver.shares_targets and any(group.shares_workers for group in test.groups):
        yield "share_workers"
    if driver.self_timed:
        if test.groups:
            yield "groups"
        if any(":" in str(rw) for rw in test.values("rw")):
            yield "strides"
        if any("," in str(bs) for bs in test.values("bs")):
            yield "bs by direction"
        if test.search:
            yield "latency_limit"
        if test.faults:
            yield "faults"
        if test.round_s is not None:
            yield "warmup: auto"
        elif test.warmup_s % 1 or test.duration_s % 1:
            yield "a warmup or duration that is not whole seconds"
    if not driver.histograms and set(test.values("rw")) & set(MIXED_PATTERNS):
        ways = {bound.direction for bound in test.expect} - {"total"}
        yield from (f"an expectation on the {way}s of a mix" for way in sorted(ways))
