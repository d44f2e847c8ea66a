import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iofleet_agent.drivers.wire.frames import (
    HEADER_BYTES,
    MAX_MESSAGE_BYTES,
    Decoder,
    Message,
    WireError,
    crc16,
    encode,
)

payloads = st.binary(max_size=40) | st.builds(
    lambda piece, times: piece * times, st.binary(max_size=4), st.sampled_from([256, 512, 700])
)
messages = st.builds(Message, st.integers(1, 200), st.integers(1, 22), payloads)


def crc_bit_by_bit(data):
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return crc


def test_the_crc_has_the_check_value_of_crc16_arc():
    assert crc16(b"123456789") == 0xBB3D


@given(payloads | st.binary(min_size=1000, max_size=1024))
def test_the_crc_equals_its_definition(data):
    assert crc16(data) == crc_bit_by_bit(data)


@given(st.lists(messages, max_size=5), st.integers(1, 3000))
def test_messages_survive_being_cut_anywhere(sent, step):
    stream = b"".join(encode(*message) for message in sent * 2)
    decoder = Decoder()
    pieces = (stream[start : start + step] for start in range(0, len(stream), step))
    assert [message for piece in pieces for message in decoder.feed(piece)] == sent * 2


@given(messages, st.data())
def test_a_flipped_bit_is_caught_though_the_intact_message_was_seen_before(message, data):
    intact = encode(*message)
    damaged = bytearray(intact)
    damaged[data.draw(st.integers(0, len(intact) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    decoder = Decoder()
    assert list(decoder.feed(intact)) == [message]
    with pytest.raises(WireError):
        list(decoder.feed(bytes(damaged)))


@given(st.lists(st.binary(max_size=100)))
def test_garbage_raises_nothing_but_a_wire_error(pieces):
    decoder = Decoder()
    with contextlib.suppress(WireError):
        for piece in pieces:
            list(decoder.feed(piece))


def test_zeros_are_not_a_message_though_their_crcs_match():
    with pytest.raises(WireError, match="not fio's protocol"):
        list(Decoder().feed(bytes(HEADER_BYTES)))


def test_a_message_without_end_is_refused():
    with pytest.raises(WireError, match="more than 1,048,576 bytes"):
        list(Decoder().feed(encode(97, 6, bytes(MAX_MESSAGE_BYTES + 1))))


def test_interleaved_messages_are_refused():
    unfinished = encode(97, 6, bytes(2000))[: HEADER_BYTES + 1024]
    with pytest.raises(WireError, match="in the middle of another"):
        list(Decoder().feed(unfinished + encode(97, 5, b"text")))


@given(st.integers(0, 40 * 1048 - 1), st.integers(1, 50_000))
def test_a_long_run_of_zeros_is_taken_whole_and_checked_in_every_byte(place, cut):
    stream = bytearray(encode(1, 6, bytes(40 * 1024)))
    decoder = Decoder()
    found = [*decoder.feed(bytes(stream[:cut])), *decoder.feed(bytes(stream[cut:]))]
    assert found == [Message(1, 6, bytes(40 * 1024))]
    stream[place] ^= 1
    with pytest.raises(WireError):
        list(decoder.feed(bytes(stream)))
