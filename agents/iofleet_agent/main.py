"""The agent's command line."""

from __future__ import annotations

import argparse
import contextlib
import functools
import io
import json
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from iofleet_agent.actions.leftovers import undo_abandoned
from iofleet_agent.actions.pool import ActionPool
from iofleet_agent.config import HostConfig
from iofleet_agent.contract import VERSION
from iofleet_agent.contract.data_dir import ADDRESS_FILE, AGENT_TOKEN_FILE, default_data_dir
from iofleet_agent.contract.document import to_text
from iofleet_agent.contract.errors import InputError, IofleetError, os_errors
from iofleet_agent.executor import Executor
from iofleet_agent.http_client import HttpClient, check_url, check_urls
from iofleet_agent.lifecycle import Agent
from iofleet_agent.pod import command as pod
from iofleet_agent.reloading import WorkersFile
from iofleet_agent.setup.commands import COMMANDS, PROGRAM, Parser
from iofleet_agent.spool import Spool
from iofleet_agent.state_folder import hold_state
from iofleet_agent.threads import spawn
from iofleet_agent.workers_file import load_workers

_announced = threading.Event()


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    transient = "--transient" in arguments
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        if arguments[:1] == ["pod"]:
            return pod.run(arguments[1:], main)
        if arguments and arguments[0] in COMMANDS:
            return COMMANDS[arguments[0]](arguments[1:])
        _run(_parser().parse_args(arguments))
    except IofleetError as problem:
        if transient:
            _tell_parent(error=str(problem))
        # Until then the parent waits for a line, and prints the error itself.
        if not transient or _announced.is_set():
            print(f"{PROGRAM}: {problem}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        # To a playbook, 0 would mean that the guard had passed the drives or the file was built.
        return 130 if arguments and arguments[0] in COMMANDS else 0
    except Exception as fault:
        if transient:
            _tell_parent(error=f"the agent hit a fault of its own: {fault!r}")
        raise
    return 0


def _parser() -> Parser:
    parser = Parser(
        prog=PROGRAM,
        description="Offer this host's workers to an orchestrator, and drive them.",
        epilog="Subcommands, each with its own --help: build packs the agent into one file for "
        "other hosts; discover lists this host's drives; guard says whether drives may be "
        "overwritten; stack and tune do the work of the playbooks of those names.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--workers", type=Path, required=True, metavar="FILE", help="workers file or fio host list")
    add(
        "--url",
        action="append",
        help="the orchestrator; repeat it, or use commas, for several on one database "
        "(default: IOFLEET_URL, else the one that runs on DIR)",
    )
    add("--token-file", type=Path, metavar="FILE", help="holds the token (default: IOFLEET_TOKEN)")
    add("--ca-file", metavar="FILE", help="the authority to trust (default: IOFLEET_CA_FILE)")
    add("--data-dir", type=Path, metavar="DIR", help=f"for state (default: {default_data_dir()})")
    add("--target", action="append", metavar="PATH", help="a host list's target; may be repeated")
    add("--allow-writes", action="store_true", help="offer a host list's targets as writable")
    add("--destroy-existing-data", action="store_true", help="even those that hold data")
    add("--transient", action="store_true", help="serve one command: end when standard input does")
    add("--version", action="version", version=f"iofleet-agent {VERSION}")
    return parser


def _run(options: argparse.Namespace) -> None:
    if options.transient:
        logging.basicConfig(level=logging.WARNING, format=f"{PROGRAM}: %(message)s")
    else:
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    data_dir = (options.data_dir or default_data_dir()).absolute()
    undone = undo_abandoned(data_dir)
    load = functools.partial(
        load_workers,
        options.workers,
        targets=options.target or (),
        allow_writes=options.allow_writes,
        destroy_existing_data=options.destroy_existing_data,
    )
    workers_file = WorkersFile(options.workers, load)
    config = workers_file.config
    given = options.url if any(options.url or ()) else [os.environ.get("IOFLEET_URL", "")]
    urls = check_urls([each for each in given if each])
    locate = (lambda: urls[0]) if urls else _locator(data_dir)
    client = HttpClient(locate, _token(options.token_file, data_dir), options.ca_file, urls[1:])
    _on_signals(signal.default_int_handler)
    if options.transient:
        spawn(_end_with_input)
    with hold_state(data_dir, config.host, transient=options.transient) as state:
        with os_errors(f"can't keep state in {state}"):
            spool, executor = Spool(state / "spool"), Executor(state)
        actions = ActionPool(config.actions, state, spool.add)
        actions.take_leftovers(undone)

        def changes() -> tuple[HostConfig, Executor] | None:
            changed = None if options.transient else workers_file.changed()
            return (changed, Executor(state)) if changed else None

        agent = Agent(
            config,
            client,
            spool,
            executor,
            actions,
            transient=options.transient,
            on_registered=lambda: _announce(config) if options.transient else None,
            changes=changes,
        )
        _on_signals(lambda *_: agent.ask_to_end())
        with contextlib.closing(client), contextlib.closing(spool):
            agent.run()


def _locator(data_dir: Path) -> Callable[[], str]:
    path = data_dir / ADDRESS_FILE
    url = check_url(_read_word(path, "give --url, or start `iofleet serve` on that folder"))

    def locate() -> str:
        nonlocal url
        # The file is gone while the orchestrator restarts.
        with contextlib.suppress(InputError):
            url = check_url(_read_word(path, ""))
        return url

    return locate


def _token(token_file: Path | None, data_dir: Path) -> str:
    how = "`iofleet token create --role agent` makes one"
    if token_file is not None:
        token = _read_word(token_file, "check --token-file")
    else:
        token = os.environ.get("IOFLEET_TOKEN", "").strip() or _read_word(
            data_dir / AGENT_TOKEN_FILE, f"give a token in IOFLEET_TOKEN or --token-file ({how})"
        )
    if not re.fullmatch(r"[!-~]{1,1000}", token):
        raise InputError(f"the token is empty, or more than one word; {how}")
    return token


def _read_word(path: Path, fix: str) -> str:
    with os_errors(path, fix), path.open("rb") as file:
        return to_text(file.read(4096)).strip()


def _announce(config: HostConfig) -> None:
    _announced.set()
    _tell_parent(host=config.host, cluster=config.cluster)


def _tell_parent(**news: str) -> None:
    # If nobody reads it the parent is gone, and the end of standard input will say so.
    with contextlib.suppress(BrokenPipeError):
        os.write(1, json.dumps(news).encode() + b"\n")


def _on_signals(handler: Callable[..., object]) -> None:
    numbers = [signal.SIGTERM, signal.SIGINT]
    # nohup has it ignored.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    for number in numbers:
        signal.signal(number, handler)


def _end_with_input() -> None:
    # Not through sys.stdin: a thread blocked on its lock aborts the interpreter at exit.
    with contextlib.suppress(OSError):
        while os.read(0, 4096):
            pass
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
