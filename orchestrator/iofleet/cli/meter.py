"""A campaign's progress: a live bar on a terminal, and plain lines anywhere else."""

from __future__ import annotations

import time
from types import TracebackType

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from iofleet import wording
from iofleet.cli.client import Document
from iofleet.cli.terminal import err, say, text

# How often a log gets a line while nothing changes but the figures.
_LINE_EVERY_S = 10


class Meter:
    def __init__(self) -> None:
        self._live = Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False)
        self._said: set[str] = set()
        self._last_state: object = None
        self._last_line_at = 0.0

    def __enter__(self) -> Meter:
        if err.is_terminal:
            self._live.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: object, __: TracebackType | None
    ) -> None:
        self._live.stop()

    def say_once(self, words: str, style: str = "") -> None:
        if words not in self._said:
            self._said.add(words)
            say(words, style)

    def update(self, progress: Document) -> None:
        step = progress["step"] or {}
        for fault in step.get("faults", []):
            self.say_once(f"#{step['number']} {fault}", "red")
        if progress["phase"] == "done":
            return
        heading, figures = _heading(progress), _figures(progress)
        if err.is_terminal:
            total = (
                None if progress["left_s"] is None else progress["elapsed_s"] + progress["left_s"]
            )
            bar = ProgressBar(total, progress["elapsed_s"], width=min(err.width, 72))
            lines = Table.grid()
            for line in (text(heading, "bold"), bar, text(figures)):
                lines.add_row(line)
            self._live.update(lines, refresh=True)
            return
        state = (heading, progress["live"] is not None)
        # These pass in a moment, and would only pad a log.
        fleeting = progress["phase"] in ("starting", "stopping") or state[0] == "waiting"
        fleeting |= (
            progress["phase"] in ("warming", "settling", "measuring") and not progress["live"]
        )
        overdue = time.monotonic() > self._last_line_at + _LINE_EVERY_S > _LINE_EVERY_S
        if overdue or (state != self._last_state and not fleeting):
            self._last_state, self._last_line_at = state, time.monotonic()
            say(f"{heading} · {figures}" if figures else heading)


def _heading(progress: Document) -> str:
    step = progress["step"]
    if step is None:
        reason = progress["waiting_for"]
        return f"waiting: {reason}" if reason else str(progress["phase"])
    place = f"[{progress['steps_done'] + 1}/{progress['steps_total']}]"
    load = wording.load(step["params"], step["swept"])
    return f"{place} {step['test']} ({load}): {progress['phase']}"


def _figures(progress: Document) -> str:
    parts = []
    live, step = progress["live"], progress["step"]
    if step and step["done_pct"] is not None:
        parts.append(f"{step['done_pct']:.0f}%")
    if progress["phase"] == "settling":
        parts.append(f"round {step['rounds'] + 1}")
    if live and step["done_pct"] is not None:
        parts.append(wording.bandwidth(live["bytes_per_s"]))
    elif live:
        parts += [f"{wording.iops(live['iops'])} IOPS", wording.bandwidth(live["bytes_per_s"])]
        parts.append(f"p99 {wording.latency(live['p99_us'])}")
        if live["workers"] < step["workers"]:
            parts.append(f"from {live['workers']} of {step['workers']} workers")
    if step and progress["left_s"] is not None:
        parts.append(f"{wording.duration(round(progress['left_s']))} left")
    return " · ".join(parts)
