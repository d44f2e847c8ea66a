"""A host's samples, into and out of their packed form."""

import base64
from dataclasses import asdict, replace

from iofleet.analysis.host_counters import counters_of, sample_of
from iofleet.store.host_blocks import readings_of, row_of
from iofleet_agent.contract import counters
from iofleet_agent.contract.hosts import HostSample


def carried(*samples):
    """As a Report's `host_counters`."""
    return base64.b64encode(b"".join(map(counters.pack, samples))).decode()


def rows(*samples):
    return [row_of(*each) for each in counters.split(b"".join(map(counters.pack, samples)))]


def unpacked(block):
    found = counters.split(block)
    return [sample_of(key, body, readings_of(text.decode())) for key, body, text in found]


def as_json(block):
    return [asdict(sample) for sample in unpacked(block)]


def as_counters(sample):
    ((_, body, _),) = counters.split(counters.pack(sample))
    return replace(counters_of(body), back_end=sample.back_end)


def changed(own, **changes):
    """Counters, with some of a HostSample's fields replaced."""
    flows = own.drives, own.ticks, own.nics, own.busy_pct, own.steal_pct
    sample = HostSample(1, 0, own.start_at, own.end_at, *flows, None, own.processes, own.back_end)
    return as_counters(replace(sample, **changes))
