"""Iometer's access patterns, in configurations and in results."""

from __future__ import annotations


def pattern(read_pct: int, random_pct: int) -> dict[str, int | str]:
    """As a spec's options."""
    direction = {100: "read", 0: "write"}.get(read_pct, "rw")
    options: dict[str, int | str] = {"rw": f"rand{direction}" if random_pct else direction}
    if direction == "rw":
        options["rwmixread"] = read_pct
    if 0 < random_pct < 100:
        options["percentage_random"] = random_pct
    return options
