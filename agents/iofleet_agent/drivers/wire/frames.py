"""fio's framing: messages cut into fragments of 1 KiB, each with a header and two CRCs."""

from __future__ import annotations

import struct
from collections.abc import Container, Iterator
from enum import IntEnum
from functools import lru_cache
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
_RUNS = (32, 4)
_ZEROS = bytes(FRAGMENT_BYTES)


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
    JOB_OPT = 22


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


# Its version and opcode, whether more follows, and its payload. If that is all zeros and more
# follows: runs of it, each as its bytes with their headers and as its payloads.
_Fragment = tuple[tuple[int, int], bool, bytes, tuple[tuple[bytes, list[bytes]], ...]]


class Decoder:
    """Puts messages together from a byte stream that may be cut anywhere."""

    def __init__(self, ignored: Container[int] = ()) -> None:
        """Messages with those opcodes are checked, and dropped."""
        self._ignored = ignored
        self._unread = b""
        self._parts: list[bytes] = []
        self._kind = (0, 0)
        # Nine tenths of a snapshot repeat. A fragment that equals a known one, header and all,
        # needs no check.
        self._known: dict[bytes, _Fragment] = {}
        # Headers without their payload's CRC, and what they say.
        self._heads: dict[bytes, tuple[tuple[int, int], bool, int]] = {}
        # The message's new payloads and their CRCs, each XORed together. A CRC is linear, so one
        # check covers them all. Leading zeros don't change it, so their lengths may differ.
        self._payloads = self._crcs = 0

    def feed(self, data: bytes) -> Iterator[Message]:
        """Yields the messages that `data` completes. Raises WireError, and is then of no use."""
        data = self._unread + data
        position, last_header = 0, len(data) - HEADER_BYTES
        parts, recall, has = self._parts, self._known.get, data.startswith
        while position <= last_header:
            body = position + HEADER_BYTES
            fragment = recall(data[position:body])
            if fragment is None or not has(fragment[2], body):
                fragment = self._learn(data, position)
                if fragment is None:
                    break
            kind, more, payload, runs = fragment
            if not parts:
                self._kind = kind
            elif kind != self._kind:
                raise WireError("began a message in the middle of another")
            elif len(parts) >= _MOST_FRAGMENTS:
                raise WireError(f"sent a message of more than {MAX_MESSAGE_BYTES:,} bytes")
            parts.append(payload)
            position = body + len(payload)
            for run, payloads in runs:
                while has(run, position) and len(parts) + len(payloads) < _MOST_FRAGMENTS:
                    parts += payloads
                    position += len(run)
            if not more:
                if self._payloads or self._crcs:
                    self._check_payloads()
                whole = None if kind[1] in self._ignored else b"".join(parts)
                parts.clear()
                if whole is not None:
                    yield Message(*kind, whole)
        self._unread = data[position:]

    def _learn(self, data: bytes, position: int) -> _Fragment | None:
        body = position + HEADER_BYTES
        header = data[position:body]
        kind, more, length = self._heads.get(header[:-2]) or self._read_head(header)
        payload = data[body : body + length]
        if len(payload) < length:
            return None
        self._payloads ^= int.from_bytes(payload, "big")
        self._crcs ^= header[-2] | header[-1] << 8
        if len(self._known) >= _REMEMBERED_FRAGMENTS:
            self._known.clear()
        runs = _runs(header) if more and payload == _ZEROS else ()
        fragment = self._known[header] = kind, more, payload, runs
        return fragment

    def _read_head(self, header: bytes) -> tuple[tuple[int, int], bool, int]:
        version, opcode, flags, _, length = _FIELDS.unpack_from(header)
        header_crc, _ = _CRCS.unpack_from(header, _FIELDS.size)
        if header_crc != crc16(header[: _FIELDS.size]) or length > FRAGMENT_BYTES or not version:
            raise WireError(f"sent {header[:16]!r}, which is not fio's protocol")
        if len(self._heads) >= _REMEMBERED_FRAGMENTS:
            self._heads.clear()
        head = self._heads[header[:-2]] = (version, opcode), bool(flags & _MORE), length
        return head

    def _check_payloads(self) -> None:
        if crc16(self._payloads.to_bytes(FRAGMENT_BYTES, "big")) != self._crcs:
            raise WireError("sent data with a wrong checksum")
        self._payloads = self._crcs = 0


@lru_cache(maxsize=8)
def _runs(header: bytes) -> tuple[tuple[bytes, list[bytes]], ...]:
    """All workers share them, which keeps them in the CPU's cache."""
    return tuple(((header + _ZEROS) * count, [_ZEROS] * count) for count in _RUNS)
