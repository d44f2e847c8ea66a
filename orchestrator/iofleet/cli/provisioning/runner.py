"""Runs a playbook through ansible-runner, shows how it goes, and leaves no records behind."""

from __future__ import annotations

import os
import shlex
import sys
import sysconfig
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ansible_runner.interface import init_runner  # type: ignore[import-untyped]
from rich.status import Status

from iofleet.bundle import bundled
from iofleet.cli import interrupts, terminal
from iofleet.cli.provisioning.events import Recap
from iofleet.cli.provisioning.plan import PlaybookCall
from iofleet.errors import InputError, NoAnswerError, UnavailableError
from iofleet.model import exit_codes

_COLUMNS = ("ok", "changed", "failed", "unreachable")
# Ansible's own 5 would take 96 guests in 20 rounds.
FORKS = 32
_RUN = "run"
# Nobody sees Ansible's terminal, so a question on it must fail, not wait.
_PROMPTS = {r"continue connecting \(yes/no": "no", r"(?i)(password|passphrase for key .*):\s*$": ""}


def provision(plan: PlaybookCall, *, as_json: bool) -> int:
    with interrupts.deferred(), terminal.err.status("Starting Ansible") as status:
        recap = _run_playbook(plan, status)
    for remark in recap.remarks:
        if remark.startswith("[WARNING]") and "host pattern, ignoring: iofleet_" not in remark:
            terminal.say(remark, "yellow")
    for failure in recap.failures:
        _say(f"{failure.host}: {failure.task}: {failure.message}", "red")
    if as_json:
        terminal.show_json(
            {
                "playbook": plan.playbook.stem,
                "check": plan.check,
                "status": "failed" if recap.failures else "completed",
                "hosts": recap.hosts,
                "changes": [asdict(change) for change in recap.changes],
                "failures": [asdict(failure) for failure in recap.failures],
            }
        )
    else:
        rows = [[host, *(str(row[key]) for key in _COLUMNS)] for host, row in recap.hosts.items()]
        terminal.show_table(["host", *(f">{key}" for key in _COLUMNS)], rows)
        if plan.check:
            terminal.say("That was a check: nothing was changed.")
    return exit_codes.NO_ANSWER if recap.failures else exit_codes.PASSED


def _say(words: str, style: str) -> None:
    for line in words.splitlines():
        terminal.say(line, style)


def _run_playbook(plan: PlaybookCall, status: Status) -> Recap:
    """Hosts that failed are in the recap. It raises if Ansible didn't get to the end."""
    recap = Recap()

    def handle(event: dict[str, Any]) -> bool:
        for line in recap.handle(event):
            if line.under_way:
                status.update(terminal.text(line.words))
            else:
                _say(line.words, line.style)
        return False

    with tempfile.TemporaryDirectory(prefix="iofleet-provision.") as private:

        def forget_environment(*_: object, **__: object) -> None:
            # ansible-runner records it, and it holds the admin's token.
            Path(private, "artifacts", _RUN, "command").unlink(missing_ok=True)

        runner = init_runner(
            private_data_dir=private,
            ident=_RUN,
            project_dir=str(Path.cwd()),
            playbook=str(plan.playbook),
            cmdline=shlex.join(plan.arguments),
            envvars=_environment(),
            settings={"pexpect_timeout": 1, "suppress_output_file": True},
            suppress_env_files=True,
            quiet=True,
            event_handler=handle,
            status_handler=forget_environment,
            cancel_callback=interrupts.told_to_stop,
            passwords=_PROMPTS,
        )
        if "ANSIBLE_HOST_KEY_CHECKING" not in os.environ:
            # ansible-runner turns it off, whatever the user's settings say.
            del runner.config.env["ANSIBLE_HOST_KEY_CHECKING"]
        runner.run()
    if interrupts.told_to_stop():
        raise NoAnswerError("interrupted; run the same command again to finish")
    _raise_if_unfinished(plan, recap, runner.rc)
    return recap


def _raise_if_unfinished(plan: PlaybookCall, recap: Recap, status: int) -> None:
    said = " ".join(" ".join(recap.remarks[-20:]).split())
    if status == 127:
        raise UnavailableError("ansible-playbook can't be found; install ansible-core with pip")
    if status and not recap.began:
        raise InputError(f"Ansible refused to start: {said}")
    if status and not recap.failures:
        raise NoAnswerError(f"Ansible stopped with status {status}: {said}")
    if not recap.began:
        raise InputError(
            f"{plan.playbook.name} found no host to work on; check --limit, and that the inventory "
            "has the groups iofleet_hosts and iofleet_guests"
        )


def _environment() -> dict[str, str]:
    defaults = {
        "ANSIBLE_FORKS": str(FORKS),
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_ROLES_PATH": str(bundled("playbooks") / "roles"),
    }
    beside_us = [str(Path(sys.argv[0]).absolute().parent), sysconfig.get_path("scripts")]
    return {
        # The environment would outrank the user's ansible.cfg.
        **({} if _has_own_settings() else defaults),
        # Without this, a mistake in the inventory is a warning, and the run succeeds on no host.
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
        **os.environ,
        "PATH": os.pathsep.join([*beside_us, os.environ.get("PATH", os.defpath)]),
    }


def _has_own_settings() -> bool:
    places = [os.environ.get("ANSIBLE_CONFIG"), "ansible.cfg", "~/.ansible.cfg"]
    return any(Path(place).expanduser().exists() for place in places if place)
