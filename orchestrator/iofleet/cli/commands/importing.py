"""The commands that take in other tools' files: results and job files."""

from __future__ import annotations

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, Commands, Ignored, Sections, Variables, option
from iofleet.cli.endpoint import Endpoint
from iofleet.errors import InputError
from iofleet.model import exit_codes

app = Commands()


@app.client_command("import")
def import_files(
    endpoint: Endpoint,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", readable=False)],
    merge: Annotated[
        bool, typer.Option("--merge", help="Sum the runs that ran at once, as workers of one step.")
    ] = False,
    name: Annotated[str | None, option("The campaign's name.", "NAME", "--name")] = None,
    tag: Annotated[list[str] | None, option("Tag the campaign; repeatable.", "KEY=VALUE")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a campaign from results of fio, SPDK perf or Iometer, or from an exported archive.

    Exit codes: 0 every run is a whole measurement; 3 one failed or was interrupted; 2 a file
    can't be read, and nothing was stored; 1 an archive's campaign had failed its gate.
    """
    from iofleet.cli.following import report
    from iofleet.cli.result_files import gather

    files = [("folder" if u.found else "files", (u.name, u.data)) for u in gather(paths)]
    params = {"merge": merge, "name": name, "tag": tag}
    campaign = endpoint.request("POST", "imports", files=files, params=params, timeout=600)
    code = report(campaign, as_json=as_json)
    # An archive of a campaign that was refused has been stored all the same.
    raise typer.Exit(exit_codes.NO_ANSWER if code == exit_codes.REFUSED else code)


@app.command()
def convert(
    words: Annotated[list[str], typer.Argument(metavar="FILE | -- fio OPTIONS...")],
    variables: Variables = None,
    sections: Sections = None,
    ignored: Ignored = None,
    output: Annotated[Path | None, option("Write the spec here.", "FILE", "-o", "--output")] = None,
    as_json: AsJson = False,
) -> None:
    """Turn fio commands, a fio job file or an Iometer .icf file into a spec."""
    from iofleet.cli import job_files, outputs
    from iofleet.cli.terminal import show_json

    choices = job_files.choices_of(variables, sections, ignored)
    conversion = job_files.convert_arguments(words, choices)
    if output:
        if output.exists() and any(map(output.samefile, filter(job_files.names_a_file, words))):
            raise InputError(f"{output} is the job file itself; give -o another name")
        outputs.save(output, conversion.spec.encode())
        job_files.show_notes(conversion)
    if as_json:
        show_json(asdict(conversion))
    elif not output:
        # A spec is UTF-8, whatever the locale.
        sys.stdout.buffer.write(conversion.spec.encode())
