"""How much of the data came over the network, and how much from the worker's own host?"""

from __future__ import annotations

from iofleet.checks.check_result import NO_IO, NO_STORAGE, CheckResult, pct, skipped
from iofleet.checks.measured_step import MeasuredStep
from iofleet.checks.usage import total
from iofleet.model.members import listing

MOSTLY = 0.5


def check(step: MeasuredStep) -> CheckResult:
    if not step.stored:
        return skipped(NO_STORAGE)
    if all(load.only_trims for load in step.stored):
        return skipped("Trims move no data.")
    if not step.stored_rates.bytes:
        return skipped(NO_IO)
    if not step.driver.kernel_counters:
        return skipped("The load goes round the kernel, so its NIC counters may miss it.")
    clients = [machine for machine in step.machines if machine.loads]
    own = all(m.drives and not any(d.facts.virtual for d in m.drives) for m in clients)
    if own and (len(step.machines) == 1 or not (step.distributed or step.listed)):
        return skipped("The workers use their own hosts' drives.")
    if unseen := [machine.name for machine in clients if machine.nic_bytes_per_s is None]:
        return skipped(
            f"It needs the NIC counters of {listing(unseen, 3)}; see `nics` in the workers file."
        )
    if all(machine.diskless and machine.bypasses_nics for machine in clients):
        return skipped(
            "The workers' hosts have no drives, and the load did not cross their NICs: it went "
            "another way, such as Fibre Channel, or a cache answered."
        )
    load = total(each.rates_over(step.span) for each in step.stored)
    received, sent = (sum((m.nic_bytes_per_s or (0, 0))[way] for m in clients) for way in (0, 1))
    if not load.read_bytes:
        share = sent / (load.write_bytes or step.stored_rates.bytes)
        detail = f"The workers' hosts sent {pct(share)} as many bytes as were written."
        return CheckResult("pass", detail, {"sent_pct": 100 * share})

    # Headers, copies of writes and other traffic are received too, so this is an upper bound.
    remote = min(received / load.read_bytes, 1.0)
    figures = {"network_pct": 100 * remote, "local_pct": 100 * (1 - remote)}
    detail = (
        f"The workers' hosts received {pct(received / load.read_bytes)} as many bytes as were read"
    )
    if step.system.data_reduction or remote > 0.995:
        return CheckResult("pass", f"{detail}.", figures)
    detail += f", so at least {pct(1 - remote)} of the reads did not cross these NICs."
    servers = len({drive.machine for drive in step.drives})
    by_chance = (step.system.replicas or 1) / max(servers, 1)
    if step.distributed and 1 - remote > MOSTLY > by_chance:
        advice = (
            f"Spread evenly over {servers} hosts, about {pct(by_chance)} would be local; move the "
            "data or the workers to measure the cluster, or check `nics`."
        )
        return CheckResult("warn", f"{detail} {advice}", figures)
    return CheckResult("pass", detail, figures)
