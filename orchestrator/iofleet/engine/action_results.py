"""Takes in what agents report of their actions, in any order and any number of times."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

from iofleet.engine.holds import undo_problem
from iofleet.errors import ForbiddenError, InputError
from iofleet.store import actions
from iofleet.store.database.pool import Connection
from iofleet.store.fleet import Host
from iofleet_agent.contract.actions import ActionResult, CommandResult
from iofleet_agent.contract.messages import Report

log = logging.getLogger(__name__)

_MOST_OUTPUT, _MOST_ERROR = 65_536, 1000
_YEAR_3000 = 32_503_680_000


def add_reports(db: Connection, reports: Sequence[tuple[Host, Report]]) -> None:
    """Any instance of a host's agent may report, since a restarted one finishes what was left."""
    sent = [(host, _checked(result)) for host, report in reports for result in report.actions]
    if not sent:
        return
    known = actions.lock_reported(db, (result.id for _, result in sent))
    # An id that is missing here was deleted with its campaign, or is another database's.
    for host, result in (each for each in sent if each[1].id in known):
        host_id, old = known[result.id]
        if host_id != host.id:
            raise ForbiddenError(f"the report holds an action that is not one of {host.name}'s")
        if old is None or _rank(result) > _rank(old):
            actions.record_result(db, host_id, result)
            known[result.id] = host_id, result
            if result.undo_failed:
                problem = undo_problem(f"action {result.id}", host.name, result)
                log.error("%r", problem, extra={"host": host.name})


def _rank(result: ActionResult) -> tuple[bool, int]:
    """An agent that has lost its records refuses what it began, which puts nothing back."""
    return result.do is not None, result.revision


def _checked(result: ActionResult) -> ActionResult:
    commands = [each for each in (result.do, result.undo) if each]
    times = [at for each in commands for at in (each.start_at, each.end_at) if at is not None]
    if not (0 <= result.revision < 2**63 and all(0 < at < _YEAR_3000 for at in times)):
        raise InputError(f"the result of action {result.id!r}: a number is out of range")
    return ActionResult(
        _text(result.id),
        result.revision,
        result.refusal and _text(result.refusal[:_MOST_ERROR]),
        result.do and _storable(result.do),
        result.undo and _storable(result.undo),
        result.settled and not result.undo_failed,
    )


def _storable(command: CommandResult) -> CommandResult:
    error = command.error and _text(command.error[:_MOST_ERROR])
    return replace(command, error=error, output=_text(command.output[-_MOST_OUTPUT:]))


def _text(text: str) -> str:
    """A command may print anything, and PostgreSQL takes neither NUL nor half a character."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")
