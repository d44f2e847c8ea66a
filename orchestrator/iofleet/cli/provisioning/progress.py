"""Shows a playbook's progress and outcome."""

from __future__ import annotations

from dataclasses import asdict

from iofleet.cli import interrupts, terminal
from iofleet.cli.provisioning.events import ProgressLine
from iofleet.cli.provisioning.plan import PlaybookCall
from iofleet.cli.provisioning.runner import run_playbook
from iofleet.model import exit_codes

_COLUMNS = ("ok", "changed", "failed", "unreachable")


def provision(plan: PlaybookCall, *, as_json: bool) -> int:
    with interrupts.deferred(), terminal.err.status("Starting Ansible") as status:

        def report(line: ProgressLine) -> None:
            if line.under_way:
                status.update(terminal.text(line.words))
            else:
                _say(line)

        recap = run_playbook(plan, report, interrupts.told_to_stop)
    for remark in recap.remarks:
        if remark.startswith("[WARNING]") and "host pattern, ignoring: iofleet_" not in remark:
            terminal.say(remark, "yellow")
    for failure in recap.failures:
        _say(ProgressLine(f"{failure.host}: {failure.task}: {failure.message}", "red"))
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


def _say(line: ProgressLine) -> None:
    for words in line.words.splitlines():
        terminal.say(words, line.style)
