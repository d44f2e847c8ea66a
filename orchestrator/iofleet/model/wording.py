"""Figures in words, for terminals and pages alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from statistics import fmean
from typing import Any

from iofleet.model.spec import CLUSTER_OPTIONS, plain
from iofleet_agent.contract.options import Value

NOTHING = "–"
DUE = "from when due"
DUE_NOTE = (
    "fio's own latency starts when an I/O is sent. Latency “from when due” starts when the set "
    "rate called for it, so it includes the wait behind a stall or a backlog. Expectations and "
    "limits go by that one."
)
# The two latencies of a load with a set rate are both shown if they differ by more than this.
DUE_RATIO = 1.1
# A load that got less than this share of its rate missed it.
RATE_MET_PCT = 98


def _three_digits(value: float) -> str:
    return (
        f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"
    )


def iops(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}"


def bandwidth(bytes_per_s: float | None) -> str:
    """In powers of ten, as drives and networks are rated."""
    if bytes_per_s is None:
        return NOTHING
    if bytes_per_s >= 999.5e6:
        return f"{_three_digits(bytes_per_s / 1e9)} GB/s"
    return f"{_three_digits(bytes_per_s / 1e6)} MB/s"


def latency(microseconds: float | None) -> str:
    if microseconds is None:
        return NOTHING
    if microseconds >= 999.5e3:
        return f"{_three_digits(microseconds / 1e6)} s"
    if microseconds >= 999.5:
        return f"{_three_digits(microseconds / 1e3)} ms"
    return f"{_three_digits(microseconds)} µs"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    if minutes:
        return f"{minutes} min {rest:02} s" if rest else f"{minutes} min"
    return f"{seconds:.1f} s" if seconds < 10 and round(seconds, 1) % 1 else f"{rest} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def metric(name: str, value: float | None) -> str:
    """A figure that a bound is about."""
    if name == "longest_pause":
        return NOTHING if value is None else f"{value:.1f} s" if value >= 0.05 else "none seen"
    return {"iops": iops, "bytes_per_s": bandwidth}.get(name, latency)(value)


def due_differs(figures: Mapping[str, Any] | None, name: str | None = None) -> bool:
    """Whether this latency, or any, is another one from when each I/O was due than fio's own."""
    due = figures and figures["due_latency_us"]
    if not (figures and due):
        return False
    pairs = ((due.get(each), figures["latency_us"].get(each)) for each in ([name] if name else due))
    return any(late and (not own or late > DUE_RATIO * own) for late, own in pairs)


def missed_rate(steps: Sequence[Mapping[str, Any]]) -> str | None:
    """Of a step, or of a point's repeats. The check `rate` knows what chance can explain."""
    rates = [step["rate"] for step in steps if step["rate"]]
    doubted = any(c["name"] == "rate" and is_notable(c) for step in steps for c in step["checks"])
    if not (rates and doubted):
        return None
    asked, share = rates[0]["asked_iops"], fmean(rate["delivered_pct"] for rate in rates)
    return f"asked {iops(asked)}, got {iops(asked * share / 100)}" if share < RATE_MET_PCT else None


def runs(point: Mapping[str, Any], by_id: Mapping[str, Any]) -> list[Any]:
    """The steps that a point's figures are of: a confirmation outranks the probe before it."""
    tried = [by_id[step_id] for step_id in point["step_ids"]]
    return [step for step in tried if step["kind"] == "measure"] or tried


