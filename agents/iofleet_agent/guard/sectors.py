"""Whether a sector is blank or fio's. sectors.pl has the same rules; keep the two alike.

The agent judges samples with this. A scan runs it on a worker without Perl, in Python 3.6 or later.

A GiB of a fill's data costs about 3 CPU seconds with Perl 5.36 and 4 with Python 3.11, reading
included (`dd iflag=direct` on an AMD EPYC virtual machine). Data that is 98% compressible costs
about three times as much, and blocks of an odd size about six times.
"""

import struct
import sys
import time

SECTOR = 512
# How far to either side of a sector the rules look.
_MARGIN = 4 * SECTOR
_BLANK = (bytes(SECTOR), b"\xff" * SECTOR)
_MASK = 2**64 - 1
# fio's random data is a sequence of 64-bit words, each computed from the one before: by the first
# factor up to 3.30, and by the second since. From 3.32 it interleaves 4, 8 or 16 such sequences,
# which are 1, 2, 3, 5... times the first.
_OLD_FACTOR, _FACTOR = 0x9E37FFFFFFFC0001, 0x61C8864680B583EB
_STRIDES = (8, 32, 64, 128)
# A longer run of fio's data shows the formula by itself.
_LONGEST_SCRAP = 160
_four_words = struct.Struct("<4Q").unpack_from


class Judge:
    """Takes a device's sectors in order."""

    def __init__(self) -> None:
        # Where in its sector the formula last showed. It mostly does so there in the next.
        self.place = 0
        self.met_five_byte_heads = False

    def passes(self, data: bytes, at: int) -> bool:
        """`data` has the sector at `at`, and a margin to either side."""
        if _formula(data, at + self.place):
            return True
        sector = data[at : at + SECTOR]
        if sector in _BLANK:
            return True
        head = len(sector.rstrip(b"\0"))
        # A buffer_compress_percentage of 99 leaves 5 random bytes, and 98 to 96 leave 10 to 20.
        if head <= 5:
            self.met_five_byte_heads = self.met_five_byte_heads or any(
                _five_byte_heads(data, at - back) for back in range(0, _MARGIN, SECTOR)
            )
            if self.met_five_byte_heads:
                return True
        elif head <= 20 and _predicts(data, at, at + 8, 2):
            return True
        # A block or compressible chunk may begin or end just inside a sector that is else blank.
        is_scrap = SECTOR - sector.count(0) <= _LONGEST_SCRAP
        if is_scrap and _carries_on(data, at, len(sector[:8].rstrip(b"\0"))):
            return True
        # Blocks of an odd size shift the words, and checksums and scrambling replace some.
        for place in range(-31 if is_scrap else 0, SECTOR):
            end = place + _formula(data, at + place)
            if end > max(place, 0) and (is_scrap or end <= SECTOR):
                self.place = place if 0 <= place <= SECTOR - 32 else 0
                return True
        return False


def with_margins(data: bytes) -> "tuple[bytes, int]":
    """Sectors whose surroundings are unknown, as `Judge.passes` takes the first of them."""
    return bytes(_MARGIN) + data + bytes(_MARGIN), _MARGIN


def _formula(data: bytes, at: int) -> int:
    """How many bytes from `at` were found to follow it, or 0."""
    first, second, third, fourth = _four_words(data, at)
    # Words that are nearly all zeros follow it by chance.
    if not first & 0xFFFFFFFFFFFF:
        return 0
    if second == 2 * first & _MASK and third == 3 * first & _MASK:
        # Small numbers in a table are often multiples of each other too.
        if fourth == 5 * first & _MASK and first >> 24:
            return 32
        return 24 if len(set(data[at : at + 8])) >= 6 else 0
    return 16 if second == first * _FACTOR & _MASK or second == _old_next(first) else 0


def _old_next(word: int) -> int:
    return (word * _OLD_FACTOR & _MASK) >> 3


def _predicts(data: bytes, source: int, at: int, length: int) -> bool:
    """Whether `length` bytes at `at` begin the word that comes after the one at `source`."""
    word, found = _four_words(data, source)[0], _four_words(data, at)[0]
    low = 2 ** (8 * length) - 1
    return bool(word) and found & low in (word * _FACTOR & low, _old_next(word) & low)


def _carries_on(data: bytes, at: int, head: int) -> bool:
    """Whether the sector's first `head` bytes continue a sequence of the sector before."""
    return head > 0 and any(
        _predicts(data, at - back - stride, at - back, min(8, back + head))
        for back in range(8)
        for stride in _STRIDES
    )


def _five_byte_heads(data: bytes, at: int) -> bool:
    """Four sectors that each begin with five random bytes, too few for the formula to show."""
    heads = [data[each : each + SECTOR].rstrip(b"\0") for each in range(at, at + _MARGIN, SECTOR)]
    joined = b"".join(heads)
    # A random byte may be zero too.
    alike = all(3 <= len(head) <= 5 for head in heads)
    return alike and max(joined) > 127 and len(set(joined)) > 0.6 * len(joined)


def scan(start: int, at: int, end: int, deadline: int) -> str:
    """The input is the device from byte `start`. Says how far from `at` its sectors passed."""
    passes, data = Judge().passes, bytes(_MARGIN)
    start -= _MARGIN
    while True:
        more = sys.stdin.buffer.read(2**20)
        data += more or bytes(_MARGIN)
        stop = min(end, start + len(data) - _MARGIN)
        for each in range(at - start, stop - start, SECTOR):
            if not passes(data, each):
                return f"{start + each} unknown"
        if stop > at:
            at = stop
            if at == end or time.time() >= deadline:
                break
        if not more:
            break
        done = max(0, len(data) - 2 * _MARGIN)
        start, data = start + done, data[done:]
    return str(at)


if __name__ == "__main__":
    sys.stdout.write(scan(*map(int, sys.argv[1:])))
