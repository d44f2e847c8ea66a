"""A sum of a host's samples keeps what the checks need of its seconds."""

from dataclasses import replace

from pydantic import TypeAdapter

from iofleet.analysis.host_counters import Stretch, stretch_of
from iofleet_agent.contract.back_ends import BackEndState
from iofleet_agent.contract.hosts import DriveFlow, DriveTick, HostSample


def second(n, *readings):
    drives = {"a": DriveFlow(1, 100 * n, 1, 7), "b": DriveFlow(1, n, 0, 0)}
    ticks = [DriveTick(n + 0.5, 101 * n, 0), DriveTick(n + 1, 0, 7)]
    return HostSample(1, n, n, n + 1, drives, ticks, {}, [], [], None, {}, list(readings))


def test_it_has_a_tick_for_each_second_however_often_it_is_summed():
    seconds = [second(n) for n in range(6)]
    whole = stretch_of(seconds)
    assert whole.ticks == [DriveTick(n + 1, 101 * n, 7) for n in range(6)]
    assert stretch_of([stretch_of(seconds[:3]), seconds[3], stretch_of(seconds[4:])]) == whole


def test_it_keeps_every_reading_since_a_gap_means_a_silent_back_end():
    readings = [BackEndState(n, figures={"read_iops": n}) for n in range(14)]
    readings[4:6] = [BackEndState(n, {"degraded": "3 objects"}) for n in (4, 5)]
    readings[10] = BackEndState(10, problem="no answer")
    seconds = [second(n, reading) for n, reading in enumerate(readings)]
    assert stretch_of(seconds).back_end == readings
    assert stretch_of([stretch_of(seconds[:8]), stretch_of(seconds[8:])]).back_end == readings


def test_one_that_was_stored_without_ticks_or_readings_counts_as_one_tick():
    adapter = TypeAdapter(Stretch)
    bare = replace(stretch_of([second(1), second(2)]), ticks=[])
    stored = adapter.validate_json(adapter.dump_json(bare, exclude={"back_end"}))
    ticks = stretch_of([stored, second(3)]).ticks
    assert ticks == [DriveTick(3, 303, 14), DriveTick(4, 303, 7)]
