"""Previews and lists as tables."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from rich.text import Text

from iofleet.cli.terminal import marked, show, show_table, style_of, text
from iofleet.model import wording
from iofleet.model.values import JsonObject
from iofleet.render import phrases, scopes
from iofleet_agent.contract.units import format_size


def _local(time: str | None) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M") if time else ""


def show_preview(preview: JsonObject) -> None:
    # The lists below start faster without the planner.
    from iofleet.planning.preview import PlannedAction

    show(f"{preview['name']} (dry run: nothing was started)", "bold")
    show_table(
        (">#", "test", "load", ">warm-up", ">duration"),
        (
            [str(n), step["test"], *_planned(step)]
            for n, step in enumerate(preview["steps"], start=1)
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
            [t["worker"], t["host"], t["path"], wording.capacity(t["size_bytes"]), uses[t["use"]]]
            for t in preview["targets"]
        ),
    )
    if actions := [PlannedAction(**each) for each in preview.get("actions", [])]:
        show()
        show_table(
            ("action", "host", "runs", "undone", "steps"),
            (
                [text(a.name, "bold red"), a.where, a.when, a.until, wording.step_numbers(a.steps)]
                for a in actions
            ),
        )
    fill = (
        f", including {format_size(preview['fill_bytes'])} of fills"
        if preview["fill_bytes"]
        else ""
    )
    steps = wording.count(len(preview["steps"]), "step")
    show(f"\n{steps} in {phrases.time_range(preview['range_s'])}{fill}.")
    for basis in preview["time_basis"]:
        show(basis)
    if any(step["kind"] == "probe" for step in preview["steps"]):
        show("A search chooses its probes as it goes; their number here is a guess.")
    for note in preview["notes"]:
        show(note)


def _planned(step: JsonObject) -> list[str]:
    if step["action"] != "load":
        words = {"fill": "write in full", "purge": "discard"}.get(step["action"], "read in full")
        return [words, "", phrases.time_range(step["range_s"])]
    load = wording.load(step["params"], step["swept"])
    warmup = wording.duration(step["warmup_s"])
    return [
        f"{load} (probe)" if step["kind"] == "probe" else load,
        f"auto, up to {warmup}" if step["round_s"] else warmup,
        wording.duration(step["duration_s"]),
    ]


def show_campaigns(campaigns: list[JsonObject]) -> None:
    if not campaigns:
        show("No campaigns yet; start one with `iofleet run`.")
        return
    show_table(
        ("id", "name", "status", "gate", "verdict", "result", "cluster", "created", "tags"),
        (
            [
                c["id"],
                c["name"] + "".join(f" (baseline {name})" for name in c.get("baselines", [])),
                _state(c),
                marked(c.get("gate") or wording.NOTHING),
                scopes.judged(c["verdict"], c.get("scope")) or wording.NOTHING,
                "{title} {value}".format(**c["headline"]) if c.get("headline") else wording.NOTHING,
                "(imported)" if c["imported"] else ", ".join(c["clusters"]),
                _local(c["created_at"]),
                " ".join(f"{key}={value[:24]}" for key, value in c["tags"].items()),
            ]
            for c in campaigns
        ),
        ("cluster", "result"),
    )
    if any(campaign["interrupted"] for campaign in campaigns):
        show("An interrupted campaign goes on under `iofleet resume ID` or `iofleet serve`.")


def _state(campaign: JsonObject) -> Text:
    telling = (word for word in ("interrupted", "missed", "refused") if campaign.get(word))
    return marked(next(telling, campaign["status"]))


def show_saved_specs(specs: list[JsonObject]) -> None:
    if not specs:
        show("No saved specs yet; keep one with `iofleet spec save NAME FILE`.")
        return
    show_table(
        ("name", "schedule", "next", "latest run", "status"),
        (
            [each["name"], _schedule(each), _local(each["next_at"]), *_latest_run(each["runs"])]
            for each in specs
        ),
    )


def _schedule(saved: JsonObject) -> str:
    return "{cron} ({time_zone})".format(**saved["schedule"]) if saved["schedule"] else "none"


def _latest_run(runs: list[JsonObject]) -> list[str | Text]:
    if not runs:
        return ["", ""]
    return [runs[0]["id"], _state(runs[0])]


def show_saved_spec(saved: JsonObject) -> None:
    show(f"Saved {saved['name']}.")
    if saved["schedule"]:
        show(
            f"Under `iofleet serve` it runs at {_schedule(saved)}, "
            f"next on {_local(saved['next_at'])} by this machine's clock."
        )
    allowed = [f"overwrite {t['path']} of {t['host']}/{t['worker']}" for t in saved["targets"]]
    allowed += [f"run {each['name']} on {each['host']}" for each in saved["actions"]]
    if allowed:
        show("Each run may do this, and no more:")
        show("\n".join(f"  {each}" for each in allowed), "bold red")


def show_workers(workers: list[JsonObject]) -> None:
    if not workers:
        show("No workers yet; start `iofleet agent --workers FILE` on each host.")
        return

    def state(worker: JsonObject) -> Text:
        if not worker["online"]:
            return marked("offline")
        if worker["held_by"]:
            return text(f"held by {worker['held_by']}")
        return text("faulty", "red") if worker["problem"] else marked("ready")

    def target(facts: JsonObject) -> str:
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


def show_diagnosis(diagnosis: JsonObject) -> None:
    counted = (wording.count(diagnosis[f"{noun}s"], noun) for noun in ("host", "worker", "target"))
    show(f"iofleet {diagnosis['version']}: {', '.join(counted)}", "bold")
    for cluster in diagnosis["in_use"]:
        show(f"A campaign is using {cluster}, so its workers were not inspected again.")
    for check in ("reachability", "versions", "clocks", "targets"):
        faults = [fault for fault in diagnosis["faults"] if fault["check"] == check]
        outcome = faults[0]["outcome"] if faults else "pass" if diagnosis["workers"] else "skipped"
        show(f"{outcome:8}{check}", style_of(outcome))
        for fault in faults:
            show(f"{'':8}{fault['subject']}: {fault['detail']}")


def show_tokens(tokens: list[JsonObject]) -> None:
    show_table(
        (">id", "role", "name", "created", "revoked"),
        (
            [str(t["id"]), t["role"], t["name"], _local(t["created_at"]), _local(t["revoked_at"])]
            for t in tokens
        ),
    )


def show_webhooks(webhooks: list[JsonObject]) -> None:
    if not webhooks:
        show("No webhooks yet; add one with `iofleet webhook add ADDRESS`.")
        return

    def outcome(last: JsonObject | None) -> list[str]:
        if last is None:
            return ["", ""]
        tries = f" ({last['attempts']} attempts)" if last["attempts"] > 1 else ""
        said = ": ".join(filter(None, [last["status"], last["detail"]]))
        return [_local(last["tried_at"]), said + tries]

    show_table(
        (">id", "name", "address", "last call", "outcome"),
        ([str(w["id"]), w["name"], w["url"], *outcome(w["last_delivery"])] for w in webhooks),
    )
