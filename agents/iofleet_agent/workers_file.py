"""Reads what a host's owner offers: a workers file, or a plain list of fio servers."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import socket
import stat
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from iofleet_agent.addresses import DEFAULT_PORT, parse_address
from iofleet_agent.config import PATH_PATTERN, Address, HostConfig, Target, Worker
from iofleet_agent.contract.document import MAX_BYTES, Node, decode_text, read_document
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.units import parse_flag, parse_size
from iofleet_agent.drivers.spdk.target_kind import read_spdk, read_target

DEFAULT_CLUSTER = "default"
MAX_NAME = 63
MIN_SIZE_BYTES = 4096
RESERVED_LABELS = ("host", "cluster", "name")

# A host's name becomes a folder's, so it can't be "." or "..".
_NAME = re.compile(rf"[A-Za-z0-9_:][A-Za-z0-9_.:-]{{0,{MAX_NAME - 1}}}")
_YAML_LINE = re.compile(r"[{]|-(\s|--|$)|.*:\s|[^:]*:$")
_PATH_CHARACTERS = "letters, digits and _ . / : + @ = -"


def load_workers(
    path: Path,
    *,
    targets: Sequence[str] = (),
    allow_writes: bool = False,
    destroy_existing_data: bool = False,
) -> HostConfig:
    """All but `path` is for a host list. A workers file speaks for itself."""
    source = str(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as problem:
        raise InputError(f"{source}: {problem.strerror}; check the --workers path") from None
    servers = _host_list(decode_text(data, source), source)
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
    return _from_document(document, path.parent.resolve())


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
            target = Target(_path(path, None), writable, destroy_existing_data=destroy)
        except ValueError as problem:
            raise InputError(f'--target "{path}" {problem}') from None
        if target in targets:
            raise InputError(f'--target "{path}" is given twice; keep one')
        targets.append(target)
    claims = _Claims()
    workers = []
    for node, address in zip(servers, addresses):
        worker = Worker(_server_name(address), tuple(targets), address)
        for target in targets:
            claims.target(address, target, node)
        claims.name(worker.name, node)
        workers.append(worker)
    return HostConfig(_machine_name(), DEFAULT_CLUSTER, tuple(workers))


def _from_document(document: Node, folder: Path) -> HostConfig:
    if not isinstance(document.value, dict):
        raise document.error('a workers file is a mapping; put the list under "workers:"')
    entries = document.mapping(
        ("host", "cluster", "drives", "processes", "nics", "node_exporter", "workers")
    )
    exporter = entries.get("node_exporter")
    host = entries["host"].parse(_name) if "host" in entries else _machine_name()
    cluster = entries["cluster"].parse(_name) if "cluster" in entries else DEFAULT_CLUSTER
    claims = _Claims()
    workers = [_worker(node, host, folder, claims) for node in _items(entries, "workers")]
    return HostConfig(
        host,
        cluster,
        tuple(workers),
        drives=_listed(entries, "drives", lambda text: _drive(text, folder)),
        processes=tuple(dict.fromkeys(n.parse(_process) for n in _items(entries, "processes"))),
        nics=_listed(entries, "nics", _interface),
        node_exporter=None if exporter is None else exporter.parse(_node_exporter),
    )


def _listed(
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
    if not stat.S_ISBLK(mode):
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


def _worker(node: Node, host: str, folder: Path, claims: _Claims) -> Worker:
    entries = node.mapping(("name", "server", "labels", "spdk", "targets"))
    server = entries["server"].parse(parse_address) if "server" in entries else None
    if server and "spdk" in entries:
        raise entries["spdk"].error(
            "SPDK can't be used through a fio server; run an agent on that machine instead"
        )
    spdk = read_spdk(entries["spdk"]) if "spdk" in entries else None
    if "name" in entries:
        name = entries["name"].parse(_name)
    else:
        name = _server_name(server) if server else host
    claims.name(name, entries.get("name", node))
    targets = []
    for member in _items(entries, "targets"):
        targets.append(
            read_target(member, spdk) if spdk else _target(member, None if server else folder)
        )
        claims.target(server, targets[-1], member)
    if not targets:
        raise node.error(f'worker "{name}" has no targets; add "targets: [PATH]"')
    labels = _labels(entries["labels"]) if "labels" in entries else {}
    return Worker(name, tuple(targets), server, labels, spdk)


def _labels(node: Node) -> dict[str, str]:
    labels = {}
    for key, value in node.mapping().items():
        if key in RESERVED_LABELS:
            raise value.error(f'every worker has the label "{key}" already; choose another key')
        labels[key] = value.text()
    return labels


def _target(node: Node, folder: Path | None) -> Target:
    if not isinstance(node.value, dict):
        return Target(node.parse(lambda text: _path(text, folder)))
    entries = node.mapping(
        ("path", "writable", "size", "destroy_existing_data", "serial", "shared"),
        required=("path",),
    )
    writable, destroy, shared = (
        key in entries and entries[key].parse(parse_flag)
        for key in ("writable", "destroy_existing_data", "shared")
    )
    if destroy and not writable:
        raise entries["destroy_existing_data"].error(
            'destroy_existing_data needs "writable: true"; add that, or remove this'
        )
    return Target(
        path=entries["path"].parse(lambda text: _path(text, folder)),
        writable=writable,
        size_bytes=entries["size"].parse(_size) if "size" in entries else None,
        destroy_existing_data=destroy,
        serial=entries["serial"].parse(_serial) if "serial" in entries else None,
        shared=shared,
    )


def _path(text: str, folder: Path | None) -> str:
    """`folder` is where a relative path starts, or None on a server, where that is unknown."""
    if not re.fullmatch(PATH_PATTERN, text):
        raise ValueError(f"is not a path that fio reads safely; use only {_PATH_CHARACTERS}")
    if text.rpartition("/")[2] in ("", ".", ".."):
        raise ValueError("is a folder; name a file in it, or a block device")
    if text.startswith("/"):
        # ".." stays: after a symbolic link, removing it would name another file.
        return str(PurePosixPath("/" + text.lstrip("/")))
    if folder is None:
        raise ValueError("is relative, but lies on a fio server; write it from /")
    path = str(folder / text)
    if not re.fullmatch(PATH_PATTERN, path):
        raise ValueError(f'lies in "{folder}"; use a folder named with only {_PATH_CHARACTERS}')
    return path


def _size(text: str) -> int:
    size = parse_size(text)
    if not MIN_SIZE_BYTES <= size < 2**63:
        raise ValueError("is out of range; use 4KiB or more, with its unit, as in 4GiB")
    return size


def _serial(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; give the device's serial or WWID, or remove it")
    return text.strip()


def _name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise ValueError(
            f"is not a plain name; use up to {MAX_NAME} letters, digits and _ . : -, "
            "starting with a letter or digit"
        )
    return text


def _as_name(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.:-]", "-", text).lstrip(".-") or "localhost"
    if len(name) > MAX_NAME:
        return f"{name[: MAX_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name


def _machine_name() -> str:
    return _as_name(socket.gethostname())


def _server_name(server: Address) -> str:
    if server.is_socket or server.port == DEFAULT_PORT:
        return _as_name(server.host)
    return _as_name(f"{server.host}{'-' if ':' in server.host else ':'}{server.port}")


class _Claims:
    """Refuses what is listed twice. Two loads on one target would count its work twice."""

    def __init__(self) -> None:
        self._lines: dict[tuple[object, ...], int] = {}

    def name(self, name: str, node: Node) -> None:
        self._claim(("name", name), node, f'a worker named "{name}"', "give each its own name")

    def target(self, server: Address | None, target: Target, node: Node) -> None:
        key: tuple[object, ...]
        if namespace := target.namespace:
            # A PCIe controller belongs to one process, and perf's tables don't tell ports apart.
            whole = namespace.transport == "pcie"
            key = ("spdk", namespace.address, namespace.nqn, whole or namespace.number)
            what = f"the drive {namespace.address}" if whole else f"the target {target.path}"
        elif server is None:
            key = ("local", os.path.realpath(target.path))
            what = f"the target {target.path}"
        else:
            host = "127.0.0.1" if server.host == "localhost" else server.host
            key = ("remote", host, server.port, os.path.normpath(target.path))
            what = f"the target {target.path} on {server}"
        self._claim(key, node, what, "keep one")

    def _claim(self, key: tuple[object, ...], node: Node, what: str, fix: str) -> None:
        if key in self._lines:
            raise node.error(f"{what} is already on line {self._lines[key]}; {fix}")
        self._lines[key] = node.line
