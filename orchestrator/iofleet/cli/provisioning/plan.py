"""Checks what `iofleet provision` was given, and makes Ansible's arguments of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iofleet.bundle import bundled
from iofleet.errors import InputError


@dataclass(frozen=True)
class PlaybookCall:
    playbook: Path
    inventories: Sequence[Path]
    variables: Sequence[str]
    check: bool
    limit: str | None

    def __post_init__(self) -> None:
        examples = bundled("playbooks") / "inventories"
        if not self.inventories:
            raise InputError(f"give an inventory with -i; there are examples in {examples}")
        for path in self.inventories:
            if not path.exists():
                raise InputError(f"there is no inventory {path}; see the examples in {examples}")
        if self.limit is not None and not self.limit.strip():
            raise InputError(
                "--limit is empty, which would mean every host; name hosts, or omit it"
            )
        for variable in self.variables:
            _check_variable(variable)

    @property
    def arguments(self) -> list[str]:
        return [
            *(f"--inventory={path.absolute()}" for path in self.inventories),
            *(f"--extra-vars={variable}" for variable in self.variables),
            *(["--check"] if self.check else []),
            *([f"--limit={self.limit}"] if self.limit else []),
        ]


def playbooks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(bundled("playbooks").glob("*.yml"))}


def find_playbook(name: str) -> Path:
    """A bare name is always ours, whatever lies in the working directory."""
    ours = playbooks()
    if name.removesuffix(".yml") in ours:
        return ours[name.removesuffix(".yml")]
    if Path(name).is_file():
        return Path(name).absolute()
    raise InputError(f'there is no playbook "{name}"; give a file, or one of {", ".join(ours)}')


def _check_variable(variable: str) -> None:
    if variable.startswith("@"):
        if not Path(variable[1:]).expanduser().is_file():
            raise InputError(f"-e {variable}: there is no such file")
    elif "=" not in variable and not variable.startswith("{"):
        raise InputError(f'-e "{variable}" sets nothing; write NAME=VALUE, JSON or @FILE')
