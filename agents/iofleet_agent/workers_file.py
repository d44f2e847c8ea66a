"""Reads what a host's owner offers: a workers file, or a plain list of fio servers."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import stat
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from iofleet_agent.actions.settings import read_actions
from iofleet_agent.addresses import DEFAULT_PORT, parse_address
from iofleet_agent.back_ends.table import BACK_ENDS
from iofleet_agent.config import Address, BackEndSettings, HostConfig, Target, Worker
from iofleet_agent.contract.back_ends import LABEL
from iofleet_agent.contract.document import MAX_BYTES, Node, typed_text
from iofleet_agent.contract.drivers import DRIVERS
from iofleet_agent.contract.errors import InputError, os_errors, suggestion
from iofleet_agent.contract.names import as_name, parse_name, parse_name_in_any_script
from iofleet_agent.targets.path import parse_path
from iofleet_agent.targets.table import KINDS

DEFAULT_CLUSTER = "default"
RESERVED_LABELS = ("host", "cluster", "name")

_YAML_LINE = re.compile(r"[{]|-(\s|--|$)|.*:\s|[^:]*:$")
# The line of each worker's name and each target so far.
_Listed = dict[Hashable, int]


def load_workers(
    path: Path,
    *,
    targets: Sequence[str] = (),
    allow_writes: bool = False,
    destroy_existing_data: bool = False,
) -> HostConfig:
    """All but `path` is for a host list. A workers file speaks for itself."""
    # PyYAML is slow to load, and an agent that came over ssh is sent its document.
    from iofleet_agent.contract.yaml_reader import read_document

    source = str(path)
    with os_errors(source, "check the --workers path"), path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    servers = _host_list(typed_text(data, source), source)
    if servers:
        if destroy_existing_data and not allow_writes:
            raise InputError(
                "--destroy-existing-data needs --allow-writes; add that, or remove this"
            )
        return _from_host_list(servers, targets, allow_writes, destroy_existing_data)
    document = read_document(data, source)
    if destroy_existing_data:
        raise InputError(
            f"--destroy-existing-data is for a plain host list; in {source}, set "
            "destroy_existing_data: true on each target that may be overwritten"
        )
    if targets:
        raise InputError(
            f"{source} names its own targets; leave out --target, which is for a plain host list"
        )
    return from_document(document, path.parent.resolve())


def _host_list(text: str, source: str) -> list[Node]:
    """The servers of a host list; none if the text is YAML."""
    lines = [line.partition("#")[0].strip() for line in text.splitlines()]
    if any(_YAML_LINE.match(line) for line in lines):
        return []
    return [Node(line, source, number, "server") for number, line in enumerate(lines, 1) if line]


def _from_host_list(
    servers: list[Node], paths: Sequence[str], writable: bool, destroy: bool
) -> HostConfig:
    addresses = [node.parse(parse_address) for node in servers]
    if not paths:
        raise InputError(
            f"{servers[0].source} is a list of fio servers, which names no disk; add --target PATH"
        )
    targets: list[Target] = []
    for path in paths:
        try:
            target = Target(parse_path(path, None), writable, destroy_existing_data=destroy)
        except ValueError as problem:
            raise InputError(f'--target "{path}" {problem}') from None
        if target in targets:
            raise InputError(f'--target "{path}" is given twice; keep one')
        targets.append(target)
    listed: _Listed = {}
    workers = []
    for node, address in zip(servers, addresses):
        worker = Worker(_server_name(address), tuple(targets), address)
        for target in targets:
            _list_target(listed, worker, target, node)
        _list_name(listed, worker.name, node)
        workers.append(worker)
    return HostConfig(machine_name(), DEFAULT_CLUSTER, tuple(workers))


def from_document(document: Node, folder: Path) -> HostConfig:
    if not isinstance(document.value, dict):
        raise document.error('a workers file is a mapping; put the list under "workers:"')
    if key := next((key for key in ("ssh", "hosts") if key in document.value), None):
        raise document.value[key].error(
            f'"{key}" is for a file that `iofleet run --workers` reads; an agent offers only its '
            "own host"
        )
    watched = ("drives", "processes", "nics", "node_exporter", "back_end")
    entries = document.mapping(("host", "cluster", *watched, "actions", "workers"))
    actions = entries.get("actions")
    exporter = entries.get("node_exporter")
    host = entries["host"].parse(parse_name) if "host" in entries else machine_name()
    cluster = DEFAULT_CLUSTER
    if "cluster" in entries:
        cluster = entries["cluster"].parse(parse_name_in_any_script)
    listed: _Listed = {}
    back_end = _back_end(entries["back_end"], folder) if "back_end" in entries else None
    workers = [_worker(n, host, back_end, folder, listed) for n in _items(entries, "workers")]
    return HostConfig(
        host,
        cluster,
        tuple(workers),
        drives=_optional_list(entries, "drives", lambda text: _drive(text, folder)),
        processes=tuple(dict.fromkeys(n.parse(_process) for n in _items(entries, "processes"))),
        nics=_optional_list(entries, "nics", _interface),
        node_exporter=None if exporter is None else exporter.parse(_node_exporter),
        back_end=back_end,
        actions=() if actions is None else read_actions(actions, host, folder, parse_name),
    )


def _back_end(node: Node, folder: Path) -> BackEndSettings:
    if not isinstance(node.value, dict):
        raise node.error("back_end needs its kind; write back_end: {kind: ceph}, or remove it")
    parsers = {"conf": lambda text: _conf(text, folder), "user": _user, "pool": _plain_word}
    entries = node.mapping(("kind", *parsers), required=("kind",))
    kind = entries["kind"].parse(_back_end_kind)
    given = {key: entry for key, entry in entries.items() if key != "kind"}
    for key, entry in given.items():
        if key not in BACK_ENDS[kind].keys:
            raise entry.error(f'a back end of kind {kind} takes no "{key}"; remove it')
    return BackEndSettings(kind, **{key: given[key].parse(parsers[key]) for key in given})


def _back_end_kind(text: str) -> str:
    if text not in BACK_ENDS:
        raise ValueError(f"is not a known back end; {suggestion(text, BACK_ENDS)}")
    return text


def _conf(text: str, folder: Path) -> str:
    path = parse_path(text, folder)
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113 (it never raises)
        raise ValueError("is not a file that the agent can read; name the cluster's ceph.conf")
    return path


def _user(text: str) -> str:
    return _plain_word(text.removeprefix("client."))


def _plain_word(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.][A-Za-z0-9_.-]{0,127}", text):
        raise ValueError("is not a plain name; use letters, digits and _ . -, with no - in front")
    return text


def _optional_list(
    entries: dict[str, Node], key: str, parser: Callable[[str], str]
) -> tuple[str, ...] | None:
    """For a key where an empty list means something else than leaving it out."""
    if key not in entries:
        return None
    if entries[key].value is None:
        raise entries[key].error(
            f'{key} has no value; list them, write "{key}: []" if this host has none, or remove it'
        )
    return tuple(dict.fromkeys(node.parse(parser) for node in entries[key].items()))


def _drive(text: str, folder: Path) -> str:
    """Its links are followed anew for each recording: a drive may come back under another name."""
    path = str(folder / text)
    fix = "name one of this host's drives, as in /dev/disk/by-id/NAME"
    try:
        mode = Path(path).stat().st_mode
    except OSError as problem:
        raise ValueError(f"can't be found ({problem.strerror}); {fix}") from None
    if not stat.S_ISBLK(mode) and Path(path).parent != Path("/sys/block"):
        raise ValueError(f"is not a block device; {fix}")
    return path


def _process(text: str) -> str:
    if not text.strip() or not text.isprintable() or text.startswith("/"):
        raise ValueError("is not a process's name; write it without its folder, as in ceph-osd")
    return text


def _interface(text: str) -> str:
    if not re.fullmatch(r"[^\s/:*?]{1,15}", text) or not text.isprintable():
        raise ValueError("is not an interface's name; write it as `ip link` does, as in bond0")
    return text


def _node_exporter(text: str) -> Address:
    # A server's other forms are fio's own, and so is its default port.
    if re.fullmatch(r"(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_.-]+):[0-9]+", text):
        with contextlib.suppress(ValueError):
            return parse_address(text.replace(":", ",") if text[0] != "[" else text)
    raise ValueError(
        "is not an address; write HOST:PORT as Prometheus reaches it, as in node1:9100"
    )


def _items(entries: dict[str, Node], key: str) -> list[Node]:
    return entries[key].items() if key in entries else []


def _worker(
    node: Node, host: str, back_end: BackEndSettings | None, folder: Path, listed: _Listed
) -> Worker:
    driver_keys = sorted({str(driver.key) for driver in DRIVERS.values()} & KINDS.keys())
    entries = node.mapping(("name", "server", "labels", *driver_keys, "targets"))
    server = entries["server"].parse(parse_address) if "server" in entries else None
    own_kind = next((key for key in driver_keys if key in entries), None)
    settings = KINDS[own_kind].read_settings(entries[own_kind], server) if own_kind else None
    if "name" in entries:
        name = entries["name"].parse(parse_name_in_any_script)
    else:
        name = _server_name(server) if server else host
    _list_name(listed, name, entries.get("name", node))
    worker, targets = Worker(name, (), server, {}, settings, host, back_end), []
    for member in _items(entries, "targets"):
        keys = member.value if isinstance(member.value, dict) else {}
        key = next((key for key in KINDS if key in keys and key not in driver_keys), "path")
        targets.append(KINDS[own_kind or key].read(member, worker, folder))
        _list_target(listed, worker, targets[-1], member)
    if not targets:
        raise node.error(f'worker "{name}" has no targets; add "targets: [PATH]"')
    labels = _labels(entries["labels"]) if "labels" in entries else {}
    if back_end:
        labels.setdefault(LABEL, back_end.kind)
    return replace(worker, targets=tuple(targets), labels=labels)


def _labels(node: Node) -> dict[str, str]:
    labels = {}
    for key, value in node.mapping().items():
        if key in RESERVED_LABELS:
            raise value.error(f'every worker has the label "{key}" already; choose another key')
        labels[key] = value.text()
    return labels


def machine_name() -> str:
    return as_name(socket.gethostname())


def _server_name(server: Address) -> str:
    if server.is_socket or server.port == DEFAULT_PORT:
        return as_name(server.host)
    return as_name(f"{server.host}{'-' if ':' in server.host else ':'}{server.port}")


def _list_name(listed: _Listed, name: str, node: Node) -> None:
    if line := listed.get(name):
        raise node.error(
            f'a worker named "{name}" is already on line {line}; give each its own name'
        )
    listed[name] = node.line


def _list_target(listed: _Listed, worker: Worker, target: Target, node: Node) -> None:
    """Two loads on one target would count its work twice."""
    key, what = KINDS[target.kind].identify(worker, target)
    if line := listed.get((target.kind, key)):
        raise node.error(f"{what} is already on line {line}; keep one")
    listed[target.kind, key] = node.line
