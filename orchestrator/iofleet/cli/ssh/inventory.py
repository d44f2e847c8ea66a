"""The hosts of an Ansible inventory. Ansible reads it, so any of its formats will do."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from iofleet.cli.ssh.destination import Destination, parse_destination, parse_python
from iofleet.errors import InputError
from iofleet_agent.contract.errors import os_errors, suggestion
from iofleet_agent.contract.units import parse_flag


def inventory_hosts(path: Path, names: Sequence[str]) -> dict[str, Destination]:
    """By their names in the inventory. Each of `names` is a group or a host."""
    groups = _listing(path)
    variables = groups.pop("_meta", {}).get("hostvars", {})
    known = dict.fromkeys(_members(groups, "all"))
    chosen: list[str] = []
    for name in names:
        if not (members := [*_members(groups, name)] or [name] * (name in known)):
            hint = suggestion(name, [*groups, *known])
            raise InputError(f'{path} has no host "{name}", nor such a group with hosts; {hint}')
        chosen += members
    found = {}
    for host in chosen:
        try:
            found[host] = _destination(host, variables.get(host, {}))
        except ValueError as problem:
            raise InputError(f'{path}: the host "{host}" {problem}') from None
    return found


def _listing(path: Path) -> dict[str, Any]:
    with os_errors(path, "check --inventory"):
        path.stat()
    done = subprocess.run(
        [sys.executable, "-P", "-m", "ansible", "inventory", f"--inventory={path}", "--list"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        env=os.environ | {"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true", "LC_ALL": "C.UTF-8"},
    )
    if done.returncode:
        said = " ".join(done.stderr.split())[-500:]
        raise InputError(f"Ansible can't read the inventory {path}: {said}")
    listing: dict[str, Any] = json.loads(
        done.stdout, object_hook=lambda value: value.get("__ansible_unsafe", value)
    )
    return listing


def _members(groups: dict[str, Any], name: str) -> Iterator[str]:
    group = groups.get(name, {})
    yield from group.get("hosts", ())
    for child in group.get("children", ()):
        yield from _members(groups, child)


def _destination(host: str, variables: dict[str, Any]) -> Destination:
    def setting(name: str) -> str:
        value = variables.get(f"ansible_ssh_{name}", variables.get(f"ansible_{name}"))
        if isinstance(value, dict) or "{{" in str(value):
            raise ValueError(f"has a template or a secret as its ansible_{name}; write it plainly")
        return "" if value is None else str(value)

    if setting("connection") not in ("", "ssh", "smart", "ansible.builtin.ssh"):
        raise ValueError(f"is reached by {setting('connection')}, not by ssh; leave it out")
    address, user, port = setting("host") or host, setting("user"), setting("port")
    address = f"[{address}]" if ":" in address else address
    key, python = setting("private_key_file"), setting("python_interpreter")
    return replace(
        parse_destination(f"{user and f'{user}@'}{address}{port and f':{port}'}"),
        sudo=parse_flag(setting("become") or "false"),
        python=parse_python(python) if python and not python.startswith("auto") else None,
        options=(
            *(["-i", key] if key else []),
            *shlex.split(setting("common_args")),
            *shlex.split(setting("extra_args")),
        ),
    )
