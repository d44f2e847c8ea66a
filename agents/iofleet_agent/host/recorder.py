"""Records the host on threads of its own, so that no fault or delay here reaches a load."""

from __future__ import annotations

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from iofleet_agent.back_ends.kind import Discovery
from iofleet_agent.back_ends.table import BACK_ENDS
from iofleet_agent.back_ends.watcher import Watcher
from iofleet_agent.config import HostConfig
from iofleet_agent.contract.back_ends import BackEndFacts
from iofleet_agent.contract.hosts import HostSample, HostSnapshot
from iofleet_agent.contract.messages import WorkerFacts
from iofleet_agent.host.drive_facts import describe_drive
from iofleet_agent.host.drives import DriveChoice, choose_drives, choose_with_back_end, disk_of
from iofleet_agent.host.facts import describe_machine
from iofleet_agent.host.meter import HostMeter
from iofleet_agent.host.nics import choose_ports, describe_port
from iofleet_agent.host.smart import read_smart
from iofleet_agent.spool import Spool, SpoolError
from iofleet_agent.threads import join_all, spawn

ROOT = Path("/")
SAMPLE_S = 1.0
TICK_S = 0.1
# CPU time is counted in hundredths of a second. It also lets loads that end together share a cut.
SHORTEST_SAMPLE_S = 0.05
CUT_TIMEOUT_S = 1.0
SMART_TIMEOUT_S = 3.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecorderSettings:
    config: HostConfig
    spool: Spool
    workers: Callable[[], Sequence[WorkerFacts]]
    # While this is false the recording pauses. The next sample then spans the pause.
    wanted: Callable[[], bool]


class Recorder:
    """Its methods never raise."""

    def __init__(self, setting: RecorderSettings) -> None:
        self._setting = setting
        self._lock = threading.Lock()
        self._current: _Recording | None = None
        self._ending: list[_Recording] = []
        self._closed = False

    def follow(self, recording: int | None, now: Callable[[], float]) -> None:
        """Record under this id from now on, or not at all. A recording keeps its first clock."""
        with self._lock:
            if self._closed or recording == (self._current.id if self._current else None):
                return
            self._end_current(SMART_TIMEOUT_S)
            if recording is not None:
                try:
                    self._current = _Recording(recording, self._setting, now)
                except RuntimeError:
                    log.exception("recording %d can't begin", recording)

    def cut(self) -> None:
        """Wait, but not for long, until the spool has a sample that ends after this moment."""
        if current := self._current:
            current.cut()

    def close(self, timeout_s: float) -> None:
        with self._lock:
            self._closed = True
            self._end_current(timeout_s / 2)
        join_all([recording.thread for recording in self._ending], timeout_s)

    def _end_current(self, smart_timeout_s: float) -> None:
        self._ending = [each for each in self._ending if each.thread.is_alive()]
        if self._current is not None:
            self._current.end(smart_timeout_s)
            self._ending.append(self._current)
            self._current = None


