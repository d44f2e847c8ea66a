"""A step's evidence, with what several checks need from it worked out once."""

from __future__ import annotations

from functools import cached_property

from iofleet.checks.evidence import Evidence
from iofleet.checks.loads import WorkerLoad
from iofleet.checks.machines import Machine, MeasuredDrive, machines_of
from iofleet.checks.usage import Rates, total
from iofleet.model.spec import plain
from iofleet.model.step import Window

# A drive with less than this share of the busiest one's bytes took no part in the step.
_IDLE = 0.02
# Storage nodes that move this share of what the guests' disks do are taken to lie behind them.
_BEHIND = 0.5


def _moved(drives: list[MeasuredDrive]) -> float:
    return sum(drive.rates.bytes for drive in drives if drive.rates)


class MeasuredStep:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.system = evidence.system
        self.distributed = (self.system.replicas, self.system.erasure_coding) != (None, None)
        self.sweeps_cores = any(plain(name) == "cores" for name in evidence.plan.params)
        self.loads = [WorkerLoad(worker) for worker in evidence.workers]
        # All of a campaign's workers have the same.
        self.driver = self.loads[0].facts.driver
        self.polls = any(load.polls for load in self.loads)
        self.rates = total(load.rates for load in self.loads)
        # The workers that touch storage, and their load.
        self.stored = [load for load in self.loads if not load.null]
        self.stored_rates = total(load.rates for load in self.stored)

    @cached_property
    def outer(self) -> Window:
        """From the start of the first counted interval to the end of the last."""
        counted = [worker.counted for worker in self.evidence.workers]
        return Window(min(c.span.start_at for c in counted), max(c.span.end_at for c in counted))

    @cached_property
    def span(self) -> Window:
        """The part of `outer` in which every worker was measured."""
        measured = [worker.intervals for worker in self.evidence.workers]
        start_at = max(self.outer.start_at, *(each.span.start_at for each in measured))
        end_at = min(self.outer.end_at, *(each.span.end_at for each in measured))
        return Window(start_at, end_at) if end_at > start_at else self.outer

    @property
    def copies(self) -> float:
        """Bytes stored for each byte written."""
        if self.system.erasure_coding:
            data, parity = self.system.erasure_coding
            return (data + parity) / data
        return self.system.replicas or 1

    @cached_property
    def machines(self) -> list[Machine]:
        """Those that can have had a part in the step."""
        machines = machines_of(self.evidence.hosts, self.loads, self.span, self.outer)
        loaded = [machine for machine in machines if machine.loads]
        listed = any(drive.facts.listed for machine in machines for drive in machine.drives)
        own_drives = all(machine.drives and not machine.problem for machine in loaded)
        return loaded if own_drives and not listed and not self.distributed else machines

    @cached_property
    def drives(self) -> list[MeasuredDrive]:
        """A guest's disk in front of the storage's drives would count each I/O twice."""
        drives = [drive for machine in self.machines for drive in machine.drives]
        fronts = [drive for drive in drives if drive.facts.virtual and not drive.facts.listed]
        declared = self.distributed and any(drive.facts.listed for drive in drives)
        nodes = [d for m in self.machines if not m.loads for d in m.drives if d.facts.listed]
        if declared or _moved(nodes) > _BEHIND * _moved(fronts):
            return [drive for drive in drives if drive.facts.listed or not drive.facts.virtual]
        return drives

    @property
    def drive_copies(self) -> float:
        """Copies may be made beyond a device that merely lies behind a target."""
        return self.copies if self.drives and all(d.facts.listed for d in self.drives) else 1

    @property
    def drives_problem(self) -> str | None:
        """Why `drives` may not be all of them."""
        if not self.driver.kernel_counters:
            return "the load goes round the kernel, which keeps them"
        problem = next((machine.problem for machine in self.machines if machine.problem), None)
        if problem or self.drives:
            return problem
        return "no host has any; name the storage's drives under `drives` in the workers file"

    @cached_property
    def drive_rates(self) -> Rates | None:
        """None unless every drive was counted throughout."""
        rates = [drive.rates for drive in self.drives if drive.rates]
        return None if self.drives_problem or len(rates) < len(self.drives) else total(rates)

    @cached_property
    def working_drives(self) -> list[MeasuredDrive]:
        """Empty if they aren't known. A step may use only some of the targets."""
        if self.drives_problem:
            return []
        moved = [drive.rates.bytes for drive in self.drives if drive.rates]
        if self.drive_rates is None:
            return self.drives if self.distributed else []
        least = _IDLE * max(moved)
        return [drive for drive, own in zip(self.drives, moved, strict=True) if own > least]

    def behind(self, copies: float) -> Rates:
        """The load with each write multiplied."""
        load = self.stored_rates
        return Rates(
            load.read_ios, load.read_bytes, load.write_ios * copies, load.write_bytes * copies
        )

    @property
    def backend_iops(self) -> float | None:
        """How many operations an erasure code makes of a write depends on its stripes."""
        coded = self.system.erasure_coding and self.stored_rates.write_ios
        return None if coded or not self.stored else self.behind(self.copies).ios
