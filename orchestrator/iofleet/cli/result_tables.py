"""A campaign's result, one of its steps, or a comparison as tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rich.text import Text

from iofleet.cli.terminal import marked, out, show, show_table, style_of, text
from iofleet.model import wording
from iofleet.model.comparison import Comparison
from iofleet.model.figures import Figures, due_differs
from iofleet.model.result import CampaignDocument, Curve, Gate, Point, StepDocument
from iofleet.model.summary import Check
from iofleet.model.values import JsonObject
from iofleet.render import comparisons, faults, findings, phrases, scopes, speeds
from iofleet_agent.contract.drivers import driver_of

_LATENCIES = ("mean", "p99", "p99.9")
_FIGURES = (">IOPS", ">bandwidth", *(f">{name}" for name in _LATENCIES))
_SPARE = (">p99.9", ">per target", "load", ">bandwidth", ">per core", ">linear")
Row = list[str | Text]


def _rows(
    labels: Sequence[str], figures: Figures | None, rest: Sequence[str | Text] = ()
) -> list[Row]:
    """A row of figures and, where they differ, one of the latencies from when each I/O was due."""
    if figures is None:
        return [[*labels, *[wording.NOTHING] * len(_FIGURES), *rest]]
    rates = [wording.iops(figures.iops), wording.bandwidth(figures.bytes_per_s)]
    own = [wording.latency(figures.latency_us.get(name)) for name in _LATENCIES]
    rows: list[Row] = [[*labels, *rates, *own, *rest]]
    if figures.due_latency_us and any(due_differs(figures, name) for name in _LATENCIES):
        due = [wording.latency(figures.due_latency_us.get(name)) for name in _LATENCIES]
        # A narrow terminal drops other columns, but never that of the IOPS.
        cells = [*[""] * len(labels), wording.DUE, "", *due, *[""] * len(rest)]
        rows.append([text(cell, "yellow") for cell in cells])
    return rows


def _show_figures(headings: Sequence[str], rows: list[Row], spare: Sequence[str] = _SPARE) -> bool:
    """Whether it showed a latency from when I/Os were due."""
    show_table(headings, rows, spare)
    return any(str(row[headings.index(">IOPS")]) == wording.DUE for row in rows)


def _judged(result: StepDocument | Point, skipped: int) -> Text:
    scope = scopes.mark(result.verdict, result.scope)
    remark = f", {scope}" if scope else f" ({skipped} skipped)" if skipped else ""
    return marked(result.verdict or wording.NOTHING) + text(remark, "" if scope else "dim")


def _verdict(step: StepDocument) -> Text:
    if step.status == "completed":
        return _judged(step, sum(c.outcome == "skipped" for c in step.checks))
    workers = step.workers
    return marked(step.status, f", {workers.reported} of {workers.expected} workers")


def show_campaign(campaign: CampaignDocument) -> None:
    show(f"{campaign.name} · {campaign.id} · {campaign.status}", "bold")
    if campaign.baselines:
        show(f"baseline: {', '.join(campaign.baselines)}")
    if campaign.imported:
        show(phrases.origin(campaign.imported))
    steps = campaign.steps
    rows: list[Row] = []
    for step in campaign.singles:
        load = wording.load(step.params, step.swept)
        rows += _rows([str(step.number), step.test, load], step.main, [_verdict(step)])
        for way, figures in phrases.directions(step).items():
            rows += _rows(["", "", f"  {way}"], figures, [""])
    due = [_show_figures((">#", "test", "load", *_FIGURES, "verdict"), rows)] if rows else []
    due += [_show_curve(curve, campaign.by_id) for curve in campaign.curves]
    due += [_show_groups(step) for step in steps if step.groups]
    for step in steps:
        _show_faults(step, f"#{step.number} ")
    if any(due) or any(f.during and f.during.due_latency_us for s in steps for f in s.faults):
        show(f"\n{phrases.DUE_NOTE}", "dim")
    if said := scopes.sentences(campaign.last_attempts):
        show("\n" + "\n".join(said))
    _show_checks([step for step in steps if step.status == "completed"])
    _show_limits(campaign)
    remarks = [(step, remark) for step in steps for remark in _remarks(step)]
    if remarks or campaign.notes or campaign.gate:
        show()
    for step, (remark, style) in remarks:
        show(f"#{step.number} {remark}", style)
    for note in campaign.notes:
        show(note)
    if campaign.gate:
        _show_gate(campaign.gate, campaign.by_id)


def _remarks(step: StepDocument) -> list[tuple[str, str]]:
    remarks = [(phrases.event(event), "") for event in step.events if not event.is_fault]
    if missed := phrases.missed_rate([step]):
        remarks.append((f"IOPS: {missed}", "yellow"))
    if step.settling and not step.settling.steady:
        remarks.append((phrases.settling(step.settling, step.warmup_s), "yellow"))
    return remarks


def _show_faults(step: StepDocument, prefix: str = "") -> None:
    for fault in step.faults:
        show(f"\n{prefix}{faults.heading(fault)}", "bold")
        for clause in faults.clauses(fault):
            show(f"  {clause}")
        headings, rows = faults.period_table(fault)
        if rows:
            show_table(headings, rows, (">max", f">mean {wording.DUE}", ">mean"))
    for mishap in faults.mishaps(step.actions):
        show(f"\n{prefix}{mishap.sentence}", "red")
        for line in mishap.output:
            show(f"  {line}", "dim")


def _show_limits(campaign: CampaignDocument) -> None:
    numbers = findings.limits(findings.notable_steps(campaign))
    if numbers:
        show("\nWhat limited it", "bold")
    for limit, steps in numbers.items():
        show(f"{wording.step_numbers(steps)}: {limit}")


def _show_checks(steps: list[StepDocument]) -> None:
    groups = [group for group in findings.grouped(steps) if group.check.notable]
    if groups:
        show("\nChecks that did not pass (`iofleet show ID --step N` has them all)", "bold")
    for group in (case for each in groups for case in each.cases):
        where = f" in {wording.step_numbers(group.numbers)}"
        _show_check(group.check, where if group.alike else f"{where}; in #{group.numbers[0]}")


def _show_check(check: Check, where: str = "") -> None:
    heading = text(f"{check.outcome:8}", "dim" if check.waived else style_of(check.outcome))
    out.print(heading + text(f"{check.name}{where}: {findings.detail(check)}"))


def _show_curve(curve: Curve, by_id: dict[str, StepDocument]) -> bool:
    points, axis = curve.points, curve.axis
    show(f"\n{phrases.curve_title(curve)}", "bold")
    columns = phrases.curve_extras(curve)
    extras = {f">{name[0].lower()}{name[1:]}": cells for name, cells in columns.items()}
    rows: list[Row] = []
    for index, point in enumerate(points):
        steps = ",".join(str(by_id[step_id].number) for step_id in point.step_ids)
        rest: Row = [
            *(cells[index] for cells in extras.values()),
            _judged(point, point.skipped_checks),
            text(", ".join(phrases.marks(curve, point)), "bold"),
        ]
        rows += _rows([steps, phrases.point_load(curve, point)], point.total, rest)
        for way, figures in phrases.parts(point).items():
            rows += _rows(["", f"  {way}"], figures, [""] * len(rest))
    due = _show_figures((">#", f">{axis}", *_FIGURES, *extras, "verdict", ""), rows)
    felt = [[phrases.point_load(curve, p), *row] for p in points for row in faults.point_rows(p)]
    if felt:
        show()
        show_table((f">{axis}", "fault", *faults.FIGURE_HEADINGS), felt, [f">{axis}"])
    if curve.answer:
        show(curve.answer, "bold")
    return due


def _show_groups(step: StepDocument) -> bool:
    show(f"\n#{step.number} {step.test} · {wording.load(step.params, step.swept)}", "bold")
    rows = [row for labels, total in phrases.phase_rows(step) for row in _rows(labels, total)]
    return _show_figures(("group", ">workers", ">time", "running", *_FIGURES), rows)


def show_step(step: StepDocument, logs: list[JsonObject]) -> None:
    load = wording.load(step.params, step.swept)
    show(f"#{step.number} {step.test} · {load} · {step.status}", "bold")
    if step.kind != "prepare":
        rows = _rows(["cluster"], step.main)
        for way, figures in phrases.directions(step).items():
            rows += _rows([f"  its {way}"], figures)
        workers, totals = step.per_worker or [], {h.host: h.main for h in step.per_host or []}
        for host in dict.fromkeys(worker.host for worker in workers):
            rows += _rows([f"  {host}"], totals.get(host))
            for worker in workers:
                if worker.host == host:
                    rows += _rows([f"    {worker.worker}"], worker.main)
        if _show_figures(("", *_FIGURES), rows, ()):
            show(phrases.DUE_NOTE, "dim")
    if missed := phrases.missed_rate([step]):
        show(f"IOPS: {missed}", "yellow")
    if step.settling:
        show(phrases.settling(step.settling, step.warmup_s))
    for event in step.events:
        if not event.is_fault:
            show(phrases.event(event))
    _show_faults(step)
    for sentence in scopes.sentences([step]):
        show(sentence)
    for check in findings.ordered(step.checks):
        _show_check(check)
    if step.limit:
        show(f"\n{step.limit}", "bold")
    for name, value in phrases.derived(step.derived):
        show(f"{name}: {value}")
    for log in logs:
        show(f"\n{log['worker']} on {log['host']}: {log['error'] or log['status']}", "bold")
        tool = driver_of(step.params).program
        show(
            "\n".join([log["job_file"].rstrip(), *(f"{tool}: {line}" for line in log["messages"])])
        )


def _show_gate(gate: Gate, steps: Mapping[str, StepDocument]) -> None:
    unmet = [each for each in gate.expectations if each.outcome != "pass"]
    for each in unmet:
        heading = f"#{steps[each.step_id].number} {each.test}"
        line = f"{heading}: {comparisons.expectation(each)} ({each.outcome})"
        show(line, style_of(each.outcome))
    if count := len(gate.expectations):
        show(f"Expectations: {count - len(unmet)} of {count} held")
    if gate.baseline:
        show_comparison(gate.baseline)
    show(f"Gate: {gate.outcome}", style_of(gate.outcome))


def show_comparison(comparison: Comparison, names: Sequence[str] = ()) -> None:
    """`names` are those of its two sides, if they stand among others."""
    base, new = comparison.base, comparison.new
    show(f"{new.name} · {new.id} against {base.name} · {base.id}", "bold")
    rows = comparisons.change_rows(comparison.steps)
    show_table(
        comparisons.CHANGE_HEADINGS, ([*row[:-1], marked(row[-1])] for row in rows), [">tolerance"]
    )
    for note in comparisons.notes(comparison):
        show(note, "dim")
    if comparison.environment:
        show()
        rows = comparisons.difference_rows(comparison.environment)
        show_table(("what differs", "baseline", "new"), rows)
    show()
    for step in comparison.steps:
        if step.outcome != "pass":
            show(f"{step.label}: {step.detail}", style_of(step.outcome))
    for label, speed, evidence, before, after in speeds.rows(comparison):
        # Why a load was not compared stands above.
        why = "" if speed == speeds.NOT_COMPARED else f": {evidence}"
        show(f"{label}: {speed}{why} (baseline: {before}; new: {after})")
    if conclusion := speeds.conclusion(comparison, names):
        show(conclusion, "bold")
    show(f"Baseline: {comparison.outcome}. {comparison.detail}", style_of(comparison.outcome))
