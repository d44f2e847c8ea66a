"""What share of the network, of PCIe and of the ratings was used?

It fails only where the bytes must have crossed a link that can't carry them: drives beat their
ratings, and a local read crosses no network.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from iofleet.checks.check_result import NO_STORAGE, CheckResult, pct, skipped
from iofleet.checks.measured_step import MeasuredStep
from iofleet.checks.usage import total
from iofleet.model import wording

# Allows for the timing of a short window.
IMPOSSIBLE = 1.05
# Protocols take about a tenth of a link.
FULL = 0.85
# NICs this busy are evidently the way to the storage.
IN_USE = 0.5


@dataclass(frozen=True)
class _Ceiling:
    key: str
    share: float
    # Follows "86% of".
    what: str
    # Whether the load's bytes must have crossed it.
    binding: bool = False
    # What to call it, if the evidence allows it to be named as the limit.
    culprit: str | None = None
    # Whether the load is beyond it, with nothing to show that it didn't go another way.
    doubtful: bool = False

    @property
    def words(self) -> str:
        return f"{pct(self.share)} of {self.what}"


def check(step: MeasuredStep) -> CheckResult:
    if not step.stored:
        return skipped(NO_STORAGE)
    found = [*_network(step), *_diskless(step), *_pcie(step), *_ratings(step)]
    if not found:
        return skipped(
            "No limit is known. It needs the speeds of the `nics` that the load crosses, the "
            "drives' PCIe links, or `drive_iops` or `controller_iops` under `system`."
        )
    figures = {f"{each.key}_pct": 100 * each.share for each in found}
    if over := [each for each in found if each.binding and each.share > IMPOSSIBLE]:
        return CheckResult(
            "fail",
            f"The load claims {over[0].words}, which can't carry that much. A cache answered: use "
            "`direct: true` and larger targets, or correct `drives` and `nics`.",
            figures,
            f"a cache, since the load claims {over[0].words}",
        )
    if doubted := [each for each in found if each.doubtful]:
        return CheckResult(
            "warn",
            f"The load claims {doubted[0].words}, whose NICs were mostly idle. If a cache "
            "answered, use `direct: true` and larger targets; if the storage is reached another "
            "way, such as Fibre Channel, write `nics: []` in the workers file.",
            figures,
        )
    detail = f"The load came to {'; '.join(each.words for each in found)}."
    if any(each.share > IMPOSSIBLE for each in found):
        detail += " Over 100% can be right: data may be local or reduced, and ratings are beaten."
    # A load far beyond a ceiling was evidently not held by it.
    full = [each for each in found if each.culprit and FULL <= each.share <= IMPOSSIBLE]
    limit = f"{full[0].culprit}; the load came to {full[0].words}" if full else None
    return CheckResult("pass", detail, figures, limit)


def _network(step: MeasuredStep) -> Iterator[_Ceiling]:
    """The load's own bytes against the NICs of the workers' hosts, and the fullest host's NICs."""
    clients = [machine for machine in step.machines if machine.loads]
    diskless = all(machine.diskless for machine in clients)
    if diskless and any(machine.bypasses_nics for machine in clients):
        return
    shared = len(step.machines) > 1 and (step.distributed or step.listed)
    # A virtual NIC's speed is made up.
    real = [m for m in step.machines if m.network_bytes_per_s and m.facts and not m.facts.virtual]
    if (diskless or shared) and {m.name for m in clients} <= {m.name for m in real}:
        load = step.stored_rates
        capacity = sum(machine.network_bytes_per_s or 0 for machine in clients)
        # Where hosts both ask and serve, reads and writes share each direction of a link.
        claimed = max(load.read_bytes, load.write_bytes) if diskless else load.bytes
        carried = sum(max(machine.nic_bytes_per_s or (0.0,)) for machine in clients)
        crossed = carried >= FULL * claimed
        what = f"the network's {wording.bandwidth(capacity)}"
        yield _Ceiling(
            "network", claimed / capacity, what, culprit="the network" if crossed else None
        )
    used = [
        (max(m.nic_bytes_per_s) / m.network_bytes_per_s, m.name, m.network_bytes_per_s)
        for m in real
        if m.nic_bytes_per_s and m.network_bytes_per_s
    ]
    if (diskless or shared) and used and max(used)[0] >= FULL:
        share, name, capacity = max(used)
        what = f"the {wording.bandwidth(capacity)} of {name}, by its NICs' counters"
        yield _Ceiling("busiest_nics", share, what, culprit="the network")


def _diskless(step: MeasuredStep) -> Iterator[_Ceiling]:
    """A fio server elsewhere may not use its agent's NICs, so only the host's own workers count."""
    over: list[_Ceiling] = []
    for machine in step.machines:
        capacity = machine.network_bytes_per_s
        if not (machine.diskless and capacity and machine.facts and not machine.facts.virtual):
            continue
        loads = [load for load in machine.loads if machine.runs(load) and not load.null]
        own = total(load.rates for load in loads)
        share = max(own.read_bytes, own.write_bytes) / capacity
        if share <= IMPOSSIBLE or (machine.bypasses_nics and all(e.direct for e in loads)):
            continue
        link = f"the {wording.bandwidth(capacity)} network link"
        what = f"{link} of {machine.name}, a host without drives"
        in_use = max(machine.nic_bytes_per_s or (0.0,)) >= IN_USE * capacity
        exact = not step.system.data_reduction
        over.append(
            _Ceiling("client_network", share, what, exact and in_use, doubtful=exact and not in_use)
        )
    if over:
        yield max(over, key=lambda each: (each.binding, each.share))


def _pcie(step: MeasuredStep) -> Iterator[_Ceiling]:
    drives = step.drives
    if step.drives_problem or any(d.facts.virtual or not d.facts.pcie_bytes_per_s for d in drives):
        return
    links = {(d.machine, d.facts.pcie_address or d.name): d.facts.pcie_bytes_per_s for d in drives}
    capacity = sum(speed or 0 for speed in links.values())
    load, exact = step.behind(step.drive_copies), not step.system.data_reduction
    yield _Ceiling(
        "pcie",
        max(load.read_bytes, load.write_bytes) / capacity,
        f"the {wording.bandwidth(capacity)} of the drives' PCIe links",
        binding=exact,
        culprit="PCIe" if exact else None,
    )


def _ratings(step: MeasuredStep) -> Iterator[_Ceiling]:
    """By the load and its copies: the drives' own counts have flushes and split I/Os in them."""
    system, load, drives = step.system, step.behind(step.copies), len(step.working_drives)
    # How many operations an erasure code makes of a write depends on its stripes.
    if not load.ios or (system.erasure_coding and load.write_ios):
        return
    asked = [(load.read_ios, system.drive_iops), (load.write_ios, system.drive_write_iops)]
    if drives and all(rating for ios, rating in asked if ios):
        share = sum(ios / rating for ios, rating in asked if rating) / drives
        what = f"the rated IOPS of {wording.count(drives, 'drive')}"
        yield _Ceiling("drive_rating", share, what, culprit="the drives")
    if system.controller_iops and system.controllers:
        share = load.ios / (system.controller_iops * system.controllers)
        what = f"the rated IOPS of {wording.count(system.controllers, 'controller')}"
        yield _Ceiling("controller_rating", share, what, culprit="the controllers")
