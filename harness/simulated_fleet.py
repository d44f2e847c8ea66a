"""Any number of hosts that speak the agent's protocol and do no I/O.

All of them share one thread, since thousands would fight over Python's lock. A worker's disk is a
queue: its rate rises with the I/Os in flight towards `peak_iops`, and Little's law gives its
latency.
"""

from __future__ import annotations

import asyncio
import base64
import builtins
import contextlib
import functools
import math
import operator
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from anyio.from_thread import start_blocking_portal

from harness import simulated_counters
from harness.bare_http import BareLink
from iofleet_agent.client import RejectedError, UnansweredError
from iofleet_agent.contract import VERSION, blocks, histogram
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState
from iofleet_agent.contract.hosts import HostFacts, HostSnapshot
from iofleet_agent.contract.messages import (
    PROTOCOL,
    Farewell,
    Outcome,
    Poll,
    Registration,
    Report,
    TargetFacts,
    WorkerFacts,
)

_MIDPOINTS_NS = np.array([histogram.midpoint_ns(b) for b in range(histogram.BUCKETS)], float)
_SPREAD = 0.45
# A second runs at one of these shares of its disk's rate, which scatter by 2%.
_KIND_BITS = 5
_SPEEDS = [
    statistics.NormalDist(1, 0.02).inv_cdf((n + 0.5) / 2**_KIND_BITS) for n in range(2**_KIND_BITS)
]
_RETRY_S = 0.25
# How much of its past a host that is behind sends in one report.
_STRIDE_S = 60
_DISK_BYTES = 100 * 2**30


@dataclass(frozen=True)
class Disk:
    peak_iops: float = 25_000
    peak_bytes_per_s: float = 400e6
    idle_latency_s: float = 150e-6

    def iops(self, in_flight: int, block_bytes: int) -> float:
        peak = min(self.peak_iops, self.peak_bytes_per_s / block_bytes)
        return 1 / math.hypot(self.idle_latency_s / in_flight, 1 / peak)


@functools.cache
def _shares(mean_bucket: int) -> Any:
    """A log-normal distribution over fio's buckets."""
    centre = math.log(_MIDPOINTS_NS[mean_bucket]) - _SPREAD**2 / 2
    logs = np.log(np.maximum(_MIDPOINTS_NS, 1))
    weights = np.exp(-((logs - centre) ** 2) / (2 * _SPREAD**2)) * np.gradient(logs)
    return weights / weights.sum()


class _Flow(NamedTuple):
    ios: int = 0
    bytes: int = 0
    latency_ns: int = 0
    histogram: builtins.bytes = b""


@functools.lru_cache(maxsize=20_000)
def _flow(ios: int, block_bytes: int, mean_bucket: int) -> _Flow:
    if not ios:
        return _Flow()
    counts = np.random.default_rng(ios).multinomial(ios, _shares(mean_bucket))
    used = np.flatnonzero(counts)
    packed = histogram.pack(counts[used[0] : used[-1] + 1].tolist(), int(used[0]))
    return _Flow(ios, ios * block_bytes, round(float(counts @ _MIDPOINTS_NS)), packed)


_joined = functools.lru_cache(maxsize=20_000)(operator.add)


@dataclass
class _Samples:
    """Those of one report, packed at once: by way of a Sample, that would take much longer."""

    packed: list[blocks.Packed] = field(default_factory=list)
    # Their I/Os and bytes, read and written.
    moved: list[int] = field(default_factory=lambda: [0] * 4)


class _Load:
    def __init__(self, order: dict[str, Any], disk: Disk, began_at: float) -> None:
        self.order, self.began_at, self.sent = order, began_at, 0
        self._disk, self._reached_at = disk, began_at
        self._paced = "rate_iops" in order["jobs"][0]["options"]
        self._seconds: dict[int, tuple[_Flow, _Flow, bytes]] = {}

    def add_until(self, now_at: float, samples: _Samples) -> None:
        moved, key = samples.moved, self.order["id"]
        while self.began_at + self.sent + 1 <= now_at and self.sent < self.order["runtime_s"]:
            kind = random.getrandbits(_KIND_BITS)
            if kind not in self._seconds:
                read, write = self._flows(_SPEEDS[kind])
                self._seconds[kind] = read, write, _joined(read.histogram, write.histogram)
            read, write, histograms = self._seconds[kind]
            # An unpaced load is as irregular as a real one, which decides how well it deflates.
            noise = 0.0 if self._paced else random.random() - 0.5
            start_at, end_at = self._reached_at, self.began_at + self.sent + 1 - abs(noise) / 100
            blur = 1 + noise / 100
            row = blocks.ROW.pack(
                *(key, self.sent, False, start_at, end_at),
                *(round(1000 + 4 * noise) / 1000, round(90 + 40 * noise)),
                *(read.ios, read.bytes, round(read.latency_ns * blur)),
                *(write.ios, write.bytes, round(write.latency_ns * blur)),
                *(0, 0, 0, 0, 0, 0, 0, len(read.histogram), len(write.histogram), 0, 0),
            )
            samples.packed.append((row, histograms))
            moved[0] += read.ios
            moved[1] += read.bytes
            moved[2] += write.ios
            moved[3] += write.bytes
            self._reached_at, self.sent = end_at, self.sent + 1

    def _flows(self, speed: float) -> tuple[_Flow, _Flow]:
        """Every job is taken to be like the first."""
        options = self.order["jobs"][0]["options"]
        jobs = len(self.order["jobs"]) * int(options.get("numjobs", 1))
        in_flight, block_bytes = jobs * int(options.get("iodepth", 1)), int(options.get("bs", 4096))
        iops = self._disk.iops(in_flight, block_bytes) * speed
        latency_s = in_flight / iops
        if (cap := jobs * int(options.get("rate_iops", 0))) and cap < iops:
            iops, latency_s = cap, self._disk.idle_latency_s
        pattern = options["rw"].removeprefix("rand")
        read_pct = {"read": 100, "write": 0}.get(pattern, options.get("rwmixread", 50))
        reads = round(iops * read_pct / 100)
        writes = round(iops) - reads
        bucket = histogram.bucket_of(round(latency_s * 1e9))
        return _flow(reads, block_bytes, bucket), _flow(writes, block_bytes, bucket)


