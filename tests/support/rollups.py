"""Reads the intervals of a roll-up, which the product only stores and exports."""

import zlib

import numpy as np

from iofleet.analysis import table
from iofleet.analysis.table import Intervals


def unpack_intervals(packed: bytes) -> Intervals:
    planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(8 * table.COLUMNS, -1)
    return Intervals(np.ascontiguousarray(planes.T).view("<f8"))
