"""`iofleet convert`."""

from __future__ import annotations

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, option
from iofleet.errors import InputError

app = typer.Typer()

Variables = Annotated[
    list[str] | None, option("A job file's variable; may be repeated.", "NAME=VALUE", "--set")
]
Sections = Annotated[
    list[str] | None,
    option("Only this section of a job file; may be repeated.", "NAME", "--section"),
]
Ignored = Annotated[
    list[str] | None,
    option("Go without this option of a job file; may be repeated.", "OPTION", "--ignore"),
]


@app.command()
def convert(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    variables: Variables = None,
    sections: Sections = None,
    ignored: Ignored = None,
    output: Annotated[Path | None, option("Write the spec here.", "FILE", "-o", "--output")] = None,
    as_json: AsJson = False,
) -> None:
    """Turn a fio job file or an Iometer .icf file into a spec."""
    from iofleet.cli import job_files
    from iofleet.cli.terminal import show_json

    conversion = job_files.convert_file(file, job_files.choices_of(variables, sections, ignored))
    if output:
        try:
            if output.exists() and output.samefile(file):
                raise InputError(f"{output} is the job file itself; give -o another name")
            output.write_text(conversion.spec, encoding="utf-8")
        except OSError as problem:
            raise InputError(f"{output}: {problem.strerror}; check the -o path") from None
        job_files.show_notes(conversion)
    if as_json:
        show_json(asdict(conversion))
    elif not output:
        # A spec is UTF-8, whatever the locale.
        sys.stdout.buffer.write(conversion.spec.encode())
