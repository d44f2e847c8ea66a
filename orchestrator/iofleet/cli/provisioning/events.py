"""Turns ansible-runner's events into progress and an outcome. It does no I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_COUNTS = {
    "ok": "ok",
    "changed": "changed",
    "failed": "failures",
    "unreachable": "dark",
    "skipped": "skipped",
}
_SIGNS_OF_WORK = ("runner_on_ok", "runner_on_failed", "runner_on_unreachable", "runner_retry")
_BOOKKEEPING = ("validate_argument_spec", "set_fact", "assert", "include_tasks", "include_role")
_UNREACHABLE = "check that `ssh` reaches it with the inventory's address, user and key"


@dataclass(frozen=True)
class ProgressLine:
    words: str
    style: str = ""
    # For a status line, which the next one replaces.
    under_way: bool = False


@dataclass(frozen=True)
class ChangedTask:
    host: str
    task: str


@dataclass(frozen=True)
class FailedTask:
    host: str
    task: str
    message: str


@dataclass
class Recap:
    hosts: dict[str, dict[str, int]] = field(default_factory=dict)
    changes: list[ChangedTask] = field(default_factory=list)
    # What Ansible itself printed, outside any task.
    remarks: list[str] = field(default_factory=list)
    began: bool = False
    _last_failures: dict[str, FailedTask] = field(default_factory=dict)
    _announced: object = None

    @property
    def failures(self) -> list[FailedTask]:
        """The one that ended each host's run. A playbook may have rescued the others."""
        return [
            failure
            for host, failure in sorted(self._last_failures.items())
            if host not in self.hosts
            or self.hosts[host]["failed"]
            or self.hosts[host]["unreachable"]
        ]

    def handle(self, event: Mapping[str, Any]) -> Iterator[ProgressLine]:
        kind, data = event.get("event"), event.get("event_data", {})
        host, task, result = data.get("host", ""), data.get("task", ""), data.get("res") or {}
        # Not at its start: a task that every host skips starts too.
        if kind in _SIGNS_OF_WORK and self._announced != data.get("task_uuid"):
            self._announced = data.get("task_uuid")
            if not data.get("task_action", "").endswith(_BOOKKEEPING) or kind != "runner_on_ok":
                yield ProgressLine(task)
        if kind == "runner_on_start":
            self.began = True
            yield ProgressLine(task, under_way=True)
        elif kind == "runner_on_ok" and result.get("changed"):
            self.changes.append(ChangedTask(host, task))
            yield ProgressLine(f"  {host}: changed", "yellow")
        elif kind == "runner_on_ok" and data.get("task_action", "").endswith("debug"):
            yield ProgressLine(f"  {host}: {_reason(result)}")
        elif kind == "runner_on_failed" and not data.get("ignore_errors"):
            self._last_failures[host] = FailedTask(host, task, _reason(result))
            yield ProgressLine(f"  {host}: failed", "red")
        elif kind == "runner_on_unreachable":
            self._last_failures[host] = FailedTask(host, task, f"{_reason(result)}; {_UNREACHABLE}")
            yield ProgressLine(f"  {host}: unreachable", "red")
        elif kind == "playbook_on_stats":
            self.hosts = {
                name: {ours: (data.get(key) or {}).get(name, 0) for ours, key in _COUNTS.items()}
                for name in sorted(data.get("processed") or {})
            }
        elif kind in ("verbose", "error", "warning") and (
            words := _COLOUR.sub("", event.get("stdout", "")).rstrip()
        ):
            self.remarks += words.splitlines()


def _reason(result: Mapping[str, Any]) -> str:
    if "censored" in result:
        return "its details are hidden, since the task handles a secret"
    items = [item for item in result.get("results", ()) if isinstance(item, Mapping)]
    if failed := [item for item in items if item.get("failed") or item.get("unreachable")]:
        return "\n".join(dict.fromkeys(map(_reason, failed)))
    said = str(result.get("stderr") or result.get("module_stderr") or "").strip()
    message = str(result.get("msg") or "").strip()
    if said and "non-zero return code" in message:
        return said
    return ": ".join(filter(None, (message, said))) or "no reason given"
