"""Modelled evidence of a step, for tests of the checks."""

import random
from dataclasses import replace

from iofleet.analysis import figures
from iofleet.analysis.conclusion import conclude_load
from iofleet.analysis.intervals import counted
from iofleet.analysis.stalls import stalls_of
from iofleet.checks import judge
from iofleet.checks.evidence import Evidence, HostEvidence, WorkerEvidence
from iofleet.checks.waivers import Waivers
from iofleet.model.plan import StepPlan
from iofleet.model.spec import System
from iofleet.model.step import Window
from iofleet.planning.rates import demand_of
from iofleet_agent.contract import hosts as h
from iofleet_agent.contract.messages import Job
from tests.support.counters import as_counters
from tests.support.models import GIB, Interval, Traffic, member, table, target, traffic, worker_run


def evidence(
    *, hosts=1, workers=1, iops=10_000, writes=0.0, depth=8, full=1.0, bs=4096, seconds=5,
    speeds=(), pace=lambda tenth: 1, seed=0, cpu_ms=100, busy=20, seen=(1, 1), nic=0.0,
    drives=1, options=None, disk=None, drive=None, facts=None, system=None, processes=None,
    params=None, checksums=False, foreign=lambda tenth: (0, 0),
):  # fmt: skip
    """`iops` is each worker's. The load begins at 100 s; `pace` scales each tenth of a second.

    `foreign` gives others' bytes a second, read and written, in each tenth of the window.
    """
    rng, window = random.Random(seed), Window(102, 102 + seconds)
    paces = [0] * 20 + [pace(tenth) for tenth in range(10 * seconds + 70)]

    def done(start_at, length_s):
        low, high = 10 * (start_at - 98), 10 * (start_at + length_s - 98)
        tenths = range(int(low), int(high) + 1)
        return sum(paces[n] * (min(high, n + 1) - max(low, n)) for n in tenths) / 10

    disk = target(**{"size_bytes": 64 * GIB} | (disk or {}))
    plain = {"direct": True, "numjobs": 1, "iodepth": depth, "bs": bs}
    job = Job([disk.path], plain | {"rw": "rw" if writes else "read"} | (options or {}))
    rates = [iops * speed for speed in [*speeds, *[1] * (hosts * workers - len(speeds))]]
    found, runs = [], []
    for n, rate in enumerate(rates):
        who = member(n + 1, f"h{n // workers + 1}", [disk], cpus=4, machine=f"vm{n}")
        intervals, first_at = [], 100 + rng.random()
        for at in (first_at + second for second in range(seconds + 3)):
            ios = [round(rate * done(at, 1) * share) for share in (1 - writes, writes)]
            flows = [traffic(i, 1e6 * full * depth / rate, bs) if i else Traffic() for i in ios]
            intervals.append(Interval(at, at + 1, 1.0, cpu_ms, *flows))
        intervals = table(intervals)
        part = counted(intervals, window)
        stalls = stalls_of(intervals, intervals, demand_of([job]), [window.start_at, window.end_at])
        runs.append(replace(worker_run(who, intervals), stalls=stalls, jobs=[job]))
        found.append(WorkerEvidence.of(runs[-1], part, figures.of_worker(part)))

    drive = {"listed": True, "model": "m"} | (drive or {})
    each = [h.DriveFacts(f"d{n}", **drive) for n in range(drives)]
    facts = h.HostFacts(**{"cpus": 8, "memory_bytes": GIB, "drives": each} | (facts or {}))
    rate = sum(rates) / hosts * bs

    def sample(at):
        ticks = []
        for n in range(10):
            moved = rate * done(at + n / 10, 0.1)
            read, written = moved * (1 - writes) * seen[0], moved * writes * seen[1]
            more = foreign(round(10 * (at - 102)) + n)
            read, written = read + more[0] / 10, written + more[1] / 10
            ticks.append(h.DriveTick(at + (n + 1) / 10, round(read), round(written)))
        read = sum(tick.read_bytes for tick in ticks) // max(drives, 1)
        written = sum(tick.write_bytes for tick in ticks) // max(drives, 1)
        flows = {d.name: h.DriveFlow(read // bs, read, written // bs, written) for d in each}
        nics = {n.name: h.NicFlow(*[round(nic * rate / len(facts.nics))] * 2) for n in facts.nics}
        cpus = [busy] * facts.cpus, [0] * facts.cpus
        return h.HostSample(1, 0, at, at + 1, flows, ticks, nics, *cpus, None, processes or {})

    recorded = []
    for n in range(hosts):
        first_at = 98 + rng.random()
        samples = [as_counters(sample(first_at + second)) for second in range(seconds + 7)]
        recorded.append(HostEvidence(f"h{n + 1}", replace(facts, machine=f"m{n}"), samples))
    plan = StepPlan("k", "measure", "t", 1, params or {}, checksums=checksums)
    conclusion = conclude_load(runs, window, cancelled=False)
    return Evidence(plan, conclusion, window, found, recorded, system or System(), Window(99, 100))


def judged(**model):
    return judge(evidence(**model), Waivers()).summary


def named(summary, name):
    return next(check for check in summary.checks if check.name == name)
