"""Why ssh gave us no agent, and what to do about it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from iofleet.cli.ssh.destination import NO_PYTHON

_SSH_FAILED = 255
# What ssh or sudo says, and the cause with its fix. The first that matches counts.
_CAUSES = (
    (
        r"IDENTIFICATION HAS CHANGED|Host key for .* has changed",
        "its host key is not the one that ssh knows; find out why, and only then remove the old "
        "one with `ssh-keygen -R`",
    ),
    (
        r"Host key verification failed",
        "its host key is unknown; run `{login}` once, and check the fingerprint that it shows",
    ),
    (
        r"Permission denied \(|Too many authentication failures",
        "it refuses your key ({said}); install one with ssh-copy-id, unlock it with ssh-add, or "
        "name another user as USER@HOST",
    ),
    (
        r"Could not resolve hostname",
        "its name is unknown ({said}); check the spelling, or add it to your SSH configuration",
    ),
    (
        r"connect to host|timed out|open failed",
        "it can't be reached ({said}); check that it is up and runs sshd, with `{login}`",
    ),
    (
        r"sudo: (command )?not found",
        "it has no sudo; install that, or log in as root",
    ),
    (
        r"^sudo[:-].*(password|tty|terminal|authentication)|sudoers|not allowed to",
        "sudo refuses ({said}); allow this user NOPASSWD there, or log in as root",
    ),
)


def turned_away(said: Sequence[str]) -> bool:
    """An sshd, such as a jump host's, drops some of those who knock at once (MaxStartups)."""
    dropped = any("_exchange_identification" in line for line in said)
    return dropped and not any(re.search(p, line) for p, _ in _CAUSES for line in said)


def explain(status: int, said: Sequence[str], login: str) -> str:
    """For a connection that ended before Python greeted us."""
    if status == NO_PYTHON:
        return (
            "it has no Python 3.9 or later; install one, as with `apt install python3` or "
            "`dnf install python3.12`"
        )
    for pattern, cause in _CAUSES:
        # A shell's start-up files may say anything, but only ssh ends with its status.
        if ("sudo" in pattern) == (status == _SSH_FAILED):
            continue
        if line := next((line for line in said if re.search(pattern, line)), None):
            return cause.format(said=line.rstrip("."), login=login)
    what = "ssh failed" if status == _SSH_FAILED else f"its shell ended with status {status}"
    last = f" ({' '.join(said[-2:])})" if said else ""
    return f"{what}{last}; see that `{login} python3 -V` works without a question"
