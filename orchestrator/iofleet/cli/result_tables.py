"""A campaign's result as tables."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text

from iofleet.cli.client import Document
from iofleet.cli.gate_tables import show_gate
from iofleet.cli.terminal import marked, out, show, show_table, style_of, text
from iofleet.model import wording

_LATENCIES = ("mean", "p99", "p99.9")
_FIGURES = (">IOPS", ">bandwidth", *(f">{name}" for name in _LATENCIES))
_SPARE = (">p99.9", ">per target", "load", ">bandwidth", ">per core", ">linear")
Row = list[str | Text]


def _rows(labels: Row, figures: Document | None, rest: Row | None = None) -> list[Row]:
    """A row of figures and, where they differ, one of the latencies from when each I/O was due."""
    rest = rest or []
    if figures is None:
        return [[*labels, *[wording.NOTHING] * len(_FIGURES), *rest]]
    rates = [wording.iops(figures["iops"]), wording.bandwidth(figures["bytes_per_s"])]
    own = [wording.latency(figures["latency_us"][name]) for name in _LATENCIES]
    rows: list[Row] = [[*labels, *rates, *own, *rest]]
    if any(wording.due_differs(figures, name) for name in _LATENCIES):
        due = [wording.latency(figures["due_latency_us"][name]) for name in _LATENCIES]
        # A narrow terminal drops other columns, but never that of the IOPS.
        cells = [*[""] * len(labels), wording.DUE, "", *due, *[""] * len(rest)]
        rows.append([text(cell, "yellow") for cell in cells])
    return rows


def _directions(result: Document) -> dict[str, Document | None]:
    if "x" in result and result["groups"]:
        return {f"  {name}": figures for name, figures in result["groups"].items()}
    both = result["read"] and result["write"]
    return {f"  {way}s": result[way] for way in ("read", "write") if both}


def _show_figures(headings: Sequence[str], rows: list[Row], spare: Sequence[str] = _SPARE) -> bool:
    """Whether it showed a latency from when I/Os were due."""
    show_table(headings, rows, spare)
    return any(str(row[headings.index(">IOPS")]) == wording.DUE for row in rows)


def _judged(verdict: str, skipped: int) -> Text:
    return marked(verdict) + text(f" ({skipped} skipped)" if skipped else "", "dim")


def _verdict(step: Document) -> Text:
    if step["status"] == "completed":
        return _judged(step["verdict"], sum(c["outcome"] == "skipped" for c in step["checks"]))
    workers = step["workers"]
    return marked(step["status"], f", {workers['reported']} of {workers['expected']} workers")


def show_campaign(campaign: Document) -> None:
    show(f"{campaign['name']} · {campaign['id']} · {campaign['status']}", "bold")
    if campaign["imported"]:
        show(wording.origin(campaign["imported"]))
    steps = campaign["steps"]
    on_curves = wording.steps_on_curves(campaign)
    rows: list[Row] = []
    for step in steps:
        if step["kind"] != "prepare" and step["id"] not in on_curves:
            load = wording.load(step["params"], step["swept"])
            rows += _rows(
                [str(step["number"]), step["test"], load], step["total"], [_verdict(step)]
            )
            for way, figures in _directions(step).items():
                rows += _rows(["", "", way], figures, [""])
    due = [_show_figures((">#", "test", "load", *_FIGURES, "verdict"), rows)] if rows else []
    numbers = {step["id"]: step["number"] for step in steps}
    due += [_show_curve(curve, numbers) for curve in campaign["curves"]]
    due += [_show_groups(step) for step in steps if step["groups"]]
    if any(due):
        show(f"\n{wording.DUE_NOTE}", "dim")
    _show_limits(campaign, on_curves)
    _show_checks([step for step in steps if step["status"] == "completed"])
    remarks = [(step, remark) for step in steps for remark in _remarks(step)]
    if remarks or campaign["notes"] or campaign["gate"]:
        show()
    for step, (remark, style) in remarks:
        show(f"#{step['number']} {remark}", style)
    for note in campaign["notes"]:
        show(note)
    if campaign["gate"]:
        show_gate(campaign["gate"], numbers)


def _remarks(step: Document) -> list[tuple[str, str]]:
    remarks = [(wording.event(event), "") for event in step["events"]]
    if missed := wording.missed_rate([step]):
        remarks.append((f"IOPS: {missed}", "yellow"))
    if step["settling"] and not step["settling"]["steady"]:
        remarks.append((wording.settling(step["settling"], step["warmup_s"]), "yellow"))
    return remarks


def _show_limits(campaign: Document, on_curves: set[str]) -> None:
    """Of a curve, only the point that matters most."""
    notable = {
        point["step_ids"][-1]
        for curve in campaign["curves"]
        for point in curve["points"]
        if point == curve["best"] or (not curve["best"] and curve["peak"] in (point["x"], None))
    }
    numbers = wording.limits(
        [step for step in campaign["steps"] if step["id"] in notable or step["id"] not in on_curves]
    )
    if numbers:
        show("\nWhat limited it", "bold")
    for limit, steps in numbers.items():
        show(f"{wording.step_numbers(steps)}: {limit}")


def _show_checks(steps: list[Document]) -> None:
    """Each check that has something to say, once, in the words of its first step."""
    found: dict[tuple[str, str, str | None], list[tuple[int, Document]]] = {}
    for step in steps:
        for check in step["checks"]:
            if wording.is_notable(check):
                kind = (check["outcome"], check["name"], check["waived"])
                found.setdefault(kind, []).append((step["number"], check))
    if found:
        show("\nChecks that did not pass (`iofleet show ID --step N` has them all)", "bold")
    for kind in sorted(found, key=lambda kind: kind[0] != "fail"):
        first, check = found[kind][0]
        numbers = wording.step_numbers([number for number, _ in found[kind]])
        alike = all(other["detail"] == check["detail"] for _, other in found[kind])
        _show_check(check, f" in {numbers}" if alike else f" in {numbers}; in #{first}")


def _show_check(check: Document, where: str = "") -> None:
    waiver = f" Waived: {check['waived']}" if check["waived"] else ""
    heading = text(f"{check['outcome']:8}", "dim" if waiver else style_of(check["outcome"]))
    out.print(heading + text(f"{check['name']}{where}: {check['detail']}{waiver}"))


def _show_curve(curve: Document, numbers: dict[str, int]) -> bool:
    points, axis = curve["points"], curve["axis"]
    show(f"\n{wording.curve_title(curve)}", "bold")
    columns = wording.curve_extras(curve)
    extras = {f">{name[0].lower()}{name[1:]}": cells for name, cells in columns.items()}
    rows: list[Row] = []
    for index, point in enumerate(points):
        steps = ",".join(str(numbers[step_id]) for step_id in point["step_ids"])
        rest: Row = [
            *(cells[index] for cells in extras.values()),
            _judged(point["verdict"], point["skipped_checks"]),
            text(", ".join(wording.marks(curve, point)), "bold"),
        ]
        rows += _rows([steps, wording.point_load(curve, point)], point, rest)
        for way, figures in _directions(point).items():
            rows += _rows(["", way], figures, [""] * len(rest))
    due = _show_figures((">#", f">{axis}", *_FIGURES, *extras, "verdict", ""), rows)
    if curve["answer"]:
        show(curve["answer"], "bold")
    return due


def _show_groups(step: Document) -> bool:
    show(
        f"\n#{step['number']} {step['test']} · {wording.load(step['params'], step['swept'])}",
        "bold",
    )
    rows: list[Row] = []
    for name, group in step["groups"].items():
        for phase in group["phases"]:
            others = [other for other in phase["running"] if other != name]
            labels: Row = [
                name,
                str(len(group["workers"])),
                f"{phase['from_s']:.0f}–{phase['to_s']:.0f} s",
                f"with {', '.join(others)}" if others else "alone",
            ]
            rows += _rows(labels, phase["total"])
    return _show_figures(("group", ">workers", ">time", "running", *_FIGURES), rows)


def show_step(step: Document, logs: list[Document]) -> None:
    load = wording.load(step["params"], step["swept"])
    show(f"#{step['number']} {step['test']} · {load} · {step['status']}", "bold")
    if step["kind"] != "prepare":
        rows = _rows(["cluster"], step["total"])
        for host in dict.fromkeys(worker["host"] for worker in step["per_worker"] or []):
            total = next((each["total"] for each in step["per_host"] if each["host"] == host), None)
            rows += _rows([f"  {host}"], total)
            for worker in step["per_worker"]:
                if worker["host"] == host:
                    rows += _rows([f"    {worker['worker']}"], worker["total"])
        if _show_figures(("", *_FIGURES), rows, ()):
            show(wording.DUE_NOTE, "dim")
    if missed := wording.missed_rate([step]):
        show(f"IOPS: {missed}", "yellow")
    if step["settling"]:
        show(wording.settling(step["settling"], step["warmup_s"]))
    for event in step["events"]:
        show(wording.event(event))
    for check in step["checks"]:
        _show_check(check)
    if step["limit"]:
        show(f"\n{step['limit']}", "bold")
    for name, value in wording.derived(step["derived"] or {}):
        show(f"{name}: {value}")
    for log in logs:
        show(f"\n{log['worker']} on {log['host']}: {log['error'] or log['status']}", "bold")
        tool = "perf" if step["params"].get("ioengine") == "spdk_perf" else "fio"
        show(
            "\n".join([log["job_file"].rstrip(), *(f"{tool}: {line}" for line in log["messages"])])
        )
