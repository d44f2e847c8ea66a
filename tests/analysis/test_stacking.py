import numpy as np

from iofleet.analysis import histograms
from iofleet.analysis.block import Histograms
from iofleet_agent.contract.histogram import BUCKETS


def test_stacking_in_place_gives_what_stacking_one_by_one_does():
    rng = np.random.default_rng(1)
    packed = []
    for _ in range(3000):
        first = int(rng.choice([0, BUCKETS - 1, rng.integers(BUCKETS)]))
        top = 2 ** int(rng.choice([7, 15, 31, 50]))
        counts = rng.integers(1, top, rng.integers(1, BUCKETS - first + 1), np.uint64)
        packed.append(histograms.pack(counts, first))
    together = Histograms.of(range(len(packed)), [0] * len(packed), packed)
    which = rng.permutation(len(packed))
    expected = list(histograms.stacked(together.packed(which)))
    assert len(expected) == 8
    for ours, theirs in zip(together.stacked(which), expected, strict=True):
        assert (ours[0].tolist(), ours[1]) == (theirs[0].tolist(), theirs[1])
        assert np.array_equal(ours[2], theirs[2])
