"""A campaign's progress: a live bar on a terminal, and plain lines anywhere else."""

from __future__ import annotations

import threading
import time
from datetime import UTC, datetime

from rich.console import RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from iofleet.cli.terminal import err, say, text
from iofleet.model import wording
from iofleet.model.values import JsonObject
from iofleet.render import phrases

# How often a log gets a line while nothing changes but the figures.
_LINE_EVERY_S = 10
# For how long an answer stands for the present. With 2,000 workers, one takes up to 1.4 s.
_FRESH_S = 4
_WATCH_EVERY_S = 0.5


class ProgressDisplay:
    def __init__(self) -> None:
        self._live = Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False)
        self._said: set[str] = set()
        self._last_state: object = None
        self._last_line_at = 0.0
        self._heard_s = time.monotonic()
        self._heard_at = datetime.now(UTC)
        self._lock = threading.Lock()
        self._over = threading.Event()
        # A request to a frozen orchestrator holds up the thread that calls `update`.
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> ProgressDisplay:
        if err.is_terminal:
            self._live.start()
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._watcher.join()
        self._live.stop()

    def say_once(self, words: str, style: str = "") -> None:
        if words not in self._said:
            self._said.add(words)
            say(words, style)

    def update(self, progress: JsonObject) -> None:
        step = progress["step"] or {}
        for fault in step.get("faults", []):
            self.say_once(f"#{step['number']} {fault}", "red")
        for line in step.get("fault_log", []):
            self.say_once(f"#{step['number']} {line}", "yellow")
        with self._lock:
            self._heard_s, self._heard_at = time.monotonic(), datetime.now(UTC)
            if progress["phase"] == "done":
                self._over.set()
            elif err.is_terminal:
                self._draw(*_lines(progress))
            else:
                self._log_progress(progress)

    def _watch(self) -> None:
        while not self._over.wait(_WATCH_EVERY_S):
            with self._lock:
                if (silent_s := time.monotonic() - self._heard_s) < _FRESH_S:
                    continue
                words = (
                    f"No data since {self._heard_at:%H:%M:%S} UTC: the orchestrator has not "
                    f"answered for {wording.duration(round(silent_s))}."
                )
                if err.is_terminal:
                    self._draw(text(words, "yellow"))
                else:
                    self._log("no answer", words)

    def _draw(self, *lines: RenderableType) -> None:
        grid = Table.grid()
        for line in lines:
            grid.add_row(line)
        self._live.update(grid, refresh=True)

    def _log_progress(self, progress: JsonObject) -> None:
        heading, silence = _heading(progress), phrases.silence(progress["step"] or {})
        # These pass in a moment, and would only pad a log.
        fleeting = progress["phase"] in ("starting", "stopping") or heading == "waiting"
        fleeting |= (
            progress["phase"] in ("warming", "settling", "measuring") and not progress["live"]
        )
        line = " · ".join(filter(None, [heading, _figures(progress), silence]))
        self._log((heading, progress["live"] is not None), line, fleeting=fleeting)

    def _log(self, state: object, line: str, *, fleeting: bool = False) -> None:
        overdue = time.monotonic() > self._last_line_at + _LINE_EVERY_S > _LINE_EVERY_S
        if overdue or (state != self._last_state and not fleeting):
            self._last_state, self._last_line_at = state, time.monotonic()
            say(line)


def _lines(progress: JsonObject) -> list[RenderableType]:
    total = None if progress["left_s"] is None else progress["elapsed_s"] + progress["left_s"]
    bar = ProgressBar(total, progress["elapsed_s"], width=min(err.width, 72))
    lines: list[RenderableType] = [text(_heading(progress), "bold"), bar, text(_figures(progress))]
    if silence := phrases.silence(progress["step"] or {}):
        lines.append(text(silence, "yellow"))
    return lines


def _heading(progress: JsonObject) -> str:
    step = progress["step"]
    if step is None:
        reason = progress["waiting_for"]
        return f"waiting: {reason}" if reason else str(progress["phase"])
    place = f"[{progress['steps_done'] + 1}/{progress['steps_total']}]"
    load = wording.load(step["params"], step["swept"])
    reason = progress.get("waiting_for")
    doing = f"waiting for {reason}" if reason else progress["phase"]
    if not reason and step.get("faults_in_force"):
        doing += f" under {wording.some(step['faults_in_force'])}"
    return f"{place} {step['test']} ({load}): {doing}"


def _figures(progress: JsonObject) -> str:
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
        if flushes := live.get("flush_iops"):
            parts.append(f"{wording.iops(flushes)} flushes/s")
            parts.append(f"flush p99 {wording.latency(live.get('flush_p99_us'))}")
        if (trims := live.get("trim_iops")) and trims != live["iops"]:
            parts.append(f"{wording.iops(trims)} trims/s")
        if coverage := phrases.coverage(live, step):
            parts.append(coverage)
    if step and progress["left_s"] is not None:
        parts.append(f"{wording.duration(round(progress['left_s']))} left")
    return " · ".join(parts)
