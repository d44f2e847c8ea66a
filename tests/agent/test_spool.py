import contextlib
import dataclasses
import io
import json
import threading
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from iofleet_agent import spool as spool_module
from iofleet_agent.contract.counters import pack_json
from iofleet_agent.contract.hosts import HostSample
from iofleet_agent.contract.messages import Flow, Outcome, Report, Sample
from iofleet_agent.spool import Spool, SpoolError
from tests.support import blocks
from tests.support.counters import unpacked

# One record of each kind, as the released agent wrote them. Every later release must read it.
RELEASED = Path(__file__).parents[1] / "data/spool-format-2.jsonl"
STORED = (
    '{"iofleet_spool":2}\n'
    '["samples",{"assignment":7,"sequence":0,"start_at":1.5,"end_at":2.5,"own_s":1.0,"cpu_ms":3,'
    '"read":{"ios":1,"bytes":4096,"latency_sum_ns":100,"histogram":"ZAABAQ=="},"write":null}]\n'
    '["outcomes",{"assignment":7,"status":"stopped","error":null,"samples":1,'
    '"may_still_run":false,"job_file":"","messages":[],"facts":null}]\n'
)


def sample(sequence, histogram=""):
    return Sample(1, sequence, 0.0, 1.0, 1.0, 0, Flow(1, 4096, 100, histogram), None)


def drain(spool):
    batches = []
    while batch := spool.oldest():
        batches.append(batch.records)
        spool.remove(batch)
    return batches


def contents(spool):
    return [message.get("sequence", kind) for batch in drain(spool) for kind, message in batch]


@pytest.fixture
def spool(tmp_path):
    with contextlib.closing(Spool(tmp_path)) as spool:
        yield spool


def test_a_batch_stays_until_it_is_removed(spool, tmp_path):
    spool.add_sample(sample(0))
    first = spool.oldest()
    spool.add_sample(sample(1))
    spool.add(Outcome(1, "stopped"))
    assert spool.oldest() == first
    assert contents(spool) == [0, 1, "outcomes"]
    assert list(tmp_path.iterdir()) == []


def test_a_new_instance_goes_on_after_what_the_last_one_left(spool, tmp_path):
    spool.add_sample(sample(0))
    spool.oldest()
    spool.add_sample(sample(1))
    successor = Spool(tmp_path)
    successor.add_sample(sample(2))
    assert contents(successor) == [0, 1, 2]


def test_batches_are_bounded_in_number_and_bytes(spool):
    for sequence in range(4500):
        spool.add_sample(sample(sequence))
    assert [len(batch) for batch in drain(spool)] == [2000, 2000, 500]
    for sequence in range(9):
        spool.add_sample(sample(sequence, "A" * 900_000))
    assert [len(batch) for batch in drain(spool)] == [4, 4, 1]


def test_the_released_spool_is_read_whole_and_makes_a_report(tmp_path):
    (tmp_path / "000000000001.jsonl").write_bytes(RELEASED.read_bytes())
    (records,) = drain(Spool(tmp_path))
    fields = {kind: [message] for kind, message in records}
    block = blocks.text(fields.pop("samples"))
    report = TypeAdapter(Report).validate_python({"host": "h", **fields})
    assert block == blocks.text(
        [Sample(7, 0, 1.5, 2.5, 1, 3, Flow(1, 4096, 100, "ZAABAQ=="), None)]
    )
    assert report.outcomes == [Outcome(7, "stopped", samples=1)]
    assert report.facts[0].targets[0].size_bytes == 2**30
    assert unpacked(pack_json(*fields["host_samples"]))[0].drives["nvme0n1"].read_bytes == 4096
    assert report.snapshots[0].facts.drives[0].name == "nvme0n1"


def test_a_stored_spool_opens_wherever_it_was_cut(tmp_path):
    records = [tuple(json.loads(line)) for line in STORED.splitlines()[1:]]
    for length in range(len(STORED) + 1):
        (tmp_path / "000000000001.jsonl").write_text(STORED[:length])
        assert drain(Spool(tmp_path)) == [records[: max(0, STORED[:length].count("\n") - 1)]]


@pytest.mark.parametrize("damage", ["\0\0\0", "5", '["samples",5]', '["other",{}]', "[[],{}]"])
def test_a_damaged_line_costs_only_itself(tmp_path, caplog, damage):
    (tmp_path / "000000000001.jsonl").write_text(STORED.replace("\n", f"\n{damage}\n", 1))
    assert contents(Spool(tmp_path)) == [0, "outcomes"]
    assert "skipped 1 torn or damaged lines" in caplog.text


