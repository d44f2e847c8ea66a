"""Writes the parts of docs/reference that come from the code: `python -m scripts.reference`.

A page marks each part with `<!-- generated:NAME -->` and `<!-- end -->`.
"""

from __future__ import annotations

import contextlib
import io
import re
import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer
import yaml

from harness.product import CHECKOUT, Server
from iofleet.cli.app import app
from iofleet.specs import presets
from iofleet.store.database.pool import Pool, open_pool
from iofleet_agent.contract import options
from iofleet_agent.main import main as agent_main
from iofleet_agent.setup.commands import COMMANDS as AGENT_COMMANDS

_PART = re.compile(r"(<!-- generated:(\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
# The page explains these once.
_COMMON_FLAGS = {"--url", "--data-dir", "--ca-file", "--json", "--help"}
# Several views share two sets of columns. Each set is what two of these views have in common.
_STEP_VIEWS = ("checks", "series")
_FIGURE_VIEWS = ("steps", "host_results")


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _item(text: str) -> str:
    return textwrap.fill(f"- {text}", 120, subsequent_indent="  ", break_on_hyphens=False)


def _command(usage: str, about: str, flags: list[str]) -> str:
    return _item(f"**`{usage}`**: {about}" + (f" Flags: {', '.join(flags)}." if flags else ""))


def _commands(group: Any, words: tuple[str, ...] = ()) -> Iterator[str]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, (*words, name))
            continue
        given = [each for each in command.params if each.param_type_name == "argument"]
        usage = " ".join([*words, name, *(each.metavar or each.name.upper() for each in given)])
        flags = [
            f"`{flag}`" + (f" (`{each.envvar}`)" if each.envvar else "")
            for each in command.params
            if each not in given and (flag := max(each.opts, key=len)) not in _COMMON_FLAGS
        ]
        about = " ".join(command.help.split("\n\n")[0].split())
        if name == "agent":
            yield from _agent_commands(about)
        else:
            yield _command(usage, about, flags)


def _agent_commands(about: str) -> Iterator[str]:
    """The agent parses its own arguments, so its help is all that there is to go by."""
    for words in ([], *([name] for name in AGENT_COMMANDS)):
        with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit):
            agent_main([*words, "--help"])
        usage, description, *_ = shown.getvalue().split("\n\n")
        flags = [f"`{f}`" for f in re.findall(r"--[a-z-]+", usage) if f not in _COMMON_FLAGS]
        sentence = " ".join(description.split()).split(". ")[0].rstrip(".") + "."
        yield _command(" ".join(["agent", *words]), sentence if words else about, flags)


def _options() -> Iterator[str]:
    # The spec's reader turns rwmixwrite into rwmixread.
    yield textwrap.fill(_names(sorted([*options.SPEC_OPTIONS, "rwmixwrite"])) + ".", 120) + "\n"
    queued, others = _names(options.ASYNCHRONOUS_ENGINES), _names(options.SYNCHRONOUS_ENGINES)
    yield textwrap.fill(f"The engines are {queued} and the synchronous {others}.", 120)


def _routes(server: Server) -> Iterator[str]:
    for path, methods in sorted(server.get("openapi.json")["paths"].items()):
        short = path.removeprefix("/api/v1").replace("{campaign_id}", "{id}")
        for method, route in methods.items():
            yield _item(f"`{method.upper()} {short}`: {route['summary']}.")


def _metrics(server: Server) -> Iterator[str]:
    scraped = server.api.get(f"{server.url}/metrics").raise_for_status().text
    for name, about in sorted(re.findall(r"^# HELP (iofleet_\w+) (.*)", scraped, re.MULTILINE)):
        yield _item(f"`{name}`: {about}")
    rules = yaml.safe_load((CHECKOUT / "deploy/prometheus/rules.yml").read_text())
    alerts = [rule["alert"] for group in rules["groups"] for rule in group["rules"]]
    yield "\n" + textwrap.fill(f"The rules define the alerts {_names(alerts)}.", 120)


def _views(pool: Pool) -> Iterator[str]:
    with pool.connection() as db:
        rows = db.execute(
            """
            SELECT table_name, array_agg(column_name::text ORDER BY ordinal_position) AS columns
            FROM information_schema.columns WHERE table_schema = 'reporting' GROUP BY 1 ORDER BY 1
            """
        )
        views = {row["table_name"]: row["columns"] for row in rows}
    step = [name for name in views[_STEP_VIEWS[0]] if name in views[_STEP_VIEWS[1]]]
    figures = [name for name in views[_FIGURE_VIEWS[0]] if name in views[_FIGURE_VIEWS[1]]]
    figures = [name for name in figures if name not in (*step, "scope")]
    shared = {"*step*": step, "*figures*": figures}
    for word, columns in shared.items():
        yield textwrap.fill(f"Below, {word} stands for {_names(columns)}.", 120) + "\n"
    for view, columns in views.items():
        sets = [word for word, own in shared.items() if set(own) <= set(columns)]
        rest = [name for name in columns if not any(name in shared[word] for word in sets)]
        yield _item(f"**`{view}`**: {', '.join([*sets, _names(rest)])}")


def _variables() -> Iterator[str]:
    for path in sorted(CHECKOUT.glob("playbooks/roles/*/meta/argument_specs.yml")):
        entries = yaml.safe_load(path.read_text())["argument_specs"].values()
        names = dict.fromkeys(name for entry in entries for name in entry["options"])
        yield _item(
            f"[{path.parents[1].name}](../../{path.relative_to(CHECKOUT)}): {_names(names)}"
        )


def pages(server: Server) -> dict[Path, str]:
    """Each page of the reference, as it should be."""
    with open_pool(server.database_url) as pool:
        parts = {
            "commands": _commands(typer.main.get_command(app)),
            "routes": _routes(server),
            "presets": (_item(f"`{name}`: {presets.summary(name)}") for name in presets.names()),
            "options": _options(),
            "metrics": _metrics(server),
            "views": _views(pool),
            "variables": _variables(),
        }

        def fill(marked: re.Match[str]) -> str:
            return marked[1] + "\n".join(parts.pop(marked[2])) + "\n" + marked[3]

        paths = sorted(CHECKOUT.glob("docs/reference/*.md"))
        texts = {path: _PART.sub(fill, path.read_text(encoding="utf-8")) for path in paths}
    if parts:
        raise LookupError(f"no page has <!-- generated:{next(iter(parts))} -->")
    return texts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Server(Path(folder))) as own:
        for page, text in pages(own).items():
            page.write_text(text, encoding="utf-8")
