"""The command lines of the subcommands. Each takes its arguments and returns an exit code."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from iofleet_agent import bundle
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.units import parse_size
from iofleet_agent.setup import discovery, overwrite_check, stack, tuning
from iofleet_agent.setup.plan import SetupError, SetupPlan

PROGRAM = "iofleet agent"
ROOT = Path("/")
LACKS_PACKAGES = 3


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _build(arguments: list[str]) -> int:
    about = "Pack the agent into one file that runs on Python 3.9 or later, offline."
    parser = Parser(prog=f"{PROGRAM} build", description=about)
    add = parser.add_argument
    add("-o", "--output", default="iofleet-agent.pyz", metavar="FILE", help="default: %(default)s")
    output = Path(parser.parse_args(arguments).output)
    bundle.build(output)
    print(output)
    return 0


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
    drives = overwrite_check.check_drives(
        ROOT, options.serial, options.paths, destroy_existing_data=options.destroy_existing_data
    )
    print(json.dumps(list(map(asdict, drives)), indent=2))
    refusals = [drive.refusal for drive in drives if drive.refusal]
    for refusal in refusals:
        print(f"{PROGRAM}: {refusal}", file=sys.stderr)
    return 2 if refusals else 0


def _stack(arguments: list[str]) -> int:
    parser = _changing_parser("stack", "Build a storage stack on drives, in place of the last one.")
    add = parser.add_argument
    add("kind", choices=stack.KINDS, help="none takes the last one down")
    add("--serial", nargs="*", action="extend", default=[], help="the drives' serials or WWIDs")
    add("--sector-bytes", type=int, default=0, help="format the drives that have another size")
    add("--chunk-size", type=parse_size, default="512KiB", help="of RAID-0 (%(default)s)")
    add("--file-size", type=parse_size, default="16GiB", help="on XFS, per drive (%(default)s)")
    options = parser.parse_args(arguments)
    if options.chunk_size < 4096 or options.chunk_size & (options.chunk_size - 1):
        parser.error("the chunk size must be a power of two, and 4KiB or more")
    if options.file_size < 4096:
        parser.error("the file size must be 4KiB or more")
    request = stack.StackRequest(
        kind=options.kind,
        serials=options.serial,
        confirmed=options.destroy_data_on,
        destroy_existing_data=options.destroy_existing_data,
        sector_bytes=options.sector_bytes or None,
        chunk_kib=options.chunk_size // 1024,
        file_bytes=options.file_size,
    )
    return _carry_out(stack.plan_stack(ROOT, request), dry_run=options.dry_run)


def _tune(arguments: list[str]) -> int:
    parser = _changing_parser("tune", "Tune this host. What is left out gets its old value back.")
    add = parser.add_argument
    add("--governor", help="of every CPU, such as performance")
    add("--scheduler", help="the I/O scheduler, such as none")
    add("--scheduler-serial", nargs="*", action="extend", default=[], help="the drives for it")
    add("--huge-pages", type=int, default=0, help="how many of 2 MiB there should be at least")
    add("--vfio-serial", nargs="*", action="extend", default=[], help="drives to bind to vfio-pci")
    add("--restore", action="store_true", help="needed if nothing else is asked for")
    options = parser.parse_args(arguments)
    if not arguments:
        parser.error("say what to tune, or --restore")
    request = tuning.TuningRequest(
        governor=options.governor,
        scheduler=options.scheduler,
        scheduler_serials=options.scheduler_serial,
        huge_pages=options.huge_pages,
        vfio_serials=options.vfio_serial,
        confirmed=options.destroy_data_on,
        destroy_existing_data=options.destroy_existing_data,
    )
    return _carry_out(tuning.plan_tuning(ROOT, request), dry_run=options.dry_run)


def _carry_out(plan: SetupPlan, *, dry_run: bool) -> int:
    for change in () if dry_run else plan.changes:
        try:
            change.make()
        except OSError as problem:
            raise SetupError(f"could not {change.description}: {problem}") from None
    changes = [change.description for change in plan.changes]
    missing = list(plan.missing_packages)
    print(json.dumps({"changes": changes, "missing_packages": missing, **plan.report}, indent=2))
    if missing:
        print(f"{PROGRAM}: nothing was changed; install {', '.join(missing)}", file=sys.stderr)
    return LACKS_PACKAGES if missing else 0


def _changing_parser(name: str, description: str) -> Parser:
    parser = _parser(name, description)
    add = parser.add_argument
    add(
        "--destroy-data-on",
        nargs="*",
        action="extend",
        default=[],
        metavar="SERIAL",
        help="confirms that all data on these drives may be lost",
    )
    add("--destroy-existing-data", action="store_true", help="even data that iofleet didn't write")
    add("--dry-run", action="store_true", help="check and list the changes, but make none")
    return parser


def _parser(name: str, description: str) -> Parser:
    return Parser(prog=f"{PROGRAM} {name}", description=description, allow_abbrev=False)


COMMANDS: dict[str, Callable[[list[str]], int]] = {
    "build": _build,
    "discover": _discover,
    "guard": _guard,
    "stack": _stack,
    "tune": _tune,
}