def _worker(host: str, name: str) -> WorkerFacts:
    target = TargetFacts(
        "/dev/disk/by-id/virtio-simulated",
        writable=True,
        kind="block",
        size_bytes=_DISK_BYTES,
        sector_bytes=512,
        identity=f"{host}-{name}",
        direct=True,
        filled=True,
    )
    return WorkerFacts(
        name,
        server=f"{name}.{host}.invalid:8765",
        labels={"role": "vm"},
        targets=[target],
        fio_version="3.39",
        cpus=4,
        memory_bytes=8 * 2**30,
        engines=["libaio", "io_uring", "psync"],
        machine=f"{host}-{name}",
    )


class Host:
    def __init__(
        self, url: str, token: str, name: str, cluster: str, disks: Sequence[Disk], drives: int
    ):
        self.name = name
        # How long each report took.
        self.report_s: list[float] = []
        # What it says of its back end, and the reading that comes with a sample, if any.
        self.back_end: BackEndFacts | None = None
        self.reading_of: Callable[[simulated_counters.Second], BackEndState | None] | None = None
        self._held = self._holds_again = False
        self._behind_s = 0.0
        self._drives = drives
        self._loop, self._woken = asyncio.get_running_loop(), asyncio.Event()
        self._cluster, self._offset_s, self._left = cluster, 0.0, False
        self._every_s = 1.0
        self.samples_sent = 0
        self._links = {path: BareLink(url, token) for path in ("/poll", "/report", "")}
        self._instance = f"{random.getrandbits(64):x}"
        self._disks = {f"vm{number:02}": disk for number, disk in enumerate(disks, 1)}
        self._facts = {worker: _worker(name, worker) for worker in self._disks}
        self._orders: dict[str, Any] = {"assignments": [], "stopped": []}
        self._loads: dict[int, _Load] = {}
        self._ended: set[int] = set()
        self._recorded: simulated_counters.Recorder | None = None

    async def register(self) -> None:
        workers = list(self._facts.values())
        told = Registration(PROTOCOL, VERSION, self.name, self._cluster, self._instance, workers)
        await self._call("/register", told)
        self._offset_s = (await self._call("/clock", None))["now_at"] - time.monotonic()

    async def take_orders(self) -> None:
        while not self._left:
            ids = [order["id"] for order in self._orders["assignments"]]
            stopped, recording = self._orders["stopped"], self._orders.get("recording")
            poll = Poll(self.name, self._instance, ids, stopped, recording)
            before, self._orders = self._orders, await self._call("/poll", poll) or self._orders
            if self._orders != before:
                self._woken.set()

    async def work(self) -> None:
        """Like a real agent, it reports as often as it is told to, and whenever work ends."""
        while not self._left:
            self._woken.clear()
            orders = self._orders
            if self._held and any(o["action"] == "load" for o in orders["assignments"]):
                await self._rest(1)
                continue
            await self._send(orders, time.monotonic() + self._offset_s - self._behind_s)
            if self._behind_s and self._loads:
                self._held = self._holds_again and any(load.sent for load in self._loads.values())
                self._holds_again &= not self._held
                self._behind_s = max(0.0, self._behind_s - _STRIDE_S)
                continue
            due_at = min(
                (load.began_at + load.sent + 1 for load in self._loads.values()), default=0
            )
            left_s = due_at - time.monotonic() - self._offset_s
            await self._rest(left_s + self._every_s - 1 if due_at else self._every_s)

    async def _rest(self, seconds: float) -> None:
        alarm = self._loop.call_later(seconds, self._woken.set)
        await self._woken.wait()
        alarm.cancel()

    def catch_up(self, behind_s: float) -> None:
        """Its next load begins that long ago, and is sent at full speed.

        It waits for `release` before it begins, and again after its first samples.
        """
        self._behind_s, self._held, self._holds_again = behind_s, True, True

    @property
    def held(self) -> bool:
        return self._held

    def release(self) -> None:
        self._held = False
        self._loop.call_soon_threadsafe(self._woken.set)

    async def _send(self, orders: dict[str, Any], now_at: float) -> None:
        samples = _Samples()
        report = self._report(orders, now_at, samples)
        counters = self._record(report, orders.get("recording"), now_at, samples.moved)
        report = replace(report, block=blocks.text(samples.packed), host_counters=counters)
        if report != Report(self.name):
            self._every_s = (await self._call("/report", report) or {}).get("every_s", 1.0)
            self.samples_sent += len(samples.packed)

    def leave(self) -> None:
        """The host goes offline."""
        asyncio.run_coroutine_threadsafe(self.say_farewell(), self._loop).result()

    async def say_farewell(self) -> None:
        if not self._left:
            self._left = True
            self._woken.set()
            with contextlib.suppress(UnansweredError):
                await self._links[""].call("/leave", Farewell(self.name, self._instance))

    def close(self) -> None:
        for link in self._links.values():
            link.close()

    async def _call(self, path: str, message: Any) -> Any:
        began = time.monotonic()
        while not self._left:
            try:
                answer = await self._links.get(path, self._links[""]).call(path, message)
                if path == "/report":
                    self.report_s.append(time.monotonic() - began)
                return answer
            except UnansweredError:
                await asyncio.sleep(_RETRY_S)
            except RejectedError:
                # A poll that is still held when its host leaves is refused.
                if not self._left:
                    raise
        return None

    def _record(
        self, report: Report, recording: int | None, now_at: float, moved: list[int]
    ) -> str:
        """A step doesn't end until its hosts have reported past it."""
        last, block = self._recorded, b""
        if last and last.recording != recording:
            report.snapshots.append(HostSnapshot(last.recording, "after", self._host_facts()))
            last = None
        if recording is not None and last is None:
            report.snapshots.append(HostSnapshot(recording, "before", self._host_facts()))
            last = simulated_counters.Recorder(recording, now_at, self._drives)
        elif last:
            block = last.until(now_at, moved, self.reading_of)
        self._recorded = last
        return base64.b64encode(block).decode()

    def _host_facts(self) -> HostFacts:
        return replace(simulated_counters.facts(self.name, self._drives), back_end=self.back_end)

    def _report(self, orders: dict[str, Any], now_at: float, samples: _Samples) -> Report:
        report = Report(self.name)
        wanted = {order["id"]: order for order in orders["assignments"]}
        for key in wanted.keys() - self._ended - self._loads.keys():
            worker = wanted[key]["worker"]
            if wanted[key]["action"] == "load":
                self._loads[key] = _Load(wanted[key], self._disks[worker], now_at)
            else:
                report.outcomes.append(Outcome(key, "finished", facts=self._facts[worker]))
        for key in set(orders["stopped"]) - self._ended - self._loads.keys():
            report.outcomes.append(Outcome(key, "stopped"))
        for key, load in list(self._loads.items()):
            load.add_until(now_at, samples)
            if key not in wanted or load.sent >= load.order["runtime_s"]:
                del self._loads[key]
                outcome = Outcome(key, "finished" if key in wanted else "stopped", None, load.sent)
                report.outcomes.append(outcome)
        self._ended.update(outcome.assignment for outcome in report.outcomes)
        return report


