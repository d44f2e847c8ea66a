import itertools
import re

import pytest
import yaml

from harness.grafana import BOARDS
from harness.product import CHECKOUT
from iofleet.store.database.readers import ROLE

SOURCES = (CHECKOUT / "dashboards/provisioning/datasources/iofleet.yaml").read_text()


# The SDK warns on import that it prefers a newer format than the one that Grafana 12 provisions.
@pytest.mark.filterwarnings("ignore:Prefer using:DeprecationWarning")
def test_the_json_is_what_the_generator_gives():
    from dashboards.files import FOLDER, rendered

    stored = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.iterdir()}
    assert stored == rendered(), "run: .venv/bin/python -m dashboards"


def test_the_uids_that_others_link_to():
    names = ("envelope", "live", "campaign", "compare", "hosts")
    assert {board["uid"] for board in BOARDS.values()} == {f"iofleet-{name}" for name in names}


def test_every_data_source_is_provisioned():
    def used(node):
        if isinstance(node, dict) and "datasource" in node:
            yield node["datasource"]["type"], node["datasource"]["uid"]
        if isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                yield from used(child)

    sources = yaml.safe_load(SOURCES)["datasources"]
    assert set(used(BOARDS)) == {(source["type"], source["uid"]) for source in sources}
    assert sources[0]["user"] == ROLE
    docs = (CHECKOUT / "docs/reference/monitoring.md").read_text()
    assert all(f"`{name}`" in docs for name in re.findall(r"\$(IOFLEET_\w+)", SOURCES))


@pytest.mark.parametrize("uid", sorted(BOARDS))
def test_panels_fit_the_grid_without_overlap(uid):
    cells = [
        cell
        for box in (panel["gridPos"] for panel in BOARDS[uid]["panels"])
        for cell in itertools.product(
            range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"])
        )
    ]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) == 23
