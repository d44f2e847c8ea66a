"""Reads the intervals of a roll-up, which the product only stores and exports."""

import zlib

import numpy as np

from iofleet.analysis import table
from iofleet.analysis.table import Intervals


def unpack_intervals(packed: bytes) -> Intervals:
    planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(8 * table.ERRORS, -1)
    numbers = np.ascontiguousarray(planes.T).view("<f8")
    return Intervals(np.pad(numbers, ((0, 0), (0, table.COLUMNS - table.ERRORS))))
