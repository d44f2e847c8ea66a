"""Reads a test's faults and hooks. They name actions; the commands stay in the workers files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from iofleet.model.spec import BEFORE, EACH, FAULT_HOST, Fault, Test, hooks_label
from iofleet.specs import fields
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.options import Value

ACTION_KEYS = ("before", "faults", "after")
NO_COMMANDS = (
    "a spec can't give a command or an argument; define it under `actions` in the host's "
    "workers file, and write only its name here"
)
_FAULT_KEYS = ("at", "action", "host", "for")
_COMMAND_KEYS = ("do", "undo", "command", "cmd", "run", "args", "arguments")
_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,200}")
# Of faults, and of the hooks in one list.
_MOST = 100


@dataclass(frozen=True)
class FaultFlags:
    """They put the user's own action into a preset."""

    action: str | None = None
    host: str | None = None
    lasting: str | None = None

    def entries(self) -> dict[str, Node]:
        def node(flag: str, text: str) -> Node:
            return Node(text.strip(), flag, 1, flag)

        given = {}
        if self.action is not None:
            given["action"] = node("--fault", self.action)
        if self.host is not None:
            hosts = [node("--fault-host", each) for each in self.host.split(",")]
            given["host"] = replace(hosts[0], value=hosts) if hosts[1:] else hosts[0]
        if self.lasting is not None:
            given["for"] = node("--fault-for", self.lasting)
        return given

    def check(self, tests: list[Test]) -> None:
        if self != FaultFlags() and not any(test.faults for test in tests):
            raise InputError(
                "--fault, --fault-host and --fault-for change a spec's faults, and this one has "
                "none; add `faults`, or run the preset failover"
            )


def with_actions(test: Test, entries: Mapping[str, Node], flags: FaultFlags) -> Test:
    """Their sweeps come first, so that a curve runs along the load where that is swept too."""
    sweeps: dict[str, list[Value]] = {}
    before, faults = [], list[Fault]()
    if "before" in entries:
        if any(isinstance(item.value, list) for item in entries["before"].items()):
            sweeps[BEFORE] = _swept_hooks(entries["before"])
        else:
            before = _hooks(entries["before"])
    if "faults" in entries:
        window_s = test.duration_s - max((group.start_s for group in test.groups), default=0.0)
        faults, hosts = _faults(entries["faults"], window_s, flags)
        if hosts:
            sweeps[FAULT_HOST] = list(hosts)
    if faults and "latency_limit" in entries:
        raise entries["faults"].error(
            "faults can't stand beside latency_limit, since a search would take each fault for "
            "too much load; find the load first, and then set it with total_iops"
        )
    after = _hooks(entries["after"]) if "after" in entries else []
    return replace(test, before=before, faults=faults, after=after, sweeps=sweeps | test.sweeps)


def _items(node: Node) -> list[Node]:
    if node.value is None:
        raise node.error(f"{node.key} has no value; give it one or remove it")
    if len(node.items()) > _MOST:
        raise node.error(f"{node.key} has {len(node.items()):,} entries, and the limit is {_MOST}")
    return node.items()


def _action(node: Node) -> str:
    if isinstance(node.value, dict | list):
        raise node.error(f"{node.key} takes an action's name: {NO_COMMANDS}")
    if not _NAME.fullmatch(name := node.text().strip()):
        raise node.error(f'"{name[:80]}" is not an action\'s name: {NO_COMMANDS}')
    return name


def _hooks(node: Node) -> list[str]:
    names: list[str] = []
    for item in _items(node):
        if isinstance(item.value, list) and node.key == "after":
            raise item.error("after can't be swept; list the names of its actions")
        if (name := _action(item)) in names:
            raise item.error(f'{node.key} lists "{name}" twice; keep one')
        names.append(name)
    return names


def _swept_hooks(node: Node) -> list[Value]:
    labels: list[Value] = []
    for item in _items(node):
        if not isinstance(item.value, list):
            raise item.error(
                "before mixes names and lists; write [a, b] to run both, or [[a], [b]] for a sweep"
            )
        if (label := hooks_label(_hooks(item))) in labels:
            raise item.error(f'before lists "{label}" twice; to repeat, set repeats')
        labels.append(label)
    return labels


def _faults(node: Node, window_s: float, flags: FaultFlags) -> tuple[list[Fault], list[str]]:
    """In the order of their times, and the hosts that those which are swept go over together."""
    faults, hosts, written = [], list[str](), set[str]()
    for item in _items(node):
        if not isinstance(item.value, dict):
            raise item.error("write a fault like {at: 30s, action: stop-osd, for: 60s}")
        for key in _COMMAND_KEYS:
            if key in item.value:
                raise item.value[key].error(f'"{key}" can\'t be set: {NO_COMMANDS}')
        entries = item.mapping(_FAULT_KEYS, required=("at", "action"))
        written.add(_action(entries["action"]))
        if flags.action is not None and len(written) > 1:
            raise item.error(
                "--fault replaces one action, and these faults name several; edit them"
            )
        entries = entries | flags.entries()
        fault = _fault(entries, window_s)
        own = _hosts(entries["host"]) if "host" in entries else []
        if own and (own == [EACH] or isinstance(entries["host"].value, list)):
            if hosts and own != hosts:
                raise entries["host"].error(
                    "the faults of a test go over their hosts together; give each the same list"
                )
            fault, hosts = replace(fault, swept=True), own
        elif own:
            fault = replace(fault, host=own[0])
        faults.append(fault)
    return sorted(faults, key=lambda fault: fault.at_s), hosts


def _fault(entries: Mapping[str, Node], window_s: float) -> Fault:
    time = fields.time_within(window_s)
    action, at_s, for_s = _action(entries["action"]), entries["at"].parse(time), None
    if at_s >= window_s:
        raise entries["at"].error(
            f"{action} would begin at {at_s:g}s, and the window ends at {window_s:g}s; "
            "begin earlier, or raise the duration"
        )
    if "for" in entries and entries["for"].text().strip().lower() != "none":
        for_s = entries["for"].parse(time)
        if not for_s:
            raise entries["for"].error(f"{action} would be undone at once; give it a time")
        if round(at_s + for_s, 3) > window_s:
            raise entries["for"].error(
                f"{action} would be undone at {at_s + for_s:g}s, and the window ends at "
                f"{window_s:g}s; shorten it, or raise the duration"
            )
    return Fault(action, at_s, for_s)


def _hosts(node: Node) -> list[str]:
    if not node.items():
        raise node.error(f"host is empty; name one, write {EACH}, or remove it")
    hosts: dict[str, None] = {}
    for item in node.items():
        if (host := item.parse(fields.parse_name)) in hosts:
            raise item.error(f'{node.key} lists "{host}" twice; to repeat, set repeats')
        hosts[host] = None
    return list(hosts)
