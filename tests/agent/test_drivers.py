"""Both drivers against real fio."""

import base64
import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness.product import free_port
from iofleet_agent.config import Address, Worker
from iofleet_agent.contract.histogram import unpack
from iofleet_agent.contract.messages import Assignment, Job
from iofleet_agent.drivers import jobfile, run, supervisor
from iofleet_agent.drivers.base import DriverError, Extent, Hooks
from iofleet_agent.drivers.run import run_fill, run_load
from iofleet_agent.drivers.wire.client import exchange, probe
from tests.support.fio import fio_server, new_fio, require

MIB = 2**20
GENTLE = {"rw": "randread", "size": MIB, "rate_iops": 200}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def using(path, processes):
    """Those of the processes that have the file open."""
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            found += [process for file in process.open_files() if file.path == str(path)][:1]
    return found


class Bench:
    """A worker, and what its last assignment emitted."""

    def __init__(self, directory, server):
        self.directory = directory
        self.server = server
        self.worker = Worker("w", (), server and server.address)
        self.stop = threading.Event()
        self.samples = []

    def target(self, name="target", size=MIB):
        path = self.directory / name
        with path.open("wb") as file:
            file.truncate(size)
        return path

    def load(self, *jobs, runtime_s=120, start_in_s=120):
        jobs = [Job([str(path) for path in paths], options) for *paths, options in jobs]
        start_by_at = time.monotonic() + start_in_s
        work = Assignment(1, "w", "load", jobs=jobs, runtime_s=runtime_s, start_by_at=start_by_at)
        return run_load(self.worker, work, Hooks(**self._hooks()))

    def fill(self, *extents, in_touch=lambda: True):
        work = Assignment(1, "w", "fill", start_by_at=time.monotonic() + 120)
        return run_fill(self.worker, work, extents, Hooks(in_touch=in_touch, **self._hooks()))[0]

    @contextlib.contextmanager
    def loaded(self):
        """Yields the future outcome of a long load, and the process that does its I/O."""
        target = self.target()
        with ThreadPoolExecutor() as pool:
            outcome = pool.submit(self.load, (target, GENTLE))
            try:
                wait_for(lambda: self.samples or outcome.done())
                wait_for(lambda: using(target, self.processes()) or outcome.done())
                yield outcome, using(target, self.processes())[0]
            finally:
                self.stop.set()

    def processes(self):
        return self.server.processes() if self.server else psutil.Process().children()

    def _hooks(self):
        self.samples.clear()
        return {"now": time.monotonic, "emit": self.samples.append, "stop": self.stop}


@pytest.fixture
def bench(request, tmp_path, monkeypatch):
    # A busy machine must not pass for a frozen one.
    for limit in ("ANSWER_S", "WIND_DOWN_S", "START_UP_S", "OVERRUN_S"):
        monkeypatch.setattr(supervisor, limit, 60)
    require("fio")
    if request.param == "local":
        yield Bench(tmp_path, None)
    else:
        fio = new_fio() if request.param == "new wire" else "fio"
        sock = tmp_path / "s" if request.param == "socket" else None
        with fio_server(tmp_path, fio=fio, sock=sock) as server:
            yield Bench(tmp_path, server)


def on(*drivers):
    return pytest.mark.parametrize("bench", drivers, indirect=True)


everywhere = on("local", "wire", "new wire")
both_drivers = on("local", "wire")


@on("wire", "new wire", "socket")
def test_a_server_answers_questions(bench):
    address = bench.server.address
    server = probe(address, 60)
    assert (server.os, server.fio_version[:2]) == ("Linux", "3.")
    assert "\tpsync" in exchange(address, None, ["--enghelp"], 60).messages
    told = exchange(address, "[a]\nioengine=null\nsize=8k\ndescription=$pagesize\n", [], 60)
    page = str(os.sysconf("SC_PAGESIZE"))
    assert [(job.name, job.description, job.ios) for job in told.jobs] == [("a", page, 2)]
    with pytest.raises(DriverError, match=r"rejected the job.*nosuch"):
        exchange(address, "[a]\nioengine=nosuch\nsize=8k\n", [], 60)


