"""fio's framing: messages cut into fragments of 1 KiB, each with a header and two CRCs."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

# Version, opcode, flags, tag, payload length; then the CRCs of these and of the payload.
_FIELDS = struct.Struct("<HHIQI")
_CRCS = struct.Struct("<HH")
HEADER_BYTES = _FIELDS.size + _CRCS.size
FRAGMENT_BYTES = 1024
MAX_MESSAGE_BYTES = 1024 * 1024
_MORE = 1
_MOST_FRAGMENTS = MAX_MESSAGE_BYTES // FRAGMENT_BYTES
_REMEMBERED_FRAGMENTS = 256
# Unused histograms make long runs of fragments of zeros, which are taken this many at a time.
_RUN = 8
_ZEROS = bytes(FRAGMENT_BYTES)
_ZERO_RUN = [_ZEROS] * _RUN


class Opcode(IntEnum):
    QUIT = 1
    JOB = 3
    JOBLINE = 4
    TEXT = 5
    TS = 6
    GS = 7
    PROBE = 10
    START = 11
    STOP = 12
    RUN = 16
    SENDFILE = 21


class WireError(ValueError):
    """The bytes are not what fio sends. The message follows the words "fio at ADDRESS"."""


class Message(NamedTuple):
    version: int
    opcode: int
    payload: bytes


_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_PARITY = bytes(bin(byte).count("1") & 1 for byte in range(256))
_TRINOMIAL = 0x8003
_FOLDS = [(15 << k, 1 << k, (1 << (15 << k)) - 1) for k in range(9, -1, -1)]


def crc16(data: bytes) -> int:
    """CRC-16/ARC, without a Python loop over the bytes.

    Its polynomial is (x + 1)(x^15 + x + 1). Modulo the second factor x^15n = x^n + 1 for every
    power of two n, so a few big-integer operations halve the message. Modulo the first, the
    remainder is the message's parity.
    """
    rest = int.from_bytes(data.translate(_MIRRORED), "big") << 16
    for width, shift, mask in _FOLDS:
        while high := rest >> width:
            rest = (rest & mask) ^ high ^ (high << shift)
    if (data.translate(_PARITY).count(1) ^ _PARITY[rest >> 8] ^ _PARITY[rest & 255]) & 1:
        rest ^= _TRINOMIAL
    return _MIRRORED[rest & 255] << 8 | _MIRRORED[rest >> 8]


def encode(version: int, opcode: int, payload: bytes = b"") -> bytes:
    parts = []
    for start in range(0, len(payload) or 1, FRAGMENT_BYTES):
        fragment = payload[start : start + FRAGMENT_BYTES]
        more = _MORE if start + FRAGMENT_BYTES < len(payload) else 0
        fields = _FIELDS.pack(version, opcode, more, 0, len(fragment))
        parts += [fields, _CRCS.pack(crc16(fields), crc16(fragment)), fragment]
    return b"".join(parts)


class _Fragment(NamedTuple):
    kind: tuple[int, int]
    more: bool
    payload: bytes
    # If it is all zeros and more follows: the bytes of a run of it, headers and all.
    run: bytes


class Decoder:
    """Puts messages together from a byte stream that may be cut anywhere."""

    def __init__(self) -> None:
        self._unread = b""
        self._parts: list[bytes] = []
        self._kind = (0, 0)
        # Nine tenths of a snapshot repeat. A fragment that equals a verified one, header and
        # all, has the right CRCs too.
        self._verified: dict[bytes, _Fragment] = {}

    def feed(self, data: bytes) -> Iterator[Message]:
        """Yields the messages that `data` completes. Raises WireError at the first bad byte."""
        data = self._unread + data
        position, last_header = 0, len(data) - HEADER_BYTES
        parts, recall = self._parts, self._verified.get
        while position <= last_header:
            body = position + HEADER_BYTES
            fragment = recall(data[position:body])
            if fragment is None or not data.startswith(fragment.payload, body):
                fragment = self._verify(data, position)
                if fragment is None:
                    break
            kind, more, payload, run = fragment
            if not parts:
                self._kind = kind
            elif kind != self._kind:
                raise WireError("began a message in the middle of another")
            elif len(parts) >= _MOST_FRAGMENTS:
                raise WireError(f"sent a message of more than {MAX_MESSAGE_BYTES:,} bytes")
            parts.append(payload)
            position = body + len(payload)
            while run and data.startswith(run, position) and len(parts) + _RUN < _MOST_FRAGMENTS:
                parts += _ZERO_RUN
                position += len(run)
            if not more:
                whole = b"".join(parts)
                parts.clear()
                yield Message(*kind, whole)
        self._unread = data[position:]

    def _verify(self, data: bytes, position: int) -> _Fragment | None:
        header = data[position : position + HEADER_BYTES]
        version, opcode, flags, _, length = _FIELDS.unpack_from(header)
        header_crc, payload_crc = _CRCS.unpack_from(header, _FIELDS.size)
        if header_crc != crc16(header[: _FIELDS.size]) or length > FRAGMENT_BYTES or not version:
            raise WireError(f"sent {header[:16]!r}, which is not fio's protocol")
        payload = data[position + HEADER_BYTES : position + HEADER_BYTES + length]
        if len(payload) < length:
            return None
        if payload_crc != crc16(payload):
            raise WireError("sent data with a wrong checksum")
        if len(self._verified) >= _REMEMBERED_FRAGMENTS:
            self._verified.clear()
        more = bool(flags & _MORE)
        run = (header + payload) * _RUN if more and payload == _ZEROS else b""
        fragment = _Fragment((version, opcode), more, payload, run)
        self._verified[header] = fragment
        return fragment
