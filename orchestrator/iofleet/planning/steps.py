"""Which step comes next: a pure function of the spec and the steps that are finished."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from iofleet.errors import InputError
from iofleet.model.members import Member
from iofleet.model.plan import History, StepPlan
from iofleet.model.spec import BEFORE, FAULT_HOST, Spec, Test, hooks_in, load_of
from iofleet.planning import preparation
from iofleet.planning.refills import with_refills
from iofleet.planning.search_steps import Searcher

MAX_STEPS = 10_000
# What a search is reckoned to take.
_PROBES = 12


def check_size(spec: Spec) -> None:
    count = sum(
        math.prod(map(len, test.sweeps.values())) * (test.repeats + (_PROBES if test.search else 0))
        for test in spec.tests
    )
    if count > MAX_STEPS:
        raise InputError(
            f"the spec makes {count:,} steps, and the limit is {MAX_STEPS:,}; "
            "shorten its lists or lower repeats"
        )


def points(test: Test, repeat: int = 1) -> Iterator[StepPlan]:
    """A step for each combination of the test's sweeps. The last list turns fastest."""
    seen = set()
    for point, values in enumerate(itertools.product(*test.sweeps.values())):
        params = test.options | dict(zip(test.sweeps, values, strict=True))
        if point in test.fitted:
            if (x := test.fitted[point]) is None:
                continue
            params[test.curve_axis] = x
        params = params if test.groups else load_of(params)
        # A list of mixes says nothing about a pure pattern that is swept beside it.
        if (identity := tuple(params.items())) in seen:
            continue
        seen.add(identity)
        before = hooks_in(params[BEFORE]) if BEFORE in params else test.before
        hooks = {*before, *test.after}
        yield StepPlan(
            key=f"{point}/{repeat}/{test.name}",
            kind="measure",
            test=test.name,
            repeat=repeat,
            params=params,
            warmup_s=test.warmup_s,
            duration_s=test.duration_s,
            round_s=test.round_s,
            swept=[name for name in test.sweeps if name in params],
            groups=test.groups,
            point=point,
            checksums=test.verify,
            faults=test.faults_on(params.get(FAULT_HOST)),
            before=before,
            after=test.after,
            hook_hosts={name: hosts for name, hosts in test.hook_hosts.items() if name in hooks},
        )


def remaining_steps(spec: Spec, members: Sequence[Member], history: History) -> Iterator[StepPlan]:
    """The steps still to run, in order. Repeats go round all points, so drift favours none."""
    plans = with_refills(_remaining(spec, members, history), members, history)
    return preparation.with_verification(plans, history)


def _remaining(spec: Spec, members: Sequence[Member], history: History) -> Iterator[StepPlan]:
    begun = history.keys() - {preparation.SCAN.key}
    for plan in preparation.remaining(spec, members, history):
        # Writing the checksums fills the targets too.
        if begun or plan != preparation.FILL or not spec.tests[0].verify:
            yield plan
    searched = [each for each in history.values() if each.plan.level]
    for repeat in range(1, max(test.repeats for test in spec.tests) + 1):
        for test in spec.tests:
            if test.search is None and repeat <= test.repeats:
                yield from (plan for plan in points(test, repeat) if plan.key not in history)
            elif test.search is not None and repeat == 1:
                for base in points(test):
                    yield from Searcher(test, test.search, base, members, searched).remaining()


def next_step(spec: Spec, members: Sequence[Member], history: History) -> StepPlan | None:
    return next(remaining_steps(spec, members, history), None)
