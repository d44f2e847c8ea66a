"""Runs the agent for as long as its ssh connection lasts."""

from __future__ import annotations

import contextlib
import logging
import shutil
import signal
import threading
from pathlib import Path
from typing import IO

from iofleet_agent.actions import leftovers, records
from iofleet_agent.actions.pool import ActionPool
from iofleet_agent.config import HostConfig
from iofleet_agent.contract.data_dir import default_data_dir
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.errors import InputError, IofleetError, os_errors
from iofleet_agent.contract.messages import WorkerFacts
from iofleet_agent.contract.ssh_link import Message
from iofleet_agent.executor import Executor
from iofleet_agent.lifecycle import Agent
from iofleet_agent.spool import Spool
from iofleet_agent.ssh.link import Link, LogHandler
from iofleet_agent.ssh.state import SPOOL, borrow_state, forget_settled_actions, ledger_of
from iofleet_agent.workers_file import from_document, machine_name

_LAST_WORDS_S = 2.0

log = logging.getLogger(__name__)


class _Ending:
    """Only the first signal counts, so that none can break into the tidying up."""

    def __init__(self) -> None:
        self.agent: Agent | None = None
        self.begun = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._handle)

    def ask(self) -> None:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def _handle(self, *_: object) -> None:
        first, self.begun = not self.begun, True
        if self.agent:
            self.agent.ask_to_end()
        elif first:
            raise KeyboardInterrupt


def serve(start: Message, incoming: IO[bytes], outgoing: IO[bytes]) -> int:
    """Returns the exit status."""
    link, ending = Link(incoming, outgoing), _Ending()
    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[LogHandler(link)])
    try:
        link.listen(ending.ask)
        _run(start, link, ending)
    except KeyboardInterrupt:
        link.sender.send("end")
    except Exception as problem:
        ending.begun, foreseen = True, isinstance(problem, IofleetError)
        if not foreseen:
            log.exception("the agent broke")
        text = str(problem) if foreseen else f"the agent hit a fault of its own: {problem!r}"
        link.sender.send("error", text=text)
        return 2
    else:
        link.sender.send("end")
    finally:
        ending.begun = True
        link.sender.close(0 if link.lost else _LAST_WORDS_S)
    return 0


def _run(start: Message, link: Link, ending: _Ending) -> None:
    data_dir = Path(start["data_dir"] or default_data_dir())
    with borrow_state(data_dir, start["host"]) as state:
        # First, since a fault that is still in force may be why a drive can't be found.
        undone = leftovers.gather(state / records.FOLDER, {})
        config = from_document(Node.from_json(start["workers"]), Path.cwd())
        _require_fio(config)
        with os_errors(f"can't keep state in {state}", "set the host's data_dir"):
            spool, executor = (
                Spool(state / SPOOL),
                Executor(state, ledger_of(state, machine_name())),
            )
        actions = ActionPool(config.actions, state, spool.add)
        actions.take_leftovers(undone)

        def announce() -> None:
            link.sender.send("ready", problems=_problems(agent.facts()))

        agent = ending.agent = Agent(
            config, link, spool, executor, actions, transient=True, on_registered=announce
        )
        with contextlib.closing(spool):
            agent.run()
            if agent.has_registered and not link.lost and spool.oldest() is None:
                forget_settled_actions(state)


def _require_fio(config: HostConfig) -> None:
    needed = any(worker.server is None and worker.settings is None for worker in config.workers)
    if needed and not shutil.which("fio"):
        raise InputError(
            "it has no fio; install it, as with `apt install fio` or `dnf install fio "
            "fio-engine-libaio`, where a command that ssh runs finds it"
        )


def _problems(workers: list[WorkerFacts]) -> list[str]:
    """Whether they matter depends on the spec, so they don't end the agent."""
    found = (w.problem or target.problem for w in workers for target in w.targets)
    return list(dict.fromkeys(filter(None, found)))
