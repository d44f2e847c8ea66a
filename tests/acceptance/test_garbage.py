"""Fio ports that begin to send garbage, or never stop sending."""

import contextlib
import itertools
import random
import re
import struct
from pathlib import Path

import pytest

from harness.product import measured, paced
from iofleet_agent.drivers.wire.frames import FRAGMENT_BYTES, HEADER_BYTES, Opcode, encode
from iofleet_agent.drivers.wire.payloads import layouts
from iofleet_agent.host.files import kibibytes
from tests.support.agents import start_agent
from tests.support.fio import fio_server
from tests.support.lab import scratch_worker
from tests.support.turncoat import Turncoat

pytestmark = pytest.mark.long


def noise(_):
    return itertools.repeat(random.Random(1).randbytes(2**16))


def one_endless_message(version):
    fragment = encode(version, Opcode.TS, bytes(2 * FRAGMENT_BYTES))
    return itertools.repeat(fragment[: HEADER_BYTES + FRAGMENT_BYTES] * 64)


def endless_text(version):
    for number in itertools.count():
        words = b"%d %s\n" % (number, b"x" * 60_000)
        yield encode(version, Opcode.TEXT, struct.pack("<II16x", 3, len(words)) + words)


def statistics(version, byte):
    """Of a job that owns up to no fault."""
    layout = layouts()[version]
    payload = bytearray([byte]) * layout.size
    payload[layout.error : layout.error + 4] = bytes(4)
    payload[layout.short_io_u : layout.short_io_u + 24] = bytes(24)
    return encode(version, Opcode.TS, bytes(payload))


def one_endless_snapshot(version):
    return itertools.repeat(statistics(version, 1))


def absurd_snapshots(version):
    return itertools.repeat(statistics(version, 0x41) + encode(version, Opcode.GS))


def peak_bytes(agent):
    return kibibytes(Path(f"/proc/{agent.process.pid}/status").read_bytes(), b"VmHWM")


@pytest.mark.parametrize(
    ("babble", "cause"),
    [
        (noise, "not fio's protocol"),
        (one_endless_message, "a message of more than"),
        (endless_text, "did not end within"),
        (one_endless_snapshot, "reported on more than"),
        # The second shows only if two snapshots come in one read.
        (absurd_snapshots, "did not end within|moved less data"),
    ],
)
def test_it_costs_that_worker_alone_and_little_memory(lab, babble, cause):
    real, good = (lab.stack.enter_context(fio_server(lab.directory)) for _ in range(2))
    port = lab.stack.enter_context(contextlib.closing(Turncoat(real.address, babble)))
    names = {"bad": port, "wire": good, "local": None}
    agent = start_agent(lab, [scratch_worker(lab.directory, n, s) for n, s in names.items()])
    run = lab.start_run(paced(duration="10s"), None)
    lab.server.await_phase(run.campaign_id(), "measuring")
    before = peak_bytes(agent)
    port.turned.set()
    (step,) = measured(run.finish().json(3))
    grown = peak_bytes(agent) - before
    print(f"{port.sent_bytes >> 20} MiB sent, {grown >> 20} MiB more: {step['error']!r}")
    assert step["workers"] == {"expected": 3, "reported": 2, "missing": ["bad"]}
    assert step["error"].startswith("bad: ")
    assert re.search(cause, step["error"])
    assert step["verdict"] == "invalid"
    assert grown < 16 * 2**20
    others = [each["total"]["iops"] for each in step["per_worker"] if each["worker"] != "bad"]
    assert others == pytest.approx([200, 200], rel=0.03)


def test_an_agent_that_starts_beside_a_babbling_port_serves_its_other_workers(lab):
    port = lab.stack.enter_context(contextlib.closing(Turncoat(None, noise)))
    port.turned.set()
    start_agent(lab, [scratch_worker(lab.directory, *each) for each in (["bad", port], ["good"])])
    problems = {worker["name"]: worker["problem"] for worker in lab.fleet()}
    assert "not fio's protocol" in problems["bad"]
    only = {"workers": {"cluster": lab.cluster, "name": "good"}}
    assert measured(lab.run(paced() | only, None).json())[0]["status"] == "completed"