@everywhere
def test_a_load_gives_contiguous_samples_and_writes_only_its_own_ranges(bench):
    first, second, read = bench.target("a:1"), bench.target("b"), bench.target("c")
    writing = {"rw": "write", "bs": 8192, "offset": 4096, "size": 20480, "rate_iops": 200}
    writing |= {"numjobs": 2, "offset_increment": 32768, "ioengine": "libaio", "iodepth": 4}
    outcome = bench.load((first, second, writing), (read, GENTLE), runtime_s=2)

    samples = bench.samples
    assert (outcome.status, outcome.error, outcome.may_still_run) == ("finished", None, False)
    assert [sample.sequence for sample in samples] == list(range(outcome.samples))
    assert all(one.end_at == two.start_at for one, two in itertools.pairwise(samples))
    assert sum(sample.own_s for sample in samples) >= 1.9
    for direction, block_bytes in (("read", 4096), ("write", 8192)):
        flows = [flow for sample in samples if (flow := getattr(sample, direction))]
        binned = sum(sum(unpack(base64.b64decode(flow.histogram))) for flow in flows)
        assert binned == sum(flow.ios for flow in flows) > 0
        assert all(flow.bytes == flow.ios * block_bytes for flow in flows)
    for target in (first, second):
        data = target.read_bytes()
        written = [page for page in range(256) if any(data[page * 4096 : (page + 1) * 4096])]
        assert (len(data), written) == (MIB, [1, 2, 3, 4, 9, 10, 11, 12])
    assert read.read_bytes() == bytes(MIB)


@pytest.mark.parametrize(
    ("bench", "rw"),
    [("local", "read"), ("wire", "write"), ("new wire", "read")],
    indirect=["bench"],
)
def test_the_first_snapshot_comes_just_after_a_second_and_holds_only_the_load(bench, rw):
    options = {"rw": rw, "size": MIB, "rate_iops": 20}

    def first_sample_s():
        assert bench.load((bench.target(), options), runtime_s=2).status == "finished"
        flows = [flow for each in bench.samples for flow in (each.read, each.write) if flow]
        assert sum(flow.ios for flow in flows) <= 20 * sum(s.own_s for s in bench.samples) + 2
        return bench.samples[0].own_s

    # A busy machine may move it.
    assert any(1.1 < first_sample_s() < 1.5 for _ in range(10))


@on("local", "new wire")
def test_data_and_offsets_differ_between_jobs_and_between_runs(bench):
    options = {"rw": "randwrite", "size": 16 * MIB, "rate_iops": 50}
    blocks, patterns = [], set()
    for _ in range(2):
        targets = [bench.target(name, 16 * MIB) for name in "ab"]
        assert bench.load(*((path, options) for path in targets), runtime_s=1).status == "finished"
        for data in (path.read_bytes() for path in targets):
            offsets = [at for at in range(0, len(data), 4096) if any(data[at : at + 16])]
            blocks += [data[at : at + 4096] for at in offsets]
            patterns.add(tuple(offsets))
    assert len(patterns) == 4
    assert len({block[2000:2016] for block in blocks}) == len(blocks)
    assert len(zlib.compress(b"".join(blocks))) > 0.9 * 4096 * len(blocks)


@everywhere
def test_a_stop_ends_the_io_and_keeps_the_last_snapshot(bench):
    with bench.loaded() as (future, fio):
        before = len(bench.samples)
    outcome = future.result()
    assert (outcome.status, outcome.error, outcome.may_still_run) == ("stopped", None, False)
    assert outcome.samples == len(bench.samples) >= before
    assert not is_alive(fio)


@both_drivers
@pytest.mark.parametrize("delay_s", [0, 0.02, 0.2])
def test_a_stop_works_while_fio_is_starting(bench, delay_s):
    threading.Timer(delay_s, bench.stop.set).start()
    outcome = bench.load((bench.target(), {**GENTLE, "rw": "randwrite"}))
    assert (outcome.status, outcome.may_still_run) == ("stopped", False)


@both_drivers
def test_a_late_load_is_refused(bench):
    target = bench.target()
    outcome = bench.load((target, {"rw": "write", "size": MIB}), start_in_s=-1)
    assert (outcome.status, outcome.samples) == ("refused", 0)
    assert target.read_bytes() == bytes(MIB)


@both_drivers
def test_a_load_without_a_writing_job_runs_fio_read_only(bench, monkeypatch):
    target = bench.target()
    monkeypatch.setattr(
        jobfile, "load_job_file", lambda *_, **__: f"[a]\nrw=write\nfilename={target}\n"
    )
    assert bench.load((target, GENTLE)).status == "failed"
    assert target.read_bytes() == bytes(MIB)


@everywhere
@pytest.mark.parametrize("rw", ["write", "read", "rw"])
def test_a_file_that_shrank_is_left_as_it_is_and_ends_the_whole_load(bench, rw):
    sound, shrunk = bench.target("sound"), bench.directory / "shrunk"
    shrunk.write_bytes(b"precious" * 512)
    outcome = bench.load((bench.target(), GENTLE), (sound, shrunk, {"rw": rw, "size": MIB}))
    assert (outcome.status, outcome.may_still_run) == ("failed", False)
    assert "shorter than it was" in outcome.error
    assert shrunk.read_bytes() == b"precious" * 512


