"""The state of an agent that must leave its host as it found it, but for the guard's ledger."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from iofleet_agent.actions import records
from iofleet_agent.contract.errors import InputError
from iofleet_agent.guard.ledger import LEDGER_FILE, Ledger
from iofleet_agent.state_folder import hold_state

# Not "spool": that may hold what a stopped agent still owes to another orchestrator.
SPOOL = "ssh-spool"


@contextlib.contextmanager
def borrow_state(data_dir: Path, host: str) -> Iterator[Path]:
    """The folder that any agent of this name has. Only that name may report its actions."""
    _refuse_other_agents(data_dir, host)
    folder = data_dir / "agents" / host
    with contextlib.ExitStack() as stack:
        for level in reversed((folder, *folder.parents)):
            with contextlib.suppress(OSError):
                if level in (folder, folder.parent) or not level.exists():
                    stack.callback(_remove_if_empty, level)
        stack.enter_context(hold_state(data_dir, host, transient=True))
        stack.callback((folder / "lock").unlink, missing_ok=True)
        stack.callback(_remove_if_empty, folder / records.FOLDER)
        stack.callback(shutil.rmtree, folder / SPOOL, ignore_errors=True)
        shutil.rmtree(folder / SPOOL, ignore_errors=True)
        yield folder


def ledger_of(folder: Path, machine: str) -> Ledger:
    """It goes by the machine's own name: under each alias, a new one would miss a swapped drive.

    A lasting agent that had this host's name has left one, which knows more.
    """
    if (folder / LEDGER_FILE).exists():
        return Ledger(folder / LEDGER_FILE)
    # A worker without a name has its host's.
    return Ledger(folder.parent / machine / LEDGER_FILE, {folder.name: machine})


def forget_settled_actions(folder: Path) -> None:
    """Only once the orchestrator has their results: until then it holds the cluster."""
    for order in folder.glob(f"{records.FOLDER}/*"):
        with contextlib.suppress(OSError, ValueError):
            if records.load(order).result.settled:
                shutil.rmtree(order)


def _refuse_other_agents(data_dir: Path, host: str) -> None:
    """Their campaigns and ours would load the same drives, each unaware of the other."""
    locks: list[Path] = []
    with contextlib.suppress(OSError):
        locks += data_dir.glob("agents/*/lock")
    for lock in locks:
        try:
            process, _, kind = lock.read_text(errors="replace").partition(" ")
        except OSError:
            continue
        # A home folder may be shared with other hosts, and their agents are none of our business.
        if not _has_open(process, lock):
            continue
        if kind != "transient":
            raise InputError(
                f'the agent "{lock.parent.name}" already runs there (process {process}); stop it, '
                "or run the campaign on its orchestrator, with --url and without ssh"
            )
        if lock.parent.name != host:
            raise InputError(
                f'another `iofleet run` is using it as "{lock.parent.name}"; wait until that ends'
            )


def _has_open(process: str, file: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        for descriptor in Path(f"/proc/{int(process)}/fd").iterdir():
            with contextlib.suppress(OSError):
                if descriptor.samefile(file):
                    return True
    return False


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
