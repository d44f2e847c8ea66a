import pytest

from iofleet.errors import InputError, RefusedError
from iofleet.model.members import select
from iofleet.planning.jobs import work_for
from iofleet.planning.preflight import apply_consent, check_fleet
from iofleet.planning.preparation import targets_to_fill
from iofleet.planning.steps import next_step
from tests.support.models import GIB, member, spec, target

READ = "tests: [{rw: randread}]"
WRITE = "allow_writes: true\ntests: [{rw: randwrite}]"


def test_without_consent_the_envelope_keeps_its_reads_and_says_what_is_left_out():
    kept, notes = apply_consent(spec("preset: envelope"))
    assert [test.name for test in kept.tests] == ["random-read", "sequential-read", "read-latency"]
    assert "random-mixed, random-write, sequential-write, write-latency" in notes[0]


@pytest.mark.parametrize("rw", ["write", "randrw", "[read, write]"])
def test_a_users_own_write_test_needs_consent(rw):
    with pytest.raises(InputError, match="--allow-writes"):
        apply_consent(spec(f"tests: [{{rw: randread}}, {{rw: {rw}}}]"))


@pytest.mark.parametrize(
    ("facts", "consent", "filled"),
    [
        ({"kind": "missing"}, False, True),
        ({"kind": "file", "ours": True}, False, True),
        ({"kind": "file"}, False, False),
        ({"kind": "block"}, False, False),
        ({"kind": "block"}, True, True),
        ({"kind": "block", "writable": False}, True, False),
        ({"kind": "block", "filled": True}, True, False),
    ],
)
def test_what_is_written_in_full_first(facts, consent, filled):
    worker = member(targets=[target(**{"filled": False} | facts)])
    assert bool(targets_to_fill(spec(READ, allow_writes=consent), worker)) == filled


@pytest.mark.parametrize(
    ("text", "facts", "words"),
    [
        (WRITE, {"writable": False}, "not offered for writing"),
        (WRITE, {"write_refusal": "it is mounted"}, "w1: /dev/x: it is mounted"),
        (READ, {"direct": False}, "no O_DIRECT"),
        ("tests: [{rw: read, bs: 512}]", {"sector_bytes": 4096}, "multiple of 4096"),
        ("tests: [{rw: read, size: 2G}]", {}, "reaches 2 GiB, but the target has 1 GiB"),
    ],
)
def test_a_load_that_does_not_fit_is_refused(text, facts, words):
    with pytest.raises(RefusedError, match=words):
        check_fleet(spec(text), [member(targets=[target(**facts)])])


def test_a_disk_in_use_may_still_be_read():
    worker = member(targets=[target(write_refusal="it is mounted", filled=False)])
    check_fleet(spec(READ), [worker])
    assert next_step(spec(READ), [worker], {}).kind == "measure"


def test_a_selector_that_matches_nothing_says_what_there_is():
    with pytest.raises(RefusedError, match=r"\{role: vms\} matches no worker.*role is vm"):
        select(spec("workers: {role: vms}\n" + READ), [member(labels={"role": "vm"})])


def test_workers_of_one_name_are_told_apart_by_host():
    members = select(spec(READ), [member(1, "h1"), member(1, "h2"), member(2, "h2")])
    assert [each.name for each in members] == ["h1/w1", "h2/w1", "w2"]


def test_sequential_jobs_get_disjoint_regions_and_end_by_themselves():
    wanted = spec("warmup: 5s\nduration: 20s\ntests: [{rw: read, bs: 1M, numjobs: 4}]")
    (work,) = work_for(next_step(wanted, [member()], {}), wanted, [member()])
    (job,) = work.assignment.jobs
    assert job.options["size"] == job.options["offset_increment"] == GIB // 4
    assert work.assignment.runtime_s == 60 + 5 + 20 + 10
