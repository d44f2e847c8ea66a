"""A step's evidence, with what several checks need from it worked out once."""

from __future__ import annotations

from functools import cached_property

from iofleet.checks import back_end
from iofleet.checks.arrival import SURPLUS, Arrival, arrival_of
from iofleet.checks.evidence import Evidence
from iofleet.checks.loads import WorkerLoad, workers_of
from iofleet.checks.machines import Machine, MeasuredDrive, machines_of
from iofleet.checks.usage import Rates, total
from iofleet.model.spec import plain
from iofleet.model.step import Window
from iofleet.model.summary import Scope
from iofleet_agent.contract.messages import TargetFacts

# A drive with less than this share of the busiest one's bytes took no part in the step.
_IDLE = 0.02
# Storage nodes that move this share of what the guests' disks do are taken to lie behind them.
_BEHIND = 0.5


def _moved(drives: list[MeasuredDrive]) -> float:
    return sum(drive.rates.bytes for drive in drives if drive.rates)


class MeasuredStep:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.system = back_end.system_of(evidence)
        self.back_ends = back_end.kinds(evidence)
        # Its copies lie on several hosts.
        self.distributed = self.back_ends != {"md"} and bool(
            self.back_ends or self.system.replicas or self.system.erasure_coding
        )
        self.sweeps_cores = any(plain(name) == "cores" for name in evidence.plan.params)
        self.loads = [WorkerLoad(worker) for worker in evidence.workers]
        # All of a campaign's workers have the same.
        self.driver = self.loads[0].facts.driver
        self.polls = any(load.polls for load in self.loads)
        self.rates = total(load.rates for load in self.loads)
        # Trims count only where there is nothing else.
        self.iops = self.rates.ios or sum(load.total.iops for load in self.loads)
        # The workers that touch storage, and their load.
        self.stored = [load for load in self.loads if not load.null]
        self.stored_rates = total(load.rates for load in self.stored)

    @cached_property
    def targets(self) -> list[TargetFacts]:
        """Those that the load went to, once for each worker."""
        named = {(e.name, own.target.path): own.target for e in self.stored for own in e.extents()}
        return list(named.values())

    @property
    def load_noun(self) -> str:
        """What a count of `loads` is a count of."""
        return "worker" if len(workers_of(self.loads)) == len(self.loads) else "load"

    @property
    def queued(self) -> bool:
        """Whether a target had more than one I/O in flight."""
        targets = {
            (e.name, path) for e in self.loads for job in e.worker.jobs for path in job.targets
        }
        return sum(load.depth for load in self.loads) > len(targets)

    @cached_property
    def outer(self) -> Window:
        """From the start of the first counted interval to the end of the last."""
        counted = [worker.counted for worker in self.evidence.workers]
        return Window(min(c.start_at for c in counted), max(c.end_at for c in counted))

    @cached_property
    def span(self) -> Window:
        """The part of `outer` in which every worker was measured."""
        measured = [worker.throughput.span for worker in self.evidence.workers]
        start_at = max(self.outer.start_at, *(each.start_at for each in measured))
        end_at = min(self.outer.end_at, *(each.end_at for each in measured))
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
    def listed(self) -> bool:
        """Whether the owner, or the back end, has said which drives serve the load."""
        return any(drive.facts.listed for drive in self.drives)

    @cached_property
    def plain(self) -> bool:
        """Whether the targets are the drives themselves, or files right on them."""
        drives = {(drive.machine, drive.facts.device) for drive in self.drives}
        return not self.distributed and all(
            machine.runs(load) and own.target.device and (machine.name, own.target.device) in drives
            for machine in self.machines
            for load in machine.loads
            for own in load.extents()
        )

    @property
    def reads_as_asked(self) -> bool:
        """Whether a read is known to become the same bytes on the drives, and no more."""
        if not all(load.direct for load in self.stored):
            return False
        whole_copies = bool(self.back_ends and self.system.replicas)
        return self.plain or self._on_local_volumes or (whole_copies and self.raw)

    @property
    def writes_as_asked(self) -> bool:
        """The same for each copy of a write. Journals, parity and unknown copies add to it."""
        if any(load.writes_part_pages for load in self.stored):
            return False
        if self.back_ends == {"md"}:
            return self.raw and bool(self.system.replicas)
        one_each = len(self.working_drives) == len({drive.machine for drive in self.working_drives})
        return (self.plain and self.raw) or (self._on_local_volumes and one_each)

    @property
    def raw(self) -> bool:
        """Whether no file system stands between the load and its volumes."""
        return all(target.kind in ("block", "rbd") for target in self.targets)

    @property
    def _on_local_volumes(self) -> bool:
        """LVM or RAID, whose drives were found beneath the targets."""
        local = all(machine.runs(load) for machine in self.machines for load in machine.loads)
        return self.raw and local and (self.back_ends == {"md"} or not self.listed)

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
        problem = problem or back_end.unwatched(self.evidence)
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

    @cached_property
    def arrival(self) -> Arrival | None:
        """None unless the drives' counters can be held against the load."""
        if self.drive_rates is None or self.system.data_reduction or not self.stored_rates.bytes:
            return None
        return arrival_of(self.stored, self.drives, self.drive_copies, self.span, self.outer)

    @cached_property
    def physical(self) -> bool:
        """Whether the drives that were counted are the real ones, and not devices before them."""
        drives = self.working_drives or self.drives
        if self.drive_rates is None or any(drive.facts.virtual for drive in drives):
            return False
        media = {target.medium for target in self.targets} - {None}
        return "memory" not in media and (not media or all(d.facts.listed for d in drives))

    @property
    def cache_ruled_out(self) -> bool:
        """Whether the counters show the load itself, and nothing that could stand in for it."""
        if not (self.arrival and self.arrival.whole):
            return False
        # One read may go to each drive of a stripe, and so make up for those that a cache served.
        stripes = self.distributed and self.system.erasure_coding
        reads = [share for share in self.arrival.shares if share.direction == "read"]
        return all(not stripes and share.estimate <= SURPLUS + share.in_flight for share in reads)

    @property
    def scope(self) -> Scope | None:
        if not self.stored:
            return None
        return "drives" if self.physical and self.arrival and self.arrival.whole else "volume"

    def behind(self, copies: float) -> Rates:
        """The load with each write multiplied."""
        load = self.stored_rates
        return Rates(
            load.read_ios, load.read_bytes, load.write_ios * copies, load.write_bytes * copies
        )