class _Recording:
    def __init__(self, recording: int, setting: RecorderSettings, now: Callable[[], float]) -> None:
        self.id = recording
        self._setting = setting
        self._now = now
        # An Event asks for a cut, and is set once that is spooled. None asks for the end.
        self._requests: queue.SimpleQueue[threading.Event | None] = queue.SimpleQueue()
        self._smart_timeout_s = SMART_TIMEOUT_S
        self._sequence = 0
        self._describing: threading.Thread
        # Samples wait here for the snapshot "before".
        self._held: list[HostSample] = []
        self._complained = False
        self._watcher: Watcher | None = None
        self._processes = setting.config.processes
        self.thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self.thread.start()

    def cut(self) -> None:
        if self.thread.is_alive():
            if self._watcher:
                self._watcher.load_ended()
            done = threading.Event()
            self._requests.put(done)
            done.wait(CUT_TIMEOUT_S)

    def end(self, smart_timeout_s: float) -> None:
        self._smart_timeout_s = smart_timeout_s
        self._requests.put(None)
        if self._watcher:
            self._watcher.close()

    def _run(self) -> None:
        try:
            config = self._setting.config
            if config.back_end:
                back_end = BACK_ENDS[config.back_end.kind](config.back_end, ROOT, self._now)
                self._watcher = Watcher(back_end, self._setting.workers, self._setting.wanted)
                self._processes = config.processes or back_end.processes
            self._basis = self._read_basis()
            self._choice, self._back_end = self._choose()
            self._ports, self._ports_problem = choose_ports(ROOT, config.nics)
            meter = HostMeter(ROOT, self._choice.drives, self._ports, self._processes, self._now)
            try:
                self._describe_before(None)
                self._record(meter)
            finally:
                meter.close()
            self._snapshot("after", self._choice, self._back_end)
        except Exception:
            log.exception("recording %d broke; loads go on without it", self.id)
        finally:
            if self._watcher:
                self._watcher.close()

    def _record(self, meter: HostMeter) -> None:
        while True:
            left_s = meter.start_at + SAMPLE_S - self._now()
            last_tick = left_s < 1.5 * TICK_S
            wait_s = max(0, left_s) if last_tick else TICK_S
            wanted = self._setting.wanted()
            try:
                requests = [self._requests.get(timeout=wait_s if wanted else SAMPLE_S)]
            except queue.Empty:
                if wanted and last_tick:
                    self._cut(meter)
                elif wanted:
                    meter.tick()
                self._follow_targets(meter)
                continue
            time.sleep(max(0, meter.start_at + SHORTEST_SAMPLE_S - self._now()))
            while not self._requests.empty():
                requests.append(self._requests.get())
            self._cut(meter, urgent=True)
            for done in filter(None, requests):
                done.set()
            if None in requests:
                self._describing.join()
                return

    def _cut(self, meter: HostMeter, *, urgent: bool = False) -> None:
        sample = meter.cut(self.id, self._sequence)
        if states := self._watcher and self._watcher.take():
            sample = replace(sample, back_end=states)
            # A first reading lets the campaign begin, so the drives must be known by then.
            self._follow_targets(meter)
        self._held.append(sample)
        self._sequence += 1
        if urgent:
            self._describing.join(CUT_TIMEOUT_S / 4)
        elif self._describing.is_alive():
            return
        held, self._held = self._held, []
        for sample in held:
            try:
                self._setting.spool.add_sample(sample)
            except SpoolError as problem:
                if not self._complained:
                    log.error("the host's samples have a gap: %s", problem)
                self._complained = True

    def _follow_targets(self, meter: HostMeter) -> None:
        """A campaign inspects its workers once it has begun, and may find them on other drives."""
        basis = self._read_basis()
        if basis == self._basis:
            return
        self._basis = basis
        choice, back_end = self._choose()
        if (choice, back_end) != (self._choice, self._back_end):
            self._choice, self._back_end, meter.drives = choice, back_end, choice.drives
            self._describe_before(self._describing)

    def _read_basis(self) -> tuple[Sequence[WorkerFacts], Discovery | None]:
        return self._setting.workers(), self._watcher.found if self._watcher else None

    def _choose(self) -> tuple[DriveChoice, BackEndFacts | None]:
        (workers, found), listed = self._basis, self._setting.config.drives
        if found is None:
            return choose_drives(ROOT, listed, workers), None
        return choose_with_back_end(ROOT, listed, workers, found)

    def _describe_before(self, earlier: threading.Thread | None) -> None:
        choice, back_end = self._choice, self._back_end

        def describe() -> None:
            if earlier is not None:
                earlier.join()
            try:
                self._snapshot("before", choice, back_end)
            except Exception:
                log.exception("the host could not be described for recording %d", self.id)

        self._describing = spawn(describe)

    def _snapshot(
        self, moment: Literal["before", "after"], choice: DriveChoice, back_end: BackEndFacts | None
    ) -> None:
        disks = [disk_of(drive.folder).name for drive in choice.drives]
        logs = read_smart(ROOT, disks, self._smart_timeout_s)
        facts = replace(
            describe_machine(ROOT),
            drives=[
                describe_drive(ROOT, drive, logs.get(disk))
                for drive, disk in zip(choice.drives, disks)
            ],
            drives_problem=choice.problem,
            nics=[describe_port(port) for port in self._ports],
            nics_problem=self._ports_problem,
            processes=list(self._processes),
            back_end=back_end,
        )
        self._setting.spool.add(HostSnapshot(self.id, moment, facts))
