"""Reads the `actions` of a workers file."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from iofleet_agent.config import Action
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.units import parse_seconds
from iofleet_agent.programs import search_path

DEFAULT_TIMEOUT_S = 60.0
MAX_TIMEOUT_S = 3600.0

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_EXAMPLE = "[systemctl, stop, ceph-osd@2]"


def read_actions(
    node: Node, host: str, folder: Path, parse_host: Callable[[str], str]
) -> tuple[Action, ...]:
    if isinstance(node.value, (str, list)):
        raise node.error(f"actions must be a mapping, with lines like NAME: {{do: {_EXAMPLE}}}")
    return tuple(
        _action(name, entry, host, folder, parse_host) for name, entry in node.mapping().items()
    )


def _action(
    name: str, node: Node, host: str, folder: Path, parse_host: Callable[[str], str]
) -> Action:
    if not _NAME.fullmatch(name):
        raise node.error(
            f'action "{name[:80]}" is not a plain name; use up to 63 letters, digits and _ . -, '
            "starting with a letter or digit"
        )
    if not isinstance(node.value, dict) or "do" not in node.value:
        raise node.error(f'action "{name}" lacks "do"; write {name}: {{do: {_EXAMPLE}}}')
    entries = node.mapping(("do", "undo", "timeout", "affects"))
    affects = [host]
    if "affects" in entries:
        if entries["affects"].value is None:
            raise entries["affects"].error(
                'affects has no value; list hosts, write "affects: []" for none, or remove it'
            )
        affects = [each.parse(parse_host) for each in entries["affects"].items()]
    return Action(
        name,
        _command(entries["do"], name, folder),
        _command(entries["undo"], name, folder) if "undo" in entries else None,
        entries["timeout"].parse(_timeout) if "timeout" in entries else DEFAULT_TIMEOUT_S,
        tuple(dict.fromkeys(affects)),
        str(folder),
    )


def _command(node: Node, name: str, folder: Path) -> tuple[str, ...]:
    what = f'{node.key} of action "{name}"'
    if isinstance(node.value, str):
        raise node.error(
            f"{what} is one string, but no shell is there to split it; "
            f"write a list of the program and each argument, as in {_EXAMPLE}"
        )
    if not isinstance(node.value, list) or not node.value:
        raise node.error(f"{what} names no program; write a list, as in {_EXAMPLE}")
    for word in node.value:
        if not isinstance(word.value, str):
            raise word.error(f"{what} has an argument that YAML doesn't read as text; quote it")
    program, *arguments = node.value
    return (program.parse(lambda text: _program(text, folder)), *(a.text() for a in arguments))


def _program(text: str, folder: Path) -> str:
    """In full, since the undo may be run by an agent that has another PATH."""
    found = shutil.which(str(folder / text) if "/" in text else text, path=search_path())
    if found is not None:
        return str(Path(found).absolute())
    if " " in text:
        raise ValueError(f"is not a program; put commas between the words, as in {_EXAMPLE}")
    if "/" in text:
        raise ValueError("is not a file that the agent may execute; check its path and its mode")
    raise ValueError("is not a program on the agent's PATH; install it, or give its full path")


def _timeout(text: str) -> float:
    seconds = parse_seconds(text)
    if not 0 < seconds <= MAX_TIMEOUT_S:
        raise ValueError("is out of range; give more than 0s and at most 1h")
    return seconds
