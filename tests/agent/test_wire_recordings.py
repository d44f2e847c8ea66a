"""The stock client's JSON is the oracle for what a server's bytes mean."""

import contextlib
import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iofleet_agent.contract.histogram import midpoint_ns
from iofleet_agent.drivers.base import Exit, Snapshot, Text
from iofleet_agent.drivers.json_stream import JsonStream
from iofleet_agent.drivers.wire.frames import Decoder, Message, Opcode, WireError
from iofleet_agent.drivers.wire.payloads import layouts, read_probe
from iofleet_agent.drivers.wire.session import Conversation

RECORDINGS = Path(__file__).parents[1] / "data" / "fio-wire"
RELEASES = ["3.19", "3.25", "3.28", "3.33", "3.35", "3.36", "3.39", "3.41", "3.42"]
# It has the protocol of 3.43.
BEFORE_3_43 = "3.42-135-gf5344"


def recorded(release, name):
    return gzip.decompress((RECORDINGS / f"fio-{release}" / f"{name}.gz").read_bytes())


def server_messages(release):
    return list(Decoder().feed(recorded(release, "server-to-client.bin")))


def server_events(release):
    messages = server_messages(release)
    conversation = Conversation(messages[0].version)
    return [event for event in map(conversation.hear, messages) if event]


def server_stats(release):
    snapshots = [event for event in server_events(release) if isinstance(event, Snapshot)]
    return [job for snapshot in snapshots for job in snapshot.jobs]


def client_stats(release):
    entries = json.loads(recorded(release, "client-output.json"))["client_stats"]
    return [entry for entry in entries if entry["jobname"] != "All clients"]


@pytest.mark.parametrize("release", [*RELEASES, BEFORE_3_43])
def test_the_decoder_equals_the_stock_client(release):
    decoded = server_stats(release)
    assert len(decoded) >= 3
    for ours, theirs in zip(decoded, client_stats(release), strict=True):
        assert (ours.name, ours.error) == (theirs["jobname"], theirs["error"])
        assert ours.runtime_ms == max(theirs["read"]["runtime"], theirs["write"]["runtime"])
        assert ours.thread_ms == theirs["job_runtime"]
        share = (theirs["usr_cpu"] + theirs["sys_cpu"]) / 100
        assert ours.cpu_ms == round(share * theirs["job_runtime"])
        for totals, expected in ((ours.read, theirs["read"]), (ours.write, theirs["write"])):
            latency = expected["lat_ns"]
            assert totals.ios == latency["N"] > 0
            assert totals.issued == expected["total_ios"]
            assert totals.short == expected["short_ios"]
            assert totals.bytes == expected["io_bytes"]
            assert totals.latency_sum_ns == pytest.approx(latency["mean"] * latency["N"], abs=1)
            bins = {str(midpoint_ns(b)): count for b, count in enumerate(totals.histogram) if count}
            assert bins == latency["bins"]
    assert server_events(release)[-1] == Exit(0, 0)


@pytest.mark.parametrize("release", RELEASES)
def test_a_server_names_a_release_of_its_layout(release):
    reply = next(each for each in server_messages(release) if each.opcode == Opcode.PROBE)
    server = read_probe(reply.version, reply.payload)
    assert server.fio_version.startswith(release)
    assert server.os == "Linux"
    assert release in layouts()[server.protocol].releases


def test_protocols_121_and_122_have_the_statistics_of_the_recording():
    messages = server_messages(BEFORE_3_43)
    assert messages[0].version == 121
    later = Conversation(122)
    events = [later.hear(message._replace(version=122)) for message in messages]
    assert [event for event in events if event] == server_events(BEFORE_3_43)


@pytest.mark.parametrize("step", [3, 4096, 10**7])
def test_the_json_stream_gives_what_the_wire_gives(step):
    documents = [json.dumps({"jobs": [entry]}, indent=2) for entry in client_stats("3.41")[:2]]
    printed = "".join(f"note: {{ hello\n{document}\n" for document in documents).encode()
    stream = JsonStream()
    events = [
        e for at in range(0, len(printed), step) for e in stream.feed(printed[at : at + step])
    ]
    assert "".join(e.text for e in events if isinstance(e, Text)) == "note: { hello\n" * 2
    parsed = [event.jobs[0] for event in events if isinstance(event, Snapshot)]
    for local, wire in zip(parsed, server_stats("3.41")[:2], strict=True):
        assert (local.runtime_ms, local.cpu_ms) == (wire.runtime_ms, wire.cpu_ms)
        assert (local.write.ios, local.write.bytes) == (wire.write.ios, wire.write.bytes)
        assert tuple(local.read.histogram) == tuple(wire.read.histogram)


def test_json_without_latency_bins_is_refused():
    entry = client_stats("3.41")[0]
    del entry["read"]["lat_ns"]["bins"]
    with pytest.raises(ValueError, match="bins"):
        JsonStream().feed(json.dumps({"jobs": [entry]}, indent=2).encode() + b"\n")


@pytest.mark.parametrize("size", [184_048, 184_064])
def test_statistics_of_another_size_are_refused(size):
    with pytest.raises(WireError, match=f"of {size:,} bytes, where 184,056 were expected"):
        Conversation(97).hear(Message(97, Opcode.TS, bytes(size)))


@given(
    st.integers(0, 30),
    st.binary(max_size=40) | st.binary(min_size=8, max_size=8).map(lambda word: word * 23_007),
)
def test_any_payload_raises_nothing_but_a_wire_error(opcode, payload):
    with contextlib.suppress(WireError):
        Conversation(97).hear(Message(97, opcode, payload))
