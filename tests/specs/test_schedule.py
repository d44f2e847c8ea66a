from datetime import datetime

import pytest

from iofleet.errors import InputError
from iofleet.specs.schedule import Schedule, checked


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("cron", "after", "first", "second"),
    [
        ("0 2 * * *", "2026-01-10T02:00+01", "2026-01-11T02:00+01", "2026-01-12T02:00+01"),
        ("0 2 * * SUN", "2026-01-07T12:00+01", "2026-01-11T02:00+01", "2026-01-18T02:00+01"),
        ("@weekly", "2026-01-07T12:00+01", "2026-01-11T00:00+01", "2026-01-18T00:00+01"),
        # The clocks skip 02:30, and then repeat it.
        ("30 2 * * *", "2026-03-28T12:00+01", "2026-03-29T03:30+02", "2026-03-30T02:30+02"),
        ("30 2 * * *", "2026-10-24T12:00+02", "2026-10-25T02:30+02", "2026-10-26T02:30+01"),
        ("30 2 * * *", "2026-10-25T02:10+01", "2026-10-26T02:30+01", "2026-10-27T02:30+01"),
    ],
)
def test_a_schedule_follows_its_zones_wall_clock(cron, after, first, second):
    schedule = checked(Schedule(f" {cron}\n", "europe/berlin"), at(after))
    assert schedule.time_zone == "Europe/Berlin"
    assert schedule.next_after(at(after)) == at(first)
    assert schedule.next_after(at(first)) == at(second)


@pytest.mark.parametrize(
    ("cron", "zone", "words"),
    [
        ("nightly", "UTC", "is not a cron expression"),
        ("", "UTC", "is not a cron expression"),
        ("0 25 * * *", "UTC", "is not a cron expression"),
        ("0 0 2 * * *", "UTC", "is not a cron expression"),
        ("R R * * *", "UTC", "is not a cron expression"),
        ("0 2 31 2 *", "UTC", "never comes"),
        ("0 2 * * *", "New York", "perhaps America/New_York"),
        ("0 2 * * *", "../../etc/passwd", "is not a time zone"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(cron, zone, words):
    with pytest.raises(InputError, match=words):
        checked(Schedule(cron, zone), at("2026-01-01T00:00+00"))