@contextlib.contextmanager
def simulated_fleet(
    url: str,
    token: str,
    cluster: str,
    *,
    hosts: int,
    workers: int,
    drives: int = 0,
    disk_of: Callable[[int, int], Disk] = lambda _host, _worker: Disk(),
) -> Iterator[list[Host]]:
    """`hosts` of `workers` each, registered with an agent's token. Each counts its `drives`."""
    fleet: list[Host] = []
    duties: list[asyncio.Task[None]] = []

    async def enter(number: int) -> None:
        disks = [disk_of(number, worker) for worker in range(workers)]
        fleet.append(host := Host(url, token, f"{cluster}-{number + 1:02}", cluster, disks, drives))
        await host.register()
        duties.extend(map(asyncio.create_task, (host.take_orders(), host.work())))

    async def join() -> None:
        """A small fleet one by one, so that its ids are in the order of its names."""
        at_once = 1 + hosts // 100
        for first in range(0, hosts, at_once):
            await asyncio.gather(*map(enter, range(first, min(first + at_once, hosts))))

    async def leave() -> None:
        try:
            for host in fleet:
                await host.say_farewell()
        finally:
            for duty in duties:
                duty.cancel()
            ends = await asyncio.gather(*duties, return_exceptions=True)
            for host in fleet:
                host.close()
        for end in ends:
            if isinstance(end, Exception):
                raise end

    with start_blocking_portal() as portal:
        try:
            portal.call(join)
            yield fleet
        finally:
            portal.call(leave)
