"""The command lines of the subcommands. Each takes its arguments and returns an exit code."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from iofleet_agent.arguments import PROGRAM, Parser
from iofleet_agent.setup import clearance, discovery

ROOT = Path("/")


def _discover(arguments: list[str]) -> int:
    parser = _parser("discover", "List this host's drives as a workers file with nothing writable.")
    parser.add_argument("--json", action="store_true", help="print one JSON document instead")
    render = discovery.as_json if parser.parse_args(arguments).json else discovery.as_workers_file
    print(render(discovery.discover(ROOT)))
    return 0


def _guard(arguments: list[str]) -> int:
    parser = _parser("guard", "Say whether drives may be overwritten. Nothing is written.")
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="a block device")
    add("--serial", action="append", default=[], help="a drive's serial or WWID; may be repeated")
    add("--destroy-existing-data", action="store_true", help="accept signatures and partitions")
    options = parser.parse_intermixed_args(arguments)
    if not options.serial and not options.paths:
        parser.error("name a drive, by --serial or by its path")
    drives = clearance.clear(
        ROOT, options.serial, options.paths, destroy_existing_data=options.destroy_existing_data
    )
    print(json.dumps(list(map(asdict, drives)), indent=2))
    refusals = [drive.refusal for drive in drives if drive.refusal]
    for refusal in refusals:
        print(f"{PROGRAM}: {refusal}", file=sys.stderr)
    return 2 if refusals else 0


def _parser(name: str, description: str) -> Parser:
    return Parser(prog=f"{PROGRAM} {name}", description=description, allow_abbrev=False)


COMMANDS: dict[str, Callable[[list[str]], int]] = {"discover": _discover, "guard": _guard}
