from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iofleet.errors import InputError, RefusedError
from iofleet.model.plan import Finished
from iofleet.planning.fitting import fit
from iofleet.planning.jobs import shape_of, work_for
from iofleet.planning.preflight import check_fleet
from iofleet.planning.steps import check_size, next_step, points, remaining_steps
from iofleet.specs import presets
from iofleet_agent.contract.messages import Core
from iofleet_agent.contract.options import job_line
from tests.support.models import member, spec, target


def fleet(hosts=3, workers=4, targets=2, **facts):
    paths = [target(f"/dev/d{n}") for n in range(targets)]
    return [
        member(h * workers + w, f"h{h}", paths, **facts)
        for h in range(hosts)
        for w in range(workers)
    ]


def jobs(load, members):
    wanted = spec(f"tests: [{{{load}}}]")
    work = work_for(next_step(wanted, members, {}), wanted, members)
    return {each.worker_id: each.assignment.jobs for each in work}


def test_lists_make_a_matrix_and_repeats_go_round_all_of_it():
    wanted = spec("repeats: 2\ntests: [{rw: read, bs: [4k, 8k], iodepth: [1, 2]}, {rw: randread}]")
    history = {}
    while plan := next_step(wanted, fleet(), history):
        history[plan.key] = Finished(plan)
    order = [
        (p.repeat, p.test, p.params["bs"] // 1024, p.params["iodepth"])
        for p in (f.plan for f in history.values())
    ]
    once = [("read", 4, 1), ("read", 4, 2), ("read", 8, 1), ("read", 8, 2), ("randread", 4, 1)]
    assert order == [(repeat, *point) for repeat in (1, 2) for point in once]


def test_too_many_steps_are_refused_with_their_count():
    hundred = list(range(1, 101))
    with pytest.raises(InputError, match="20,000 steps"):
        check_size(
            spec(f"tests: [{{rw: read, iodepth: {hundred}, numjobs: {hundred}, repeats: 2}}]")
        )


@pytest.mark.parametrize("option", ["worker_count", "target_count"])
@pytest.mark.parametrize("count", [1, 2, 3, 5, 11])
def test_a_part_of_the_fleet_is_spread_evenly_over_the_hosts(option, count):
    placed = jobs(f"rw: randread, {option}: {count}", fleet())
    assert len(placed) == count
    by_host = Counter(worker_id // 4 for worker_id in placed)
    assert max(by_host.values()) - min(by_host[host] for host in range(3)) <= 1


@given(
    st.integers(1, 3000), st.sampled_from(["libaio", "sync"]), st.integers(1, 3), st.integers(1, 16)
)
def test_concurrency_is_exact_and_leaves_no_target_of_a_loaded_worker_idle(
    count, engine, hosts, targets
):
    placed = jobs(f"rw: read, ioengine: {engine}, concurrency: {count}", fleet(hosts, 2, targets))
    every = [job for own in placed.values() for job in own]
    assert sum(job.options["numjobs"] * job.options["iodepth"] for job in every) == count
    assert len(placed) == min(count, 2 * hosts)
    assert all(sum(len(job.targets) for job in own) == targets for own in placed.values())
    for job in every:
        assert job.options["iodepth" if engine == "sync" else "numjobs"] == 1
        assert job.options["numjobs"] == 1 or job.options["offset_increment"] == job.options["size"]


def test_a_worker_runs_up_to_2048_jobs():
    assert jobs("rw: randread, ioengine: sync, concurrency: 2048", fleet(1, 1))
    with pytest.raises(RefusedError, match="2,049 jobs"):
        jobs("rw: randread, ioengine: sync, concurrency: 2049", fleet(1, 1))


def two_sockets(nodes):
    cores = [Core(cpu, node=cpu // 4 % 2, sibling=cpu >= 8) for cpu in range(16)]
    drives = [target(f"/dev/n{n}", numa_node=node) for n, node in enumerate(nodes)]
    return [member(targets=drives, cores=cores)]


@pytest.mark.parametrize("count", [2, 4, 6, 8])
def test_cores_are_whole_ones_on_the_node_of_their_drives(count):
    nodes = [0, 0, 1, 1]
    (placed,) = jobs(f"rw: randread, iodepth: 128, cores: {count}", two_sockets(nodes)).values()
    cpus = [int(cpu) for job in placed for cpu in job.options["cpus_allowed"].split(",")]
    assert len(cpus) == len(set(cpus)) == count == sum(job.options["numjobs"] for job in placed)
    assert max(cpus) < 8
    for job in placed:
        assert job.options["iodepth"] == 128 * len(job.targets)
        used = {int(cpu) // 4 for cpu in job.options["cpus_allowed"].split(",")}
        assert used == {nodes[int(path[-1])] for path in job.targets}


def test_one_core_serves_every_drive_from_the_node_that_has_most():
    members = two_sockets([0, 1, 1])
    wanted = spec("tests: [{rw: randread, cores: 1}]")
    work = work_for(next_step(wanted, members, {}), wanted, members)
    (job,) = work[0].assignment.jobs
    assert (job.options["cpus_allowed"], len(job.targets)) == ("4", 3)
    assert shape_of(work, members).cores == 1


def test_a_total_rate_is_shared_out_and_keeps_the_mix():
    placed = jobs("rw: randrw, rwmixread: 70, total_iops: 24k", fleet())
    assert {job.options["rate_iops"] for own in placed.values() for job in own} == {"700,300"}
    with pytest.raises(InputError, match="would undo the mix; use total_iops"):
        spec("tests: [{rw: randrw, rwmixread: 70, rate_iops: 100}]")


def test_a_worker_belongs_to_the_first_group_that_takes_it():
    wanted = spec("preset: noisy-neighbour", duration="20s")
    plan = next_step(wanted, fleet(), {})
    work = work_for(plan, wanted, fleet())
    assert Counter((each.group, each.delay_s) for each in work) == {
        ("victim", 0): 1,
        ("neighbours", 10): 11,
    }
    assert plan.window_s == 10
    with pytest.raises(RefusedError, match="leave it no worker"):
        work_for(plan, wanted, fleet(1, 1))


def test_beyond_the_fleet_is_a_refusal_unless_the_spec_says_fit():
    text = "tests: [{rw: read, worker_count: [1, 8, 64], target_count: [1, all]}]"
    with pytest.raises(RefusedError, match="worker_count is 64, but there are only 12"):
        check_fleet(spec(text), fleet())
    fitted, notes = fit(
        spec("fit: true\ntests: [{rw: read, worker_count: [1, 8, 64, all]}]"), fleet()
    )
    assert [plan.params["worker_count"] for plan in points(fitted.tests[0])] == [1, 8, 12]
    assert notes == ["Left out where it is beyond this fleet: worker_count 64."]


@pytest.mark.parametrize("top", ["all", "4"])
def test_each_point_of_a_matrix_is_fitted_by_itself(top):
    test = f"rw: read, worker_count: [1, 2], target_count: [1, {top}], axis: target_count"
    fitted, _ = fit(spec(f"fit: true\ntests: [{{{test}}}]"), fleet(1, 2))
    found = [(p.params["worker_count"], p.params["target_count"]) for p in points(fitted.tests[0])]
    assert found == [(1, 1), (1, 2), (2, 1), (2, 4)]


def test_a_total_rate_is_met_or_refused():
    placed = jobs("rw: randread, total_iops: 100", fleet())
    assert sum(job.options["rate_iops"] for own in placed.values() for job in own) == 100
    with pytest.raises(RefusedError, match="within 2%"):
        jobs("rw: randread, numjobs: 16, total_iops: 100", fleet(1, 2))
    with pytest.raises(InputError, match="cores changes how many"):
        spec("tests: [{rw: read, rate_iops: 5, cores: [1, 2]}]")


def test_a_group_that_only_reads_need_not_offer_its_disks_and_overrides_what_it_inherits():
    groups = "{db: {worker_count: 1, rw: randread, bssplit: 4k/50:8k/50}, rest: {rw: randrw}}"
    wanted = spec(f"tests: [{{bs: 8k, rwmixread: 70, groups: {groups}}}]", allow_writes=True)
    reader, writer = member(1, targets=[target(writable=False)]), member(2)
    check_fleet(wanted, [reader, writer])
    with pytest.raises(RefusedError, match="not offered for writing"):
        check_fleet(wanted, [writer, reader])


@pytest.mark.parametrize("name", presets.names())
def test_every_preset_fits_a_small_fleet_and_makes_only_allowed_options(name):
    facts = {"cpus": 2, "cores": [Core(0, 0, False), Core(1, 0, False)]}
    members = [member(n, targets=[target(sector_bytes=4096)], **facts) for n in (1, 2)]
    fitted, _ = fit(spec(f"preset: {name}", allow_writes=True), members)
    check_fleet(fitted, members)
    work = work_for(
        next(p for p in remaining_steps(fitted, members, {}) if p.action == "load"), fitted, members
    )
    assert [
        job_line(*option)
        for each in work
        for job in each.assignment.jobs
        for option in job.options.items()
    ]


def test_snia_preconditioning_is_a_purge_two_passes_and_rounds():
    wanted = spec("preset: snia-iops", allow_writes=True)
    members = [member(targets=[target(filled=False)])]
    plans = list(remaining_steps(wanted, members, {}))
    assert [(plan.action, plan.params.get("bs")) for plan in plans if plan.kind == "prepare"] == [
        ("purge", None),
        ("fill", 131072),
        ("fill", 131072),
        ("load", 4096),
    ]
    assert (plans[3].round_s, plans[3].warmup_s, len(plans)) == (60, 25 * 60, 4 + 5 * 56)


def test_checksums_are_written_again_after_anything_that_may_have_spoilt_them():
    tests = (
        "{name: a, rw: randwrite, verify: true, iodepth: [1, 2]}, {name: b, rw: write}, "
        "{name: c, rw: read, verify: true}"
    )
    wanted, members = spec(f"tests: [{tests}]", allow_writes=True), fleet(1, 1)
    planned = list(remaining_steps(wanted, members, {}))
    stamp, back = "write checksums", "read back"
    assert [plan.test for plan in planned] == [stamp, "a", back, "a", back, "b", stamp, "c", back]
    for done in range(len(planned)):
        history = {plan.key: Finished(plan) for plan in planned[:done]}
        assert list(remaining_steps(wanted, members, history)) == planned[done:]
    resumed = {plan.key: Finished(plan, before_resuming=True) for plan in planned[:3]}
    assert next_step(wanted, members, resumed).test == stamp
