"""What a simulated host records about itself: as large and as noisy as a real server's."""

import random

import numpy as np

from iofleet_agent.contract import hosts as h

_CPUS = 64
_PORTS = ("ens1f0", "ens1f1")


def facts(name, drives):
    return h.HostFacts(
        machine=name,
        product="simulated",
        cpus=_CPUS,
        drives=[h.DriveFacts(f"nvme{n}n1", listed=True, model="simulated") for n in range(drives)],
        nics=[h.NicFacts(port, 25 * 10**9) for port in _PORTS if drives],
    )


def moved(samples):
    """As the fields of a DriveFlow."""
    ways = ([s.read for s in samples if s.read], [s.write for s in samples if s.write])
    return np.array([sum(getattr(f, n) for f in way) for way in ways for n in ("ios", "bytes")])


def after(last, end_at, drives, load):
    """The next sample. `load` is what the host's workers moved in it."""
    head = last.recording, last.sequence + 1, last.end_at, end_at
    if not drives:
        return h.HostSample(*head, {}, [], {}, [20] * _CPUS, [0] * _CPUS, None, {})
    flows = (_shares(drives) * load).astype(int).tolist()
    ticks = (_shares(10) * load[1::2]).astype(int).tolist()
    ports = (_shares(len(_PORTS)) * load[1::2]).astype(int).tolist()
    tick_s = (end_at - last.end_at) / 10
    return h.HostSample(
        *head,
        {f"nvme{n}n1": h.DriveFlow(*flow) for n, flow in enumerate(flows)},
        [h.DriveTick(last.end_at + (n + 1) * tick_s, *tick) for n, tick in enumerate(ticks)],
        {port: h.NicFlow(*flow) for port, flow in zip(_PORTS, ports, strict=True)},
        np.random.randint(15, 40, _CPUS).tolist(),
        [0] * _CPUS,
        200 * 2**30 + 1024 * random.randrange(10**5),
        {},
    )


def _shares(count):
    return np.random.uniform(0.95, 1.05, (count, 1)) / count
