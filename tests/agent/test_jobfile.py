import pytest
from hypothesis import given
from hypothesis import strategies as st

from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.messages import Job
from iofleet_agent.drivers import fill
from iofleet_agent.drivers.base import DriverError, JobStats, Totals
from iofleet_agent.drivers.jobfile import Span, fixed_block_sizes, load_job_file

MIB = 2**20


def sections(text):
    blocks = (block.splitlines() for block in text.split("\n\n"))
    return {name: dict(line.split("=", 1) for line in lines) for name, *lines in blocks}


def test_a_job_is_one_section_in_plain_numbers_with_size_for_each_target():
    job = Job(["/dev/a:0", "/dev/b"], {"rw": "RandRead", "bs": "4k", "size": MIB, "direct": True})
    assert sections(load_job_file([job], 70))["[job0]"] == {
        "filename": r"/dev/a\:0:/dev/b",
        "rw": "randread",
        "bs": "4096",
        "size": str(2 * MIB),
        "direct": "1",
        "time_based": "1",
        "runtime": "70",
    }


def test_the_furthest_byte_to_be_written_is_read_first():
    spread = {"rw": "write", "offset": 512, "size": 8192, "offset_increment": 8192, "numjobs": 3}
    jobs = [Job(["/a"], spread), Job(["/a"], {"rw": "write", "size": 4096})]
    found = sections(load_job_file(jobs, 1))
    assert list(found) == ["[global]", "[length0]", "[job0]", "[length1]", "[job1]"]
    assert found["[length0]"]["offset"] == str(512 + 3 * 8192 - 1)
    assert [found[f"[job{n}]"]["wait_for"] for n in (0, 1)] == ["length0", "length1"]


def test_only_a_lone_job_has_its_snapshots_moved_by_an_idle_one_that_begins_with_it():
    options = {"rw": "write", "size": 4096}
    found = sections(load_job_file([Job(["/a"], options)], 1))
    assert list(found) == ["[global]", "[length0]", "[phase]", "[job0]"]
    assert found["[phase]"]["wait_for"] == found["[job0]"]["wait_for"]
    assert (found["[phase]"]["rw"], found["[phase]"]["filename"]) == ("read", "/dev/zero")
    assert "[phase]" not in load_job_file([Job(["/a"], options | {"numjobs": 2})], 1)


@pytest.mark.parametrize("numjobs", [1, 200])
def test_a_load_has_the_null_engine_to_itself(numjobs):
    options = {"rw": "read", "size": 4096, "ioengine": "null", "iodepth": 4, "numjobs": numjobs}
    found = sections(load_job_file([Job(["/a"], options)], 1))
    assert len(found) == 3
    assert [name for name, own in found.items() if own.get("ioengine") == "null"] == ["[job0]"]


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"bs": 8192}, 16384),
        ({"bssplit": "8k/100"}, 16384),
        ({"bs": 8192, "blockalign": 512}, 8192),
        ({"bssplit": "4k/50:8k/50"}, 20480),
    ],
)
def test_the_size_leaves_no_block_hanging_over_the_end(options, size):
    job = Job(["/a"], {"rw": "write", "size": 20480, **options})
    assert sections(load_job_file([job], 1))["[job0]"]["size"] == str(size)


@pytest.mark.parametrize(
    "path", ["a", "-", "", "/a b", "/a\n", "/a\nunlink=1", "/a#b", "/a;b", "/$ncpus", "/a\\"]
)
def test_a_path_that_fio_would_misread_is_refused(path):
    with pytest.raises(InputError, match="can't be given to fio"):
        load_job_file([Job([path], {"rw": "read"})], 1)


@pytest.mark.parametrize(
    ("jobs", "complaint"),
    [
        ([], "no jobs"),
        ([Job([], {"rw": "read"})], "lacks rw or targets"),
        ([Job(["/a", "/b"], {"rw": "write", "size": 2048})], "too few for blocks of 4,096"),
        ([Job(["/a"], {})], "lacks rw or targets"),
        ([Job(["/a"], {"rw": "read", "exec_prerun": "true"})], '"exec_prerun" is not allowed'),
        ([Job(["/a"], {"rw": "read\nunlink=1"})], "is not allowed"),
        ([Job(["/a"], {"rw": "read", "numjobs": 2048})] * 3, "6,144 jobs"),
        ([Job(["/" + "a" * 99] * 50, {"rw": "read"})], "fewer targets"),
    ],
)
def test_a_load_that_fio_must_not_see_is_refused(jobs, complaint):
    with pytest.raises(InputError, match=complaint):
        load_job_file(jobs, 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([{"rw": "randrw"}], {"read": 4096, "write": 4096}),
        ([{"rw": "read", "bs": 512}, {"rw": "write", "bs": 8192}], {"read": 512, "write": 8192}),
        ([{"rw": "rw", "bs": 512}, {"rw": "write", "bs": 8192}], {"read": 512}),
        ([{"rw": "read", "bs": 512, "bssplit": "4k/50:8k/50"}], {}),
        ([{"rw": "trimwrite", "bs": ",512,8192"}], {"write": 512, "trim": 8192}),
    ],
)
def test_a_block_size_is_fixed_only_if_every_job_of_the_direction_has_it(options, expected):
    assert fixed_block_sizes([Job(["/a"], each) for each in options]) == expected


@given(st.integers(1, 2**44), st.sampled_from([512, 4096]))
def test_a_fill_covers_every_byte_once_in_whole_blocks(size, sector):
    position = 0
    for span in fill.plan([fill.Extent("/a", size, sector, True)]):
        assert span.offset == position
        assert span.length % span.block_bytes == 0
        assert not span.direct or span.block_bytes % sector == 0
        position += span.length
    assert position == size


def after_a_chunk(written):
    span = Span("/a", MIB, 4 * MIB, MIB, True)
    return fill.remaining([span], [JobStats("fill0", write=written)], "fio")


def test_a_fill_goes_on_where_its_last_chunk_ended():
    assert after_a_chunk(Totals(3, 3, 0, 3 * MIB)) == [Span("/a", 4 * MIB, MIB, MIB, True)]
    assert after_a_chunk(Totals(4, 4, 0, 4 * MIB)) == []


@pytest.mark.parametrize(
    "written",
    [Totals(), Totals(3, 4, 0, 3 * MIB), Totals(4, 4, 1, 4 * MIB), Totals(5, 5, 0, 5 * MIB)],
)
def test_counts_that_leave_room_for_a_gap_fail_the_fill(written):
    with pytest.raises(DriverError, match="/a"):
        after_a_chunk(written)
