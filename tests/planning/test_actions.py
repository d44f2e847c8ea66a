"""Faults and hooks, from a spec's text to its steps and preview."""

import json
from dataclasses import replace

import pytest

from iofleet.errors import InputError, RefusedError, WorkersNotReadyError
from iofleet.model import wording
from iofleet.model.actions import HostActions
from iofleet.model.spec import Fault
from iofleet.planning import actions, drivers
from iofleet.planning.jobs import work_for
from iofleet.planning.preview import Admitted, preview_of
from iofleet.planning.steps import points, remaining_steps
from iofleet.specs import presets
from iofleet.web.rerun import repeatable
from iofleet_agent.contract.actions import ActionFacts
from tests.support.models import member, spec

STOP, TWO, THREE = (ActionFacts(name, True, 60) for name in ("stop", "two", "three"))
DROP, POWER = ActionFacts("drop", False, 60), ActionFacts("power", True, 60, ["h1"])
HOSTS = [
    HostActions("h1", True, [STOP, DROP]),
    HostActions("h2", True, [STOP, DROP, TWO, THREE]),
    HostActions("h3", True, [POWER]),
]
MEMBERS = [member()]


def load(more, **overrides):
    return spec(f"tests: [{{rw: randread, {more}}}]", **overrides)


def steps(wanted, hosts=HOSTS):
    return list(remaining_steps(actions.resolve(wanted, hosts), MEMBERS, {}))


def preview(wanted, hosts=HOSTS):
    return preview_of(Admitted(actions.resolve(wanted, hosts), MEMBERS, [], hosts=hosts))


def test_only_a_measured_step_has_actions_and_each_has_its_hosts():
    faults = "[{at: 50%, action: power, for: 10s}, {at: 5s, action: drop, host: h2}]"
    wanted = load(f"verify: true, before: [two, drop], after: drop, faults: {faults}")
    stamp, measured, read_back = steps(wanted)
    assert measured.faults == [Fault("drop", 5, None, "h2"), Fault("power", 30, 10, "h3")]
    assert (measured.before, measured.after) == (["two", "drop"], ["drop"])
    assert measured.hook_hosts == {"two": ["h2"], "drop": ["h1", "h2"]}
    for plan in (stamp, read_back):
        assert (plan.faults, plan.before, plan.after, plan.hook_hosts) == ([], [], [], {})


def test_only_a_load_with_faults_goes_on_after_errors():
    wanted = spec(
        "faults: [{at: 5s, action: power, for: 5s}]\n"
        "tests: [{rw: read, verify: true}, {rw: read, faults: [], before: [drop]}]"
    )
    counted = [work_for(plan, wanted, MEMBERS)[0].assignment.count_errors for plan in steps(wanted)]
    assert counted == [False, True, False, False]


@pytest.mark.parametrize("more", ["", "groups: {a: {bs: 8k}},"])
def test_swept_actions_tell_steps_apart_and_never_reach_fio(more):
    fault = "{at: 5s, action: stop, host: each, for: 5s}"
    wanted = load(f"{more} before: [[], [two, drop]], faults: [{fault}]")
    plans = steps(wanted)
    assert [(p.before, p.faults[0].host, sorted(p.hook_hosts)) for p in plans] == [
        (before, host, sorted(before)) for before in ([], ["two", "drop"]) for host in ("h1", "h2")
    ]
    assert wording.load(plans[-1].params, plans[-1].swept).endswith("before=two+drop fault_host=h2")
    (plain,) = steps(load(more))
    jobs = work_for(plain, wanted, MEMBERS)[0].assignment.jobs
    assert all(work_for(plan, wanted, MEMBERS)[0].assignment.jobs == jobs for plan in plans)


def test_each_configuration_gets_a_curve_along_the_load_unless_the_axis_says_otherwise():
    sweeps = "bs: [4k, 8k], before: [[two], [three]]"
    assert load(sweeps).tests[0].curve_axis == "bs"
    assert load(f"{sweeps}, axis: before").tests[0].curve_axis == "before"