@both_drivers
@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("missing", {"rw": "write"}, "the target is gone"),
        ("target", {"rw": "read", "direct": True, "bs": 1000}, "multiples of the target's sector"),
    ],
)
def test_a_failing_job_is_explained(bench, name, options, complaint):
    target = bench.target()
    # Direct reads of a hole are never checked for alignment.
    target.write_bytes(os.urandom(MIB))
    outcome = bench.load((bench.directory / name, {"size": MIB, **options}))
    assert (outcome.status, outcome.may_still_run) == ("failed", False)
    assert complaint in outcome.error
    assert outcome.messages
    assert not (bench.directory / "missing").exists()


@both_drivers
@pytest.mark.parametrize(
    ("job_file", "complaint"),
    [
        ("[a]\nioengine=nosuch\nsize=4k\n", "not loadable"),
        ("[a]\nioengine=null\nsize=4k\nexec_prerun=exit 1 && :\n", "without any I/O"),
        ("[a]\nrw=write\nfilename=/dev/full\nsize=4k\n", "free some space"),
    ],
)
def test_faults_that_fio_plays_down_are_failures(bench, monkeypatch, job_file, complaint):
    monkeypatch.setattr(jobfile, "load_job_file", lambda *_, **__: job_file)
    outcome = bench.load((bench.target(), {"rw": "write"}))
    assert (outcome.status, outcome.may_still_run) == ("failed", False)
    assert complaint in outcome.error


@on("local", "new wire")
def test_a_job_that_quietly_ends_early_fails_the_load(bench, monkeypatch):
    whole = jobfile.load_job_file
    monkeypatch.setattr(
        jobfile, "load_job_file", lambda *given, **_: whole(*given) + "runtime=10ms\n"
    )
    target = bench.target()
    outcome = bench.load((target, {**GENTLE, "numjobs": 3}), (target, GENTLE))
    assert (outcome.status, outcome.may_still_run) == ("failed", False)
    assert "1 of its 4 jobs ended early" in outcome.error


@pytest.mark.parametrize(
    ("bench", "number", "complaint"),
    [
        ("local", signal.SIGKILL, "killed by signal 9"),
        ("local", signal.SIGTERM, "something else on its machine ended it"),
        ("wire", signal.SIGKILL, "killed by signal 9"),
        ("wire", signal.SIGTERM, "ended from outside"),
        ("wire", signal.SIGSEGV, "restart `fio --server`"),
    ],
    indirect=["bench"],
)
def test_a_job_that_someone_else_ends_has_failed(bench, number, complaint):
    with bench.loaded() as (future, fio):
        fio.send_signal(number)
        outcome = future.result()
    assert (outcome.status, outcome.may_still_run) == ("failed", False)
    assert complaint in outcome.error


@on("wire")
def test_a_killed_server_is_lost(bench):
    with bench.loaded() as (future, _):
        bench.server.kill()
        outcome = future.result()
    assert (outcome.status, outcome.may_still_run) == ("lost", True)
    assert f"fio at {bench.server.address} hung up" in outcome.error


@on("wire")
def test_a_pause_before_the_stop_is_one_long_interval(bench, monkeypatch):
    with bench.loaded() as (future, _):
        monkeypatch.setattr(supervisor, "ANSWER_S", 0.1)
        bench.server.freeze()
        time.sleep(2)
        bench.server.thaw()
        wait_for(lambda: any(each.end_at - each.start_at > 1.5 for each in bench.samples))
        monkeypatch.setattr(supervisor, "ANSWER_S", 60)
    assert future.result().status == "stopped"


@on("wire", "new wire", "socket")
def test_a_frozen_server_is_lost_and_stops_once_thawed(bench, monkeypatch):
    with bench.loaded() as (future, fio):
        monkeypatch.setattr(supervisor, "ANSWER_S", 0.3)
        bench.server.freeze()
    outcome = future.result()
    assert (outcome.status, outcome.may_still_run) == ("lost", True)
    assert "stopped answering" in outcome.error
    bench.server.thaw()
    wait_for(lambda: not is_alive(fio))


@on("local")
def test_a_frozen_local_fio_is_killed(bench, monkeypatch):
    with bench.loaded() as (future, fio):
        monkeypatch.setattr(supervisor, "ANSWER_S", 0.3)
        fio.suspend()
    assert future.result().status == "lost"
    wait_for(lambda: not is_alive(fio))


@on("wire")
def test_a_server_that_is_frozen_from_the_start_never_gets_the_job(bench):
    bench.server.freeze()
    threading.Timer(0.3, bench.stop.set).start()
    outcome = bench.load((bench.target(), GENTLE))
    assert (outcome.status, outcome.may_still_run) == ("stopped", False)


