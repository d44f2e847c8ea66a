"""Samples into a report's block, and out of it again."""

import base64
import dataclasses

from iofleet_agent.contract import blocks


def text(samples):
    """Of Samples, or of the same as JSON."""
    plain = (each if isinstance(each, dict) else dataclasses.asdict(each) for each in samples)
    return blocks.text([blocks.pack(each) for each in plain])


def as_json(block):
    data = base64.b64decode(block)
    start = blocks.COUNT.size
    at = start + int.from_bytes(data[:start], "big") * blocks.ROW.size
    samples = []
    for row in blocks.ROW.iter_unpack(data[start:at]):
        names = "assignment", "sequence", "ramping", "start_at", "end_at", "own_s", "cpu_ms"
        sample = dict(zip(names, row, strict=False), errors=int(row[13]))
        for name, first, length in zip(blocks.FLOWS, (7, 10, 14, 17), row[20:], strict=True):
            flow = dict(
                zip(("ios", "bytes", "latency_sum_ns"), map(int, row[first:]), strict=False)
            )
            flow["histogram"] = base64.b64encode(data[at : at + length]).decode()
            sample[name], at = flow if any(flow.values()) else None, at + length
        samples.append(sample)
    return samples