def test_a_search_runs_its_hooks_around_every_probe():
    plans = steps(load("latency_limit: {p99: 1ms}, before: [[two], [three]]"))
    assert {(p.kind, *p.before) for p in plans} == {
        (kind, hook) for kind in ("probe", "measure") for hook in ("two", "three")
    }


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("faults: [{at: 1s, action: stop, do: [reboot]}]", "can't give a command"),
        ("faults: [{at: 1s, action: stop, args: [2]}]", "can't give a command"),
        ("faults: [{at: 1s, action: stop osd.2}]", "can't give a command"),
        ("faults: [{at: 1s, action: [kill, '1']}]", "can't give a command"),
        ("before: [{do: [sync]}]", "can't give a command"),
        ("after: [/bin/sync]", "can't give a command"),
        ("faults: [stop]", "write a fault like"),
        ("faults: [{action: stop}]", 'lacks "at"'),
        ("faults: [{at: 1s, action: stop, hots: h1}]", 'did you mean "host"'),
        ("faults: [{at: 60s, action: drop}]", "begin at 60s, and the window ends at 60s"),
        ("faults: [{at: 30s, action: stop, for: 31s}]", "undone at 61s"),
        ("faults: [{at: 30s, action: stop, for: 0}]", "undone at once"),
        ("faults: [{at: -5%, action: drop}]", 'at "-5%"'),
        ("faults: [{at: 1s, action: stop, host: }]", "host is empty"),
        ("faults: [{at: 1s, action: stop, host: [a, a]}]", '"a" twice'),
        (
            "faults: [{at: 1s, action: a, host: [x, y]}, {at: 2s, action: b, host: each}]",
            "the same list",
        ),
        (
            "groups: {a: {}, b: {start: 40s}}, faults: [{at: 30s, action: drop}]",
            "the window ends at 20s",
        ),
        ("latency_limit: {p99: 1ms}, faults: [{at: 1s, action: drop}]", "beside latency_limit"),
        ("before: [a, [b]]", "mixes names and lists"),
        ("before: [a, a]", '"a" twice'),
        ("before: [[a], [a]]", '"a" twice'),
        ("before: ", "has no value"),
        ("after: [[a], [b]]", "can't be swept"),
    ],
)
def test_a_mistake_is_named_with_its_line(more, message):
    with pytest.raises(InputError, match=f"^s.yaml:1: .*{message}"):
        load(more)


def test_a_spec_defines_no_action():
    with pytest.raises(InputError, match="can't give a command"):
        spec("actions: {x: {do: [sync]}}\ntests: [{rw: read}]")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("before: [dorp]", 'offers the action "dorp"; did you mean "drop"'),
        ("faults: [{at: 1s, action: stop, for: 1s}]", "offered by h1, h2; choose one"),
        ("faults: [{at: 1s, action: drop, host: h3}]", "h3, which doesn't offer it"),
        ("faults: [{at: 1s, action: drop, host: [h1, h9]}]", "h9, which is no host of the"),
        ("faults: [{at: 1s, action: power}]", "has an undo; say when"),
        ("faults: [{at: 1s, action: drop, host: h1, for: 1s}]", "has no undo"),
        (
            "faults: [{at: 6s, action: stop, host: h2, for: 1s},"
            " {at: 1s, action: stop, host: each, for: 5s}]",
            "stop on h2 would begin again at 6s",
        ),
        ("before: [power], faults: [{at: 1s, action: power, for: 1s}]", "twice at once"),
        ("before: [[two], [three]], after: [three]", "three on h2 would run twice at once"),
    ],
)
def test_what_the_hosts_cannot_run_is_refused(more, message):
    with pytest.raises(RefusedError, match=f'^test "randread": .*{message}'):
        actions.resolve(load(more), HOSTS)


def test_one_action_may_run_again_once_it_is_undone_or_on_another_host():
    runs = [(1, "h1"), (2, "h2"), (7, "h1")]
    faults = [{"at": at, "action": "stop", "host": host, "for": 5} for at, host in runs]
    (plan,) = steps(load(f"faults: {json.dumps(faults)}"))
    assert [(fault.at_s, fault.host) for fault in plan.faults] == runs


@pytest.mark.parametrize("more", ["after: [drop]", "faults: [{at: 1s, action: drop, host: each}]"])
def test_an_offline_host_is_refused_and_one_that_joins_changes_the_plan(more):
    with pytest.raises(WorkersNotReadyError, match="h1, which is offline"):
        actions.resolve(load(more), [replace(HOSTS[0], online=False), *HOSTS[1:]])
    grown = [*HOSTS, HostActions("h4", True, [DROP])]
    assert preview(load(more), grown).digest != preview(load(more)).digest


