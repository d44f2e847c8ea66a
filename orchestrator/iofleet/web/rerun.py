"""The spec that runs a campaign again."""

from __future__ import annotations

from dataclasses import replace

from iofleet.engine.saved_specs import spec_of
from iofleet.errors import InputError
from iofleet.model.campaign import Campaign
from iofleet.model.spec import FAULT_HOST, Spec, Test
from iofleet.specs import presets
from iofleet.specs.parser import parse_spec
from iofleet.specs.timing import TIMING_KEYS
from iofleet.store import campaigns
from iofleet.store.database.pool import Connection
from iofleet.store.saved_specs import SavedSpec
from iofleet.web.spec_text import SOURCE, edited, values_of, written


def spec_to_repeat(db: Connection, campaign: Campaign) -> str:
    """Of one that was not imported."""
    source = campaigns.source_of(db, campaign.id)
    try:
        return repeatable(source, replace(campaign.spec, tags=campaign.tags))
    except InputError:
        # It is refused now, and the page says why.
        return source


def spec_to_edit(saved: SavedSpec) -> str:
    try:
        return repeatable(saved.text, spec_of(saved, saved.name))
    except InputError:
        # It is refused now, and the page says why.
        return saved.text


def repeatable(source: str, ran: Spec) -> str:
    """The text as it was sent, with what flags changed in it, and without its consents.

    The baseline is the very campaign that it was held to, since a name may have moved on.
    """
    own = values_of(source)
    text = written(own) if source.lstrip().startswith("{") else source
    if "preset" in own:
        text = presets.source(own.pop("preset")).decode()
        for key, value in own.items():
            forced = key in TIMING_KEYS and "tests" not in own
            text = _for_all_tests(text, key, value) if forced else edited(text, [key], value)
    text = edited(edited(text, ["allow_writes"], None), ["allow_faults"], None)
    # Before the timings are compared, since a baseline changes the usual repeats.
    text = edited(text, ["baseline"], ran.baseline)
    try:
        stated = parse_spec(text.encode(), SOURCE)
    except InputError:
        # A stored list such as [1,500] ran as a sweep, and is written out as one.
        text = written(values_of(text))
        try:
            stated = parse_spec(text.encode(), SOURCE)
        except InputError:
            # It is refused now, and the page says why.
            stated = replace(ran, name="", tags={}, tolerances={}, workers={}, tests=[])
    if stated.tags != ran.tags:
        text = edited(text, ["tags"], ran.tags or None)
    if stated.tolerances != ran.tolerances:
        text = edited(text, ["tolerance"], {k: _percent(v) for k, v in ran.tolerances.items()})
    if stated.name != ran.name:
        text = edited(text, ["name"], ran.name)
    if stated.workers != ran.workers:
        text = edited(text, ["workers"], ran.workers)
    timings = {test.name: _timing(test) for test in stated.tests}
    changed = {
        key: value
        for test in ran.tests
        for key, value in _timing(test).items()
        if test.name in timings and timings[test.name][key] != value
    }
    for key, value in changed.items():
        text = _for_all_tests(text, key, value)
    return _with_faults(text, ran)


def _with_faults(text: str, ran: Spec) -> str:
    """The faults as they ran, on the same hosts, though more may offer their actions by now."""
    faults = {test.name: _faults(test) for test in ran.tests}
    try:
        stated = parse_spec(text.encode(), SOURCE).tests if any(faults.values()) else []
    except InputError:
        return text
    if all(faults.get(test.name) in (None, _faults(test)) for test in stated):
        return text
    text = _with_test_list(edited(text, ["faults"], None))
    for index, test in enumerate(stated):
        text = edited(
            text, ["tests", index, "faults"], faults.get(test.name, _faults(test)) or None
        )
    return text


def _faults(test: Test) -> list[dict[str, object]]:
    listed = (
        {
            "at": f"{fault.at_s:.10g}s",
            "action": fault.action,
            "host": test.sweeps[FAULT_HOST] if fault.swept else fault.host,
            "for": fault.for_s and f"{fault.for_s:.10g}s",
        }
        for fault in test.faults
    )
    return [{key: value for key, value in each.items() if value} for each in listed]


def _percent(value: float) -> str:
    return f"{value:f}".rstrip("0").rstrip(".") + "%"


def _timing(test: Test) -> dict[str, str]:
    return {
        "warmup": "auto" if test.round_s else f"{test.warmup_s:.10g}s",
        "duration": f"{test.duration_s:.10g}s",
        "repeats": str(test.repeats),
    }


def _with_test_list(text: str) -> str:
    tests = values_of(text)["tests"]
    return text if isinstance(tests, list) else edited(text, ["tests"], [tests])


def _for_all_tests(text: str, key: str, value: str) -> str:
    text = _with_test_list(text)
    for index, test in enumerate(values_of(text)["tests"]):
        if key in test:
            text = edited(text, ["tests", index, key], None)
    return edited(text, [key], value)