def option(name: str, value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if name in ("bs", "size", "offset", "blockalign", "rate") and isinstance(value, int) and value:
        for unit, power in (("G", 30), ("M", 20), ("k", 10)):
            if value % (1 << power) == 0:
                return f"{value >> power}{unit}"
    return str(value)


def load(params: Mapping[str, Value], swept: Sequence[str] = ()) -> str:
    """A step's load in brief, such as "randrw 70/30 4k qd16"."""
    if any("." in name for name in params):
        groups = dict.fromkeys(name.split(".")[0] for name in params if "." in name)
        return " ".join([" + ".join(groups), *settings({name: params[name] for name in swept})])
    words = [str(params["rw"])] if "rw" in params else []
    if "rwmixread" in params:
        words.append(f"{params['rwmixread']}/{100 - int(params['rwmixread'])}")
    if "bs" in params:
        words.append(option("bs", params["bs"]))
    if "iodepth" in params:
        words.append(f"qd{params['iodepth']}")
    if params.get("numjobs", 1) != 1 or "numjobs" in swept:
        words.append(f"×{params['numjobs']}")
    shown = ("rw", "rwmixread", "bs", "iodepth", "numjobs")
    notable = (*swept, "rate_iops", "rate", *CLUSTER_OPTIONS)
    rest = {name: value for name, value in params.items() if name in notable and name not in shown}
    return " ".join(words + settings(rest))


def shape(used: Mapping[str, int | None]) -> str:
    """An imported step may lack all but its workers."""
    words = [count(n, noun) for noun in ("worker", "target", "job") if (n := used[f"{noun}s"])]
    in_flight = used["in_flight"]
    return ", ".join(words + ([f"up to {count(in_flight, 'I/O')} in flight"] if in_flight else []))


def origin(imported: Mapping[str, Any]) -> str:
    files = imported["files"]
    what = count(len(files), "file") if files[1:] else files[0]
    return f"imported from {what} ({', '.join(imported['formats'])})"


def settings(params: Mapping[str, Value]) -> list[str]:
    return [f"{name}={option(plain(name), value)}" for name, value in params.items()]


def percent(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.1f}%"


def margin(point: Mapping[str, Any]) -> str:
    """Half the width of the 95% interval of a point's IOPS."""
    return iops(point["ci95"]["iops"][1] - point["iops"]) if point["ci95"] else NOTHING


def curve_title(curve: Mapping[str, Any]) -> str:
    return " · ".join([curve["test"], *settings(curve["fixed"])])


def point_load(curve: Mapping[str, Any], point: Mapping[str, Any]) -> str:
    x = option(plain(curve["axis"]), point["x"])
    return f"{x} at {point['total_iops']:,}/s" if point["total_iops"] else x


def curve_extras(curve: Mapping[str, Any]) -> dict[str, list[str]]:
    """The columns that only some curves have, with a cell for each point."""
    points, by_target = curve["points"], curve["axis"] == "target_count"
    extras = {
        "± IOPS": [margin(point) for point in points],
        "Linear": [percent(point["linear_pct"]) for point in points],
        "Per core": [iops(point["iops_per_core"]) for point in points],
        "Per target": [
            iops(p["iops_per_target"] if by_target or p["iops_per_target"] != p["iops"] else None)
            for p in points
        ],
    }
    return {name: cells for name, cells in extras.items() if set(cells) != {NOTHING}}


def parts(result: Mapping[str, Any]) -> dict[str, Any]:
    """The figures within a step or point: its groups', or else those of both directions."""
    if result["groups"]:
        # A point's groups are figures, and a step's hold theirs under `total`.
        return {name: own and own.get("total", own) for name, own in result["groups"].items()}
    both = result["read"] and result["write"]
    return {f"{way}s": result[way] for way in ("read", "write") if both}


def marks(curve: Mapping[str, Any], point: Mapping[str, Any]) -> list[str]:
    names = ["answer"] if point == curve["best"] else []
    if point["total_iops"] is None:
        names += [name for name in ("knee", "peak", "collapse") if curve[name] == point["x"]]
    return names + (["over the limit"] if point["within_limit"] is False else [])


def settling(found: Mapping[str, Any], warmup_s: float) -> str:
    rounds = ""
    if found["range_pct"] is not None:
        rounds = (
            f": the last five rounds had a range of {found['range_pct']:.1f}% and a drift of "
            f"{found['drift_pct']:+.1f}%"
        )
    if found["steady"]:
        return f"steady after {duration(warmup_s)}{rounds}"
    return f"the warm-up hit its bound of {duration(warmup_s)} and was not steady{rounds}"


def event(impact: Mapping[str, Any]) -> str:
    heading = f'"{impact["text"]}" at {impact["offset_s"]:z.0f} s'
    if impact["dip_pct"] is None:
        return f"{heading}: too near a start, an end or another event to measure"
    pause = metric("longest_pause", impact["longest_pause_s"] or 0)
    recovery_s = impact["recovery_s"]
    recovery = "not recovered" if recovery_s is None else f"recovered after {recovery_s:.0f} s"
    return (
        f"{heading}: IOPS dipped by {impact['dip_pct']:.0f}%, from {iops(impact['baseline_iops'])} "
        f"to {iops(impact['lowest_iops'])}; longest pause: {pause}"
        + (f"; {recovery}" if recovery_s != 0 else "")
    )


def step_numbers(numbers: Sequence[int]) -> str:
    """Such as "#2–5, 8"."""
    spans = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return "#" + ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in spans)