@on("socket")
def test_a_full_backlog_is_waited_for(bench):
    bench.server.freeze()
    for _ in range(8):
        with pytest.raises(DriverError, match=r"did not answer.*has the socket"):
            probe(bench.server.address, 0.02)
    threading.Timer(0.2, bench.server.thaw).start()
    assert probe(bench.server.address, 60).os == "Linux"


def test_an_absent_fio_is_named(tmp_path, monkeypatch):
    bench = Bench(tmp_path, None)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install fio" in bench.load((bench.target(), GENTLE)).error
    bench.worker = Worker("w", (), Address("127.0.0.1", free_port()))
    outcome = bench.load((bench.target(), GENTLE))
    assert (outcome.status, outcome.may_still_run) == ("lost", False)
    assert "can't connect" in outcome.error


def test_local_fio_dies_with_the_agent(tmp_path):
    require("fio")
    target = Bench(tmp_path, None).target()
    # Without snapshots, fio has no broken pipe to die of.
    script = f"""
from iofleet_agent.drivers.base import Launch
from iofleet_agent.drivers.local import LocalSession
job = "[a]\\nthread\\nfilename={target}\\nrate_iops=10\\ntime_based\\nruntime=120\\n"
session = LocalSession()
session.start(Launch(job, read_only=True, live=False), lambda: True)
while True:
    session.read(1)
"""
    with subprocess.Popen([sys.executable, "-c", script]) as agent:
        try:
            wait_for(lambda: using(target, psutil.Process(agent.pid).children()))
            children = psutil.Process(agent.pid).children()
        finally:
            agent.kill()
    wait_for(lambda: not any(map(is_alive, children)))


@everywhere
def test_a_fill_writes_every_byte_with_data_that_never_repeats(bench):
    shapes = [(2 * MIB + 12345, True), (MIB + 8192, True), (MIB + 512, False), (100, True)]
    paths = [bench.target(f"f{size}", size + 4096) for size, _ in shapes]
    extents = [Extent(str(p), size, 512, d) for p, (size, d) in zip(paths, shapes, strict=True)]
    outcome = bench.fill(*extents)
    assert (outcome.status, outcome.error) == ("finished", None)
    written = sum(sample.write.bytes for sample in bench.samples if sample.write)
    assert written == sum(size for size, _ in shapes)
    contents = [path.read_bytes() for path in paths]
    assert all(data.endswith(bytes(4096)) and bytes(24) not in data[:-4096] for data in contents)
    pieces = [data[at : at + 32] for data in contents for at in range(0, len(data) - 4096, 4096)]
    assert len(set(pieces)) == len(pieces)


@both_drivers
def test_a_fill_does_not_lengthen_a_file(bench):
    target = bench.target()
    outcome = bench.fill(Extent(str(target), 2 * MIB, 512, True))
    assert (outcome.status, target.read_bytes()) == ("failed", bytes(MIB))


@pytest.fixture
def slow_fill(monkeypatch):
    """Chunks of at most a few blocks."""
    whole = jobfile.fill_job_file
    monkeypatch.setattr(run, "FILL_RUNTIME_S", 1)
    monkeypatch.setattr(
        jobfile, "fill_job_file", lambda *given, **more: whole(*given, **more) + "rate_iops=4\n"
    )


@both_drivers
@pytest.mark.usefixtures("slow_fill")
def test_a_long_fill_goes_in_chunks(bench):
    target = bench.target(size=7 * MIB)
    outcome = bench.fill(Extent(str(target), 7 * MIB, 512, True))
    assert (outcome.status, outcome.error) == ("finished", None)
    assert "offset=0\n" not in outcome.job_file
    assert [sample.sequence for sample in bench.samples] == list(range(outcome.samples))
    assert sum(sample.write.bytes for sample in bench.samples if sample.write) == 7 * MIB
    data = target.read_bytes()
    assert bytes(24) not in data
    assert len({data[at : at + 32] for at in range(0, len(data), MIB)}) == 7


@on("local")
@pytest.mark.usefixtures("slow_fill")
def test_no_chunk_begins_while_out_of_touch(bench, monkeypatch):
    monkeypatch.setattr(run, "FILL_CHUNK_S", 0.3)
    monkeypatch.setattr(run, "FILL_OVERRUN_S", 60)
    target = bench.target(size=16 * MIB)
    outcome = bench.fill(
        Extent(str(target), 16 * MIB, 512, True), in_touch=lambda: not bench.samples
    )
    assert outcome.status == "failed"
    assert "lost touch" in outcome.error
    assert target.read_bytes().endswith(bytes(8 * MIB))
