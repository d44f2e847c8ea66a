"""How a host is reached, and the ssh command that starts Python on it."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path

# The remote command's exit status if it found no Python that is new enough.
NO_PYTHON = 86
CONNECT_S = 20

_FORM = re.compile(
    r"(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:(?:(?P<name>\w[\w.-]*)|\[(?P<bracketed>[0-9a-fA-F:.]+)\])(?::(?P<port>[0-9]{1,5}))?"
    r"|(?P<bare>[0-9a-fA-F:.]+))",
    re.ASCII,
)
_COMPLAINT = "is not a host; write HOST, USER@HOST, HOST:PORT or [IPV6]:PORT"
_PYTHONS = ("python3", *(f"python3.{minor}" for minor in range(14, 8, -1)))
_OPTIONS = (
    # Nobody could answer dozens of prompts at once. So an unknown host key is refused too.
    "BatchMode=yes",
    # The user's configuration may be meant for logins: it must open no port, and leave no master.
    "ClearAllForwardings=yes",
    "ControlMaster=no",
    "RemoteCommand=none",
    f"ConnectTimeout={CONNECT_S}",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=5",
)


@dataclass(frozen=True)
class Destination:
    address: str
    user: str | None = None
    port: int | None = None
    sudo: bool = False
    python: str | None = None
    # More arguments of ssh, from an inventory.
    options: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.address if self.port is None else f"{self.address}-{self.port}"

    def login(self, config: Path | None) -> list[str]:
        """The command with which a person would log in."""
        return [
            "ssh",
            *(["-F", str(config)] if config else []),
            *self.options,
            *(["-l", self.user] if self.user else []),
            *(["-p", str(self.port)] if self.port else []),
            self.address,
        ]

    def command(self, config: Path | None, program_bytes: int) -> list[str]:
        """It runs the Python program that comes first on its standard input."""
        ssh, *own, address = self.login(config)
        fixed = (f"-o{option}" for option in _OPTIONS)
        return [ssh, *fixed, *own, "-T", "-a", "-x", "--", address, self._remote(program_bytes)]

    def _remote(self, program_bytes: int) -> str:
        """One line without ' ! or a backslash, which sh, csh and fish all pass on unchanged."""
        python = (
            f"import sys; sys.version_info < (3, 9) and sys.exit({NO_PYTHON}); "
            f"exec(sys.stdin.buffer.read({program_bytes}))"
        )
        sudo = '[ "$(id -u)" = 0 ] || as="sudo -n --"; ' if self.sudo else ""
        return (
            f"exec /bin/sh -c 'as=; {sudo}for name in {self.python or ' '.join(_PYTHONS)}; do "
            f'found=$(command -v $name) || continue; $as "$found" -I -S -c "{python}"; '
            f"code=$?; [ $code = {NO_PYTHON} ] || exit $code; done; exit {NO_PYTHON}'"
        )


def parse_destination(text: str) -> Destination:
    """ssh puts names into the shell commands of its configuration, so only plain ones pass."""
    match = _FORM.fullmatch(text.strip())
    if match is None:
        raise ValueError(_COMPLAINT)
    if match["name"] is None:
        try:
            ipaddress.IPv6Address(match["bracketed"] or match["bare"])
        except ValueError:
            raise ValueError(_COMPLAINT) from None
    port = int(match["port"]) if match["port"] else None
    if port is not None and not 1 <= port <= 65535:
        raise ValueError("has no valid port; use 1 to 65535")
    return Destination(match["name"] or match["bracketed"] or match["bare"], match["user"], port)


def parse_python(text: str) -> str:
    if not re.fullmatch(r"[\w/][\w/.+-]*", text, re.ASCII):
        raise ValueError("is not a program's path; use only letters, digits and _ / . + -")
    return text
