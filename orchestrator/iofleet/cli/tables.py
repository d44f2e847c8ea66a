"""Results, previews and lists as tables."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from rich.text import Text

from iofleet import wording
from iofleet.cli.client import Document
from iofleet.cli.terminal import show, show_table, text
from iofleet_agent.contract.units import format_size

_FIGURES = (">IOPS", ">bandwidth", ">mean", ">p99", ">p99.9")
_STYLES = {
    **dict.fromkeys(("valid", "pass", "completed", "ready"), "green"),
    **dict.fromkeys(("suspect", "warn", "inconclusive", "cancelled"), "yellow"),
    **dict.fromkeys(("invalid", "fail", "failed", "incomplete", "offline"), "red"),
}


def _marked(word: str, rest: str = "") -> Text:
    return text(word + rest, _STYLES.get(word, ""))


def _figures(figures: Document | None) -> list[str]:
    if figures is None:
        return [wording.NOTHING] * len(_FIGURES)
    latencies = [wording.latency(figures["latency_us"][name]) for name in ("mean", "p99", "p99.9")]
    return [wording.iops(figures["iops"]), wording.bandwidth(figures["bytes_per_s"]), *latencies]


def _verdict(step: Document) -> Text:
    if step["status"] == "completed":
        return _marked(step["verdict"])
    workers = step["workers"]
    return _marked(step["status"], f", {workers['reported']} of {workers['expected']} workers")


def _local(time: str | None) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M") if time else ""


def show_campaign(campaign: Document) -> None:
    show(f"{campaign['name']} · {campaign['id']} · {campaign['status']}", "bold")
    steps = [step for step in campaign["steps"] if step["kind"] != "prepare"]
    rows: list[list[str | Text]] = []
    for step in steps:
        load = wording.load(step["params"], step["swept"])
        rows.append([str(step["number"]), step["test"], load, *_figures(step["total"])])
        rows[-1].append(_verdict(step))
        if step["read"] and step["write"]:
            rows += [["", "", f"  {way}s", *_figures(step[way]), ""] for way in ("read", "write")]
    if rows:
        show_table((">#", "test", "load", *_FIGURES, "verdict"), rows)
    for step in steps:
        for check in step["checks"]:
            if check["outcome"] in ("warn", "fail") and step["status"] == "completed":
                show(f"#{step['number']} {check['name']}: {check['detail']}", "yellow")
    for note in campaign["notes"]:
        show(note)
    if campaign["gate"]:
        _show_gate(campaign["gate"], {step["id"]: step["number"] for step in steps})


def _show_gate(gate: Document, numbers: dict[str, int]) -> None:
    unmet = [each for each in gate["expectations"] if each["outcome"] != "pass"]
    for each in unmet:
        found = wording.metric(each["metric"], each["measured"])
        show(
            f"#{numbers[each['step_id']]} {each['test']}: expected {each['bound']}, "
            f"measured {found} ({each['outcome']})",
            _STYLES[each["outcome"]],
        )
    held = f"{len(gate['expectations']) - len(unmet)} of {len(gate['expectations'])} held"
    show(f"Expectations: {gate['outcome']} ({held})", _STYLES[gate["outcome"]])


def show_step(step: Document, logs: list[Document]) -> None:
    load = wording.load(step["params"], step["swept"])
    show(f"#{step['number']} {step['test']} · {load} · {step['status']}", "bold")
    if step["kind"] != "prepare":
        rows = [["cluster", *_figures(step["total"])]]
        for host in dict.fromkeys(worker["host"] for worker in step["per_worker"] or []):
            total = next((each["total"] for each in step["per_host"] if each["host"] == host), None)
            rows.append([f"  {host}", *_figures(total)])
            rows += [
                [f"    {worker['worker']}", *_figures(worker["total"])]
                for worker in step["per_worker"]
                if worker["host"] == host
            ]
        show_table(("", *_FIGURES), rows)
    for check in step["checks"]:
        show(
            f"{check['outcome']:8}{check['name']}: {check['detail']}",
            _STYLES.get(check["outcome"], ""),
        )
    for log in logs:
        show(f"\n{log['worker']} on {log['host']}: {log['error'] or log['status']}", "bold")
        show("\n".join([log["job_file"].rstrip(), *(f"fio: {line}" for line in log["messages"])]))


def show_preview(preview: Document) -> None:
    show(f"{preview['name']} (dry run: nothing was started)", "bold")
    show_table(
        (">#", "test", "load", ">warm-up", ">duration"),
        (
            [
                str(number),
                step["test"],
                wording.load(step["params"], step["swept"]),
                *(wording.duration(step[key]) for key in ("warmup_s", "duration_s")),
            ]
            if step["kind"] != "prepare"
            else [str(number), step["test"], f"fill {format_size(preview['fill_bytes'])}", "", ""]
            for number, step in enumerate(preview["steps"], start=1)
        ),
    )
    show()
    uses = {
        "read": text("only read"),
        "create": text("created and filled", "yellow"),
        "overwrite": text("OVERWRITTEN", "bold red"),
    }
    show_table(
        ("worker", "host", "target", ">size", "will be"),
        (
            [t["worker"], t["host"], t["path"], format_size(t["size_bytes"] or 0), uses[t["use"]]]
            for t in preview["targets"]
        ),
    )
    fill = f", after writing {format_size(preview['fill_bytes'])}" if preview["fill_bytes"] else ""
    steps = wording.count(len(preview["steps"]), "step")
    show(f"\n{steps} in about {wording.duration(preview['estimated_s'])}{fill}.")
    for note in preview["notes"]:
        show(note)


def show_campaigns(campaigns: list[Document]) -> None:
    if not campaigns:
        show("No campaigns yet; start one with `iofleet run`.")
        return
    show_table(
        ("id", "name", "status", "cluster", "created"),
        (
            [
                c["id"],
                c["name"],
                _marked(c["status"]),
                ", ".join(c["clusters"]),
                _local(c["created_at"]),
            ]
            for c in campaigns
        ),
    )


def show_workers(workers: list[Document]) -> None:
    if not workers:
        show("No workers yet; start `iofleet agent --workers FILE` on each host.")
        return

    def state(worker: Document) -> Text:
        if not worker["online"]:
            return _marked("offline")
        if worker["held_by"]:
            return text(f"held by {worker['held_by']}")
        return text("faulty", "red") if worker["problem"] else _marked("ready")

    def target(facts: Document) -> str:
        return str(facts["path"]) + (" (writable)" if facts["writable"] else "")

    rows: list[list[Any]] = [
        [
            f"{w['host']}/{w['name']}",
            w["cluster"],
            w["fio_version"] or "",
            state(w),
            ", ".join(map(target, w["targets"])),
        ]
        for w in workers
    ]
    show_table(("worker", "cluster", "fio", "state", "targets"), rows)
    for worker in workers:
        for problem in (worker["problem"], *(each["problem"] for each in worker["targets"])):
            if problem:
                show(f"{worker['host']}/{worker['name']}: {problem}", "yellow")


def show_tokens(tokens: list[Document]) -> None:
    show_table(
        (">id", "role", "name", "created", "revoked"),
        (
            [str(t["id"]), t["role"], t["name"], _local(t["created_at"]), _local(t["revoked_at"])]
            for t in tokens
        ),
    )
