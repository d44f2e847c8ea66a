"""Holds the manual to the code: its generated parts, its links, its examples and its names."""

import re
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harness.product import CHECKOUT
from iofleet.specs.parser import parse_spec
from scripts import reference

MANUAL = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
SOURCES = (
    *("orchestrator", "agents", "migrations", "playbooks", "dashboards", "deploy", "examples"),
    *("scripts", "harness", "benchmarks", "tests"),
    *("Dockerfile", "docker-compose.yml", ".env.example", "pyproject.toml"),
)


def text_of(page):
    return page.read_text(encoding="utf-8")


def tokens_of(page):
    return MarkdownIt().enable("table").parse(text_of(page))


def anchors_of(page):
    tokens = tokens_of(page)
    titles = [tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links_of(page):
    parts = [part for token in tokens_of(page) for part in token.children or ()]
    links = [part.attrs.get("href") or part.attrs.get("src") for part in parts]
    return [link for link in links if link and "://" not in link]


def resolves(link, origin):
    path, _, anchor = link.partition("#")
    target = origin.parent / path if path else origin
    return target.exists() and (not anchor or anchor in anchors_of(target))


def test_the_generated_parts_are_up_to_date(server):
    for page, text in reference.pages(server).items():
        assert text_of(page) == text, "run: .venv/bin/python -m scripts.reference"


def test_every_link_resolves_and_every_file_is_linked():
    links = [
        (link, page) for page in (*MANUAL, CHECKOUT / "CHANGELOG.md") for link in links_of(page)
    ]
    assert [(page.name, link) for link, page in links if not resolves(link, page)] == []
    linked = {(page.parent / link.partition("#")[0]).resolve() for link, page in links}
    assert {path for path in CHECKOUT.glob("docs/**/*") if path.is_file()} - linked == set()


def test_every_page_that_the_code_names_exists():
    search = ["grep", "-rIoE", "--exclude-dir=data", r"\bdocs/[a-z/-]+\.md(#[a-z-]+)?", *SOURCES]
    found = subprocess.run(search, cwd=CHECKOUT, capture_output=True, text=True, check=True).stdout
    mentions = [line.split(":") for line in found.splitlines()]
    assert [each for each in mentions if not resolves(each[1], CHECKOUT / "README.md")] == []


@pytest.mark.parametrize("name", ["reference/specs.md", "how-to/test-failover.md"])
def test_the_examples_of_specs_are_accepted(name):
    blocks = [
        token.content for token in tokens_of(CHECKOUT / "docs" / name) if token.info == "yaml"
    ]
    whole = [block for block in blocks if "\ntests:" in block]
    tests = [f"allow_faults: true\ntests:\n{block}" for block in blocks if block.startswith("- ")]
    assert whole
    for text in (*whole, *tests):
        assert parse_spec(text.encode(), name).tests


def test_the_names_that_a_release_documented_can_still_be_found():
    manual = " ".join(" ".join(map(text_of, MANUAL)).split())
    lines = (Path(__file__).parents[1] / "data/documented-names.txt").read_text().splitlines()
    names = [line for line in lines if line and not line.startswith("#")]
    # The name comes first in the pattern, which makes the search many times quicker.
    whole = r"{0}(?<!\w{0})(?![\w-])"
    assert [name for name in names if not re.search(whole.format(re.escape(name)), manual)] == []
