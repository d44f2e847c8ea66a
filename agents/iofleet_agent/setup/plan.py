"""Changes to a host. All are worked out and checked before the first is made."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from iofleet_agent.config import Target
from iofleet_agent.contract.errors import InputError, IofleetError
from iofleet_agent.guard.local_devices import write_refusals
from iofleet_agent.host.files import names
from iofleet_agent.programs import run_program, search_path

_TIMEOUT_S = 60.0


class SetupError(IofleetError):
    """A change failed, perhaps after others were made."""


@dataclass(frozen=True)
class HostChange:
    description: str
    make: Callable[[], object]


@dataclass(frozen=True)
class SetupPlan:
    changes: Sequence[HostChange] = ()
    # Without these nothing can be changed. Debian and Red Hat name them alike.
    missing_packages: Sequence[str] = ()
    report: Mapping[str, Any] = field(default_factory=dict)


def require_confirmation(serials: Iterable[str], confirmed: Sequence[str], variable: str) -> None:
    if unconfirmed := [serial for serial in dict.fromkeys(serials) if serial not in confirmed]:
        raise InputError(
            f"all data on {', '.join(unconfirmed)} would be lost; to confirm that, list each in "
            f"{variable} (--destroy-data-on)"
        )


def require_overwritable(
    targets: Sequence[Target], own_uses: Mapping[str, str] | None = None
) -> None:
    if refusals := [refusal for refusal in write_refusals(targets, own_uses).values() if refusal]:
        raise InputError(". ".join(refusals))


def is_installed(program: str) -> bool:
    return shutil.which(program, path=search_path()) is not None


def run(*command: str) -> str:
    try:
        done = run_program(*command)
    except OSError as problem:
        raise SetupError(f"{command[0]} can't be run ({problem.strerror}); install it") from None
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).split())
        raise SetupError(f"`{' '.join(command)}` failed: {said}")
    return done.stdout


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + _TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise SetupError(f"waited {_TIMEOUT_S:.0f} s for {what}; see the kernel's log")
        time.sleep(0.2)


def user_of(root: Path, wanted: Callable[[str], bool]) -> str | None:
    """The id of a process that has open, or works in, a path that is `wanted`."""
    for pid in filter(str.isdecimal, names(root / "proc")):
        process = root / "proc" / pid
        for link in ("cwd", *(f"fd/{number}" for number in names(process / "fd"))):
            try:
                if wanted(str((process / link).readlink())):
                    return pid
            except OSError:
                continue
    return None


def read_record(file: Path, parse: Callable[[Any], Any]) -> Any:
    """None if there is none."""
    try:
        return parse(json.loads(file.read_bytes()))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError, KeyError) as problem:
        raise InputError(
            f"{file} can't be read ({problem}); repair it, or undo by hand what it records and "
            "delete it"
        ) from None