def test_the_preview_lists_each_action_and_its_digest_covers_what_that_reaches():
    wanted = load("repeats: 2, before: [two], faults: [{at: 5s, action: power, for: 30s}]")
    shown = preview(wanted)
    assert [(a.name, a.where, a.when, a.until, a.steps) for a in shown.actions] == [
        ("two", "h2", "before the load", "as the step ends", [1, 2]),
        ("power", "h3 (affects h1)", "5 s into the window", "30 s later", [1, 2]),
    ]
    wider = [*HOSTS[:2], HostActions("h3", True, [replace(POWER, affects=["h1", "h2"])])]
    assert preview(wanted, wider).digest != shown.digest == preview(wanted).digest


def test_the_plan_says_when_faults_would_begin_unchecked():
    faulty = load("faults: [{at: 5s, action: power, for: 30s}]")
    assert actions.notes_on(faulty, HOSTS) == [actions.NO_BACK_END]
    assert not actions.notes_on(faulty, [*HOSTS, HostActions("mon", True, [], "ceph")])
    assert not actions.notes_on(load("before: [drop]"), HOSTS)


def test_a_driver_that_times_itself_takes_hooks_but_no_faults():
    members = [member(spdk="spdk_perf")]
    drivers.check_spec(load("before: [[two], [three]]"), members)
    with pytest.raises(RefusedError, match="can't do faults"):
        drivers.check_spec(load("faults: [{at: 5s, action: drop}]"), members)


@pytest.mark.parametrize("more", ["before: [[], [a]]", "after: [a]", "faults: {at: 1, action: a}"])
def test_any_action_needs_the_consent(more):
    with pytest.raises(InputError, match="--allow-faults"):
        actions.check_consent(load(f"optional: true, {more}", allow_writes=True))
    actions.check_consent(load(more, allow_faults=True))


def test_no_preset_brings_the_consent():
    assert not any(spec(f"preset: {name}").allow_faults for name in presets.names())


def test_flags_put_the_users_action_into_a_preset():
    def faults(text, **flags):
        (test,) = actions.resolve(spec(text, duration="100s", **flags), HOSTS).tests
        return [(f.action, f.host, f.at_s, f.for_s) for plan in points(test) for f in plan.faults]

    assert faults("preset: failover", fault="power") == [("power", "h3", 20, 30)]
    assert faults("preset: failover", fault="stop", fault_host="h2,h1", fault_for="5s") == [
        ("stop", "h2", 20, 5),
        ("stop", "h1", 20, 5),
    ]
    assert faults("preset: rolling-restart", fault="drop", fault_for="none") == [
        ("drop", "h1", 20, None),
        ("drop", "h2", 20, None),
    ]
    own = "preset: failover\nfaults: [{at: 7s, action: drop, host: h1}]"
    assert faults(own) == [("drop", "h1", 7, None)]
    with pytest.raises(InputError, match="this one has none"):
        spec("preset: quick", fault="stop")
    with pytest.raises(InputError, match="these faults name several"):
        load("faults: [{at: 1s, action: a}, {at: 2s, action: b}]", fault="stop")


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ('{"preset": "failover", "allow_faults": true}', {"fault": "power", "duration": "50s"}),
        ('{"preset": "rolling-restart"}', {"fault": "drop", "fault_for": "none"}),
        ("tests: {rw: read, faults: {at: 1s, action: drop}}", {"fault_host": "h2"}),
    ],
)
def test_run_again_has_the_same_faults_on_the_same_hosts_but_no_consent(source, flags):
    ran = actions.resolve(spec(source, allow_faults=True, **flags), HOSTS)
    again = spec(repeatable(source, ran))
    assert (again.tests, again.allow_faults) == (ran.tests, False)


def test_a_test_may_bound_the_faults_that_it_has_from_its_spec():
    text = 'faults: [{at: 1s, action: drop}]\ntests: [{rw: read, expect: {recovery: "<= 5s"}}]'
    assert [bound.metric for bound in spec(text).tests[0].expect] == ["recovery"]
