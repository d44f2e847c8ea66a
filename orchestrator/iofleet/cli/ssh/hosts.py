"""Which hosts a run reaches over ssh, and what each is to offer: from flags or a workers file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from iofleet.cli.job_files import read_capped
from iofleet.cli.ssh.destination import Destination, parse_destination, parse_python
from iofleet.cli.ssh.inventory import inventory_hosts
from iofleet.errors import InputError
from iofleet_agent.contract.document import Node, decode_text
from iofleet_agent.contract.errors import os_errors
from iofleet_agent.contract.names import as_name, parse_name
from iofleet_agent.contract.units import parse_flag, parse_size
from iofleet_agent.contract.yaml_reader import read_document

_OWN_KEYS = ("ssh", "sudo", "python", "data_dir")


@dataclass(frozen=True)
class SshFlags:
    """All paths are absolute, since `resume` may run in another folder."""

    # Hosts, @FILE for a list of them, or with an inventory its groups.
    names: Sequence[str] = ()
    config: str | None = None
    inventory: str | None = None
    sudo: bool = False
    target_size: str | None = None

    @classmethod
    def given(
        cls, ssh: Sequence[str], config: Path | None, inventory: Path | None, **more: Any
    ) -> SshFlags:
        names = [name.strip() for each in ssh for name in each.split(",")]
        return cls(
            [f"@{Path(n[1:]).absolute()}" if n.startswith("@") else n for n in names],
            str(config.absolute()) if config else None,
            str(inventory.absolute()) if inventory else None,
            **more,
        )


@dataclass(frozen=True)
class SshHost:
    name: str
    destination: Destination
    # Its workers file, which only the host itself can judge in full.
    workers: Node
    data_dir: str | None = None


def from_flags(
    flags: SshFlags, targets: Sequence[str], *, writable: bool, destroy: bool
) -> list[SshHost]:
    if not targets:
        raise InputError("--ssh names hosts, but no disk; add --target PATH")
    offers = [_target(path, flags.target_size, writable, destroy) for path in targets]
    if twice := next((path for path in targets if targets.count(path) > 1), None):
        raise InputError(f'--target "{twice}" is given twice; keep one')
    names = [name for each in flags.names for name in _expanded(each)]
    if flags.inventory:
        named = list(inventory_hosts(Path(flags.inventory), names).items())
    else:
        named = [(each.name, each) for each in map(_destination, names)]
    hosts = []
    for name, destination in named:
        document = _node({"host": as_name(name), "workers": [{"targets": offers}]})
        sudo = flags.sudo or destination.sudo
        hosts.append(SshHost(as_name(name), replace(destination, sudo=sudo), document))
    return _each_once(hosts, "--ssh", "keep one")


def from_file(path: Path, flags: SshFlags) -> list[SshHost]:
    """None of them, if it is a file for this machine's own agent."""
    meant_for_ssh = flags.config or flags.sudo
    # A pipe can be read only once.
    if not (meant_for_ssh or path.is_file()):
        return []
    try:
        with os_errors(path, "check the --workers path"):
            root = read_document(read_capped(path), str(path))
    except InputError:
        # Otherwise the agent judges it: a list of fio servers need not be YAML.
        if meant_for_ssh:
            raise
        return []
    if not isinstance(root.value, dict) or not {"ssh", "hosts"} & root.value.keys():
        return []
    common = dict(root.value)
    listed = common.pop("hosts", None)
    if listed and not listed.items():
        raise listed.error("hosts is empty; list them, as in - {ssh: node1}")
    entries = listed.items() if listed else [replace(root, value={})]
    hosts = [host for entry in entries for host in _hosts_of(entry, common, flags.sudo)]
    return _each_once(hosts, str(path), "keep one, or give each its own `host`")


def _hosts_of(entry: Node, common: dict[str, Node], sudo: bool) -> Iterator[SshHost]:
    keys = common | entry.mapping()
    own = {key: keys.pop(key) for key in _OWN_KEYS if key in keys}
    if "ssh" not in own or not own["ssh"].items():
        raise entry.error('this host lacks "ssh"; add it, as in ssh: root@node1')
    for node in own["ssh"].items():
        destination = replace(
            node.parse(parse_destination),
            sudo=own["sudo"].parse(parse_flag) if "sudo" in own else sudo,
            python=own["python"].parse(parse_python) if "python" in own else None,
        )
        name = keys["host"].parse(parse_name) if "host" in keys else as_name(destination.name)
        document = replace(entry, value=keys | {"host": replace(node, value=name)})
        data_dir = own["data_dir"].parse(_absolute) if "data_dir" in own else None
        yield SshHost(name, destination, document, data_dir)


def _absolute(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError("is relative, but lies on another host; write it from /")
    return text


def _target(path: str, size: str | None, writable: bool, destroy: bool) -> dict[str, str]:
    try:
        _absolute(path)
    except ValueError as problem:
        raise InputError(f'--target "{path}" {problem}') from None
    target = {"writable": str(writable).lower(), "destroy_existing_data": str(destroy).lower()}
    if size is not None:
        try:
            parse_size(size)
        except ValueError as problem:
            raise InputError(f'--target-size "{size}" {problem}') from None
        target["size"] = size
    if not path.endswith("/"):
        return target | {"path": path}
    if not (size and writable):
        raise InputError(
            f'--target "{path}" is a folder, in which each host makes a file; add --target-size '
            "SIZE and --allow-writes"
        )
    return target | {"directory": path}


def _expanded(name: str) -> list[str]:
    if not name.startswith("@"):
        return [name]
    with os_errors(name[1:], "check the list of hosts in --ssh"):
        text = decode_text(read_capped(Path(name[1:])), name[1:])
    if not (names := re.sub(r"#.*", "", text).split()):
        raise InputError(f"{name[1:]} names no host; write one on each line")
    return names


def _destination(name: str) -> Destination:
    try:
        return parse_destination(name)
    except ValueError as problem:
        raise InputError(f'--ssh "{name[:80]}" {problem}') from None


def _each_once(hosts: list[SshHost], source: str, fix: str) -> list[SshHost]:
    seen = set()
    for host in hosts:
        if host.name in seen:
            raise InputError(f'{source} names the host "{host.name}" twice; {fix}')
        seen.add(host.name)
    return hosts


def _node(value: object, field: str = "") -> Node:
    if isinstance(value, dict):
        return Node({key: _node(each, key) for key, each in value.items()}, "--target", 1, field)
    if isinstance(value, list):
        return Node([_node(each, field) for each in value], "--target", 1, field)
    return Node(str(value), "--target", 1, field)
