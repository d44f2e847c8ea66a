"""When a saved spec runs: a cron expression, read on the wall clock of a time zone."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterError, croniter

from iofleet.errors import InputError

_EXAMPLE = 'write the minute, hour, day, month and weekday, as in "0 2 * * *" for 02:00 each night'


@dataclass(frozen=True)
class Schedule:
    cron: str
    time_zone: str = "UTC"

    def next_after(self, after_at: float) -> float:
        """A time that the clocks repeat comes once. One that they skip comes an hour later."""
        zone = ZoneInfo(self.time_zone)
        times = croniter(self.cron, datetime.fromtimestamp(after_at, zone).replace(tzinfo=None))
        while (at := times.get_next(datetime).replace(tzinfo=zone).timestamp()) <= after_at:
            pass
        return float(at)

    def wall_clock(self, at: float) -> str:
        return f"{datetime.fromtimestamp(at, ZoneInfo(self.time_zone)):%a %Y-%m-%d %H:%M %Z}"


def checked(given: Schedule, now_at: float) -> Schedule:
    zones = {name.lower(): name for name in available_timezones() - {"localtime"}}
    zone = zones.get(given.time_zone.strip().lower())
    if zone is None:
        raise InputError(
            f'"{given.time_zone[:80]}" is not a time zone; write one such as Europe/Berlin or UTC'
            + _near(given.time_zone, list(zones.values())),
            field="time_zone",
        )
    fields = given.cron.lower().split()
    schedule = Schedule(" ".join(fields), zone)
    # croniter would take a sixth field for seconds, and "r" for a new random value at each reading.
    plain = len(fields) == 5 and not any(field.startswith("r") for field in fields)
    if not ((plain or schedule.cron.startswith("@")) and croniter.is_valid(schedule.cron)):
        raise InputError(f'"{given.cron[:80]}" is not a cron expression; {_EXAMPLE}', field="cron")
    try:
        schedule.next_after(now_at)
    except CroniterError:
        raise InputError(f'"{schedule.cron}" never comes; check its day', field="cron") from None
    return schedule


def _near(name: str, zones: list[str]) -> str:
    city = name.strip().lower().replace(" ", "_").rpartition("/")[2]
    same = sorted(zone for zone in zones if zone.lower().endswith(f"/{city}"))
    return f", perhaps {same[0]}" if same else ""