def test_a_later_format_is_left_alone_and_blocks_nothing(tmp_path, caplog):
    later = tmp_path / "000000000001.jsonl"
    later.write_text(STORED.replace('spool":2', 'spool":3'))
    spool = Spool(tmp_path)
    spool.add_sample(sample(5))
    assert contents(spool) == [5]
    assert later.exists()
    assert "a newer agent may read it" in caplog.text


def test_a_disk_that_fills_in_mid_line_is_an_error_and_the_outcome_survives(spool, monkeypatch):
    class Filling(io.FileIO):
        room = 500

        def write(self, data):
            if not Filling.room:
                raise OSError(28, "No space left on device")
            written = super().write(data[: Filling.room])
            Filling.room -= written
            return written

    monkeypatch.setattr(spool_module.io, "FileIO", Filling)
    spool.add_sample(sample(0))
    spool.add_sample(sample(1))
    with pytest.raises(SpoolError, match="No space left on device; make room"):
        spool.add_sample(sample(2))
    spool.add(Outcome(1, "failed"))
    Filling.room = 500
    spool.add_sample(sample(9))
    assert contents(spool) == [0, 1, "outcomes", 9]


def test_a_hosts_sample_waits_for_a_workers_only_while_those_keep_coming(tmp_path, monkeypatch):
    monkeypatch.setattr(spool_module, "_RIDES_WITHIN_S", 600)
    host = HostSample(1, 0, 0.0, 1.0, {}, [], {}, [], [], None, {})
    with contextlib.closing(Spool(tmp_path)) as spool:
        spool.add_sample(sample(0))
        drain(spool)
        spool.add_sample(host)
        uploader = threading.Thread(target=spool.wait, args=(0,), daemon=True)
        uploader.start()
        uploader.join(0.2)
        assert uploader.is_alive()
        spool.add(Outcome(1, "stopped"))
        uploader.join()
        drain(spool)
        spool.add_sample(host)
        spool.wait(0)
        assert [kind for kind, _ in spool.oldest().records] == ["host_samples"]


def test_the_wait_for_more_samples_ends_once_each_load_has_one(spool):
    for assignment in (1, 2):
        spool.add_sample(dataclasses.replace(sample(0), assignment=assignment))
    drain(spool)
    spool.add_sample(sample(1))
    uploader = threading.Thread(target=lambda: spool.wait(600, for_one_each=True), daemon=True)
    uploader.start()
    uploader.join(0.1)
    assert uploader.is_alive()
    spool.add_sample(dataclasses.replace(sample(1), assignment=2))
    uploader.join(30)
    assert not uploader.is_alive()


@pytest.mark.parametrize("ramping", [0, 2])
def test_a_long_pace_does_not_hold_back_the_start_of_a_load(spool, ramping):
    spool.add_sample(sample(0))
    drain(spool)
    spool.add_sample(sample(1))
    for number in range(ramping):
        spool.add_sample(dataclasses.replace(sample(number), assignment=2, ramping=True))
    uploader = threading.Thread(target=spool.wait, args=(600,), daemon=True)
    uploader.start()
    uploader.join(0.1)
    assert uploader.is_alive()
    spool.add_sample(dataclasses.replace(sample(ramping), assignment=2))
    uploader.join(30)
    assert not uploader.is_alive()


def test_settled_loads_are_reported_together_as_they_complete_a_second(tmp_path, monkeypatch):
    monkeypatch.setattr(spool_module, "_ROUND_S", 600)

    def add(assignment, end_at):
        spool.add_sample(Sample(assignment, int(end_at), end_at - 1, end_at, 1, 0, None, None))

    with contextlib.closing(Spool(tmp_path)) as spool:
        for assignment, end_at in ((3, 20.8), (1, 21.2), (2, 20.5)):
            add(assignment, end_at)
        drain(spool)
        add(2, 21.5)
        options = {"args": (0,), "kwargs": {"for_one_each": True}, "daemon": True}
        uploader = threading.Thread(target=spool.wait, **options)
        uploader.start()
        uploader.join(0.2)
        assert uploader.is_alive()
        add(3, 21.8)
        uploader.join(30)
        assert not uploader.is_alive()
