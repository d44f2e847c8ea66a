import pytest

from iofleet.planning.rates import asked_iops, gap_variation

SPLIT = "4096/50:12288/50"


@pytest.mark.parametrize(
    ("options", "iops"),
    [
        ({"rw": "read"}, None),
        ({"rw": "read", "thinktime": 1000}, None),
        ({"rw": "randread", "rate_iops": 500, "numjobs": 4}, 500),
        ({"rw": "randread", "rate_iops": 500, "bssplit": SPLIT}, 500),
        ({"rw": "randrw", "rate_iops": 500}, 1000),
        ({"rw": "randrw", "rate_iops": 500, "rwmixread": 100}, 500),
        ({"rw": "randrw", "rate_iops": 500, "rwmixread": 0}, 500),
        ({"rw": "randrw", "rate_iops": "700,300", "rwmixread": 70}, 1000),
        ({"rw": "write", "rate": 2**20, "bs": 65536}, 16),
        ({"rw": "rw", "rate": 2**20, "bssplit": SPLIT}, 256),
    ],
)
def test_the_rate_that_one_job_is_asked_for(options, iops):
    assert asked_iops(options) == iops


@pytest.mark.parametrize(
    ("options", "variation"),
    [({"bs": 8192}, 0), ({"bssplit": SPLIT}, 0.5), ({"rate_process": "poisson"}, 1)],
)
def test_how_much_the_gaps_vary(options, variation):
    assert gap_variation({"rw": "read", "rate_iops": 100, **options}) == variation