def moment(rfc3339: str) -> str:
    """Of a document's time, which is in UTC."""
    return f"{rfc3339[:10]} {rfc3339[11:16]} UTC"


def steps_on_curves(campaign: Mapping[str, Any]) -> set[str]:
    return {i for c in campaign["curves"] for point in c["points"] for i in point["step_ids"]}


def limits(steps: Sequence[Mapping[str, Any]]) -> dict[str, list[int]]:
    """The numbers of the steps that each likely limit is said of."""
    numbers: dict[str, list[int]] = {}
    for step in steps:
        if step["limit"]:
            numbers.setdefault(step["limit"], []).append(step["number"])
    return numbers


def is_notable(check: Mapping[str, Any]) -> bool:
    """Whether it keeps its step from being valid, unless waived. Verdicts go by this too."""
    if check["outcome"] != "skipped":
        return bool(check["outcome"] != "pass")
    # Only for SPDK is `reached_drives` skipped with a figure, and then it leaves no doubt. Only
    # while a read-back is owed is `integrity`.
    has_figure = bool(check["figures"])
    return {"reached_drives": not has_figure, "integrity": has_figure}.get(check["name"], False)


def findings(steps: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each outcome of each check once, in the words of its first step; the worst come first."""
    found: dict[tuple[str, str, str | None], dict[str, Any]] = {}
    for step in steps:
        for check in step["checks"] if step["kind"] != "prepare" else []:
            kind = (check["outcome"], check["name"], check["waived"])
            notable = is_notable(check)
            blank = {"numbers": [], "alike": True, "notable": notable}
            finding = found.setdefault(kind, check | blank)
            finding["numbers"].append(step["number"])
            finding["alike"] &= check["detail"] == finding["detail"]
    order = ("fail", "warn", "skipped", "pass")
    return sorted(found.values(), key=lambda finding: order.index(finding["outcome"]))


def derived(figures: Mapping[str, float | None]) -> list[tuple[str, str]]:
    """The name and value of each derived figure that is known."""
    words: dict[str, tuple[str, Callable[[float], str]]] = {
        "backend_iops": ("Back-end IOPS", iops),
        "backend_bytes_per_s": ("Back-end bandwidth", bandwidth),
        "drive_iops": ("IOPS that the drives saw", iops),
        "drive_bytes_per_s": ("Bandwidth that the drives saw", bandwidth),
        "iops_per_worker": ("IOPS per worker", iops),
        "iops_per_drive": ("IOPS per drive", iops),
        "iops_per_core": ("IOPS per core", iops),
        "cpu_us_per_io": ("CPU per I/O, whole hosts", latency),
        "fio_cpu_us_per_io": ("CPU per I/O, fio alone", latency),
        "storage_cpu_pct": ("Storage software's share of CPU", percent),
        "storage_memory_pct": ("Storage software's share of memory", percent),
        "price_per_iops": ("Price per IOPS", lambda price: f"{price:.3g}"),
    }
    return [
        (name, form(value))
        for key, (name, form) in words.items()
        if (value := figures.get(key)) is not None
    ]
