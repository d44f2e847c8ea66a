"""What a simulated host records about itself: as large and as noisy as a real server's."""

import random
from collections.abc import Sequence

from iofleet_agent.contract import hosts as h
from iofleet_agent.contract.messages import Sample

_CPUS = 64
_PORTS = ("ens1f0", "ens1f1")


def facts(name: str, drives: int) -> h.HostFacts:
    return h.HostFacts(
        machine=name,
        product="simulated",
        cpus=_CPUS,
        drives=[h.DriveFacts(f"nvme{n}n1", listed=True, model="simulated") for n in range(drives)],
        nics=[h.NicFacts(port, 25 * 10**9) for port in _PORTS if drives],
    )


def moved(samples: Sequence[Sample], seconds: int) -> list[float]:
    """In each of the seconds, as the fields of a DriveFlow."""
    ways = ([s.read for s in samples if s.read], [s.write for s in samples if s.write])
    return [sum(getattr(f, n) for f in way) / seconds for way in ways for n in ("ios", "bytes")]


def after(last: h.HostSample, end_at: float, drives: int, load: Sequence[float]) -> h.HostSample:
    """The next sample. `load` is what the host's workers moved in it."""
    head = last.recording, last.sequence + 1, last.end_at, end_at
    if not drives:
        return h.HostSample(*head, {}, [], {}, [20] * _CPUS, [0] * _CPUS, None, {})
    flows, ticks = _shared(load, drives), _shared(load[1::2], 10)
    ports = _shared(load[1::2], len(_PORTS))
    tick_s = (end_at - last.end_at) / 10
    return h.HostSample(
        *head,
        {f"nvme{n}n1": h.DriveFlow(*flow) for n, flow in enumerate(flows)},
        [h.DriveTick(last.end_at + (n + 1) * tick_s, *tick) for n, tick in enumerate(ticks)],
        {port: h.NicFlow(*flow) for port, flow in zip(_PORTS, ports, strict=True)},
        random.choices(range(15, 40), k=_CPUS),
        [0] * _CPUS,
        200 * 2**30 + 1024 * random.randrange(10**5),
        {},
    )


def _shared(counts: Sequence[float], parts: int) -> list[list[int]]:
    shares = [(0.95 + 0.1 * random.random()) / parts for _ in range(parts)]
    return [[int(share * count) for count in counts] for share in shares]
