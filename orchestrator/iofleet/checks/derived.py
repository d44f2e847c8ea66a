"""Figures that follow from a step's results. One that lacks any of its evidence is None."""

from __future__ import annotations

from iofleet.checks.loads import workers_of
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model.summary import Derived

_SURELY_MORE = 1.5


def derive(step: MeasuredStep) -> Derived:
    iops, drives = step.iops, step.drive_rates
    measured = [machine.cpu for machine in step.machines if machine.cpu]
    busy = sum(cpu.busy * cpu.cpus for cpu in measured)
    fio_busy = sum(load.busy_cpus for load in step.loads)
    serving = [(machine, machine.software) for machine in step.machines if machine.software]
    # A fio server need not be a guest of its agent's host. If it used more CPU, it wasn't.
    apart = sum(e.busy_cpus for m in step.machines for e in m.loads if not m.runs(e))
    elsewhere = bool(measured) and apart > _SURELY_MORE * busy
    all_cpu = len(measured) == len(step.machines) and not elsewhere
    behind = drives if step.stored and step.physical else None
    written = step.stored_rates.write_bytes
    return Derived(
        backend_iops=behind.ios if behind else None,
        backend_bytes_per_s=behind.bytes if behind else None,
        drive_iops=drives.ios if drives else None,
        drive_bytes_per_s=drives.bytes if drives else None,
        iops_per_worker=iops / len(workers_of(step.loads)),
        iops_per_drive=_ratio(behind.ios if behind else None, len(step.working_drives)),
        iops_per_core=_ratio(iops, _cores(step, elsewhere=elsewhere)),
        cpu_us_per_io=_ratio(1e6 * busy, iops) if all_cpu else None,
        fio_cpu_us_per_io=_ratio(1e6 * fio_busy or None, iops),
        storage_cpu_pct=_ratio(
            100 * sum(cpus for _, (cpus, _) in serving),
            _sum([machine.cpus for machine, _ in serving]),
        ),
        storage_memory_pct=_ratio(
            100 * sum(memory for _, (_, memory) in serving),
            _sum([machine.memory_bytes for machine, _ in serving]),
        ),
        price_per_iops=_ratio(step.system.price, iops),
        write_amplification=_ratio(behind.write_bytes if behind else None, written),
    )


def _cores(step: MeasuredStep, *, elsewhere: bool) -> int | None:
    if all(load.pinned for load in step.loads):
        return len({(load.kernel, cpu) for load in step.loads for cpu in load.pinned})
    return None if elsewhere else _sum([machine.cpus for machine in step.machines])


def _sum(values: list[int | None]) -> int | None:
    return sum(filter(None, values)) if all(values) else None


def _ratio(amount: float | None, per: float | None) -> float | None:
    return amount / per if amount is not None and per else None
