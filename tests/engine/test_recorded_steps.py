"""Merging histograms ahead of closing changes no figure.

The answers in the data file are those of the code that stored each sample's histogram as a row.
"""

import copy
import gzip
import json
from pathlib import Path

import pytest

from iofleet.engine import closing
from iofleet.engine.rollup import roll_up
from tests.engine.test_lifecycle import cluster  # noqa: F401
from tests.support import recorded_steps
from tests.support.recorded_steps import KINDS, figures_of, series_of
from tests.support.stored import assert_kept

pytestmark = pytest.mark.xdist_group("lifecycle")

RECORDED = Path(__file__).parents[1] / "data/recorded-steps.json.gz"


@pytest.fixture(scope="module")
def recorded():
    return json.loads(gzip.decompress(RECORDED.read_bytes()))


@pytest.mark.parametrize("name", KINDS)
def test_a_step_has_the_recorded_figures_checks_and_series(cluster, recorded, name):  # noqa: F811
    campaign_id, step = recorded_steps.run(cluster, KINDS[name])
    merged = cluster.db.execute("SELECT FROM blocks WHERE length(merged) > 4").rowcount
    assert bool(merged) != bool(step.plan.faults)
    assert_kept(figures_of(step), recorded[name]["figures"], "figures")
    assert_kept(series_of(cluster.db, campaign_id, step), recorded[name]["series"], "series")
    roll_up(cluster.pool, campaign_id, step.id)
    assert_kept(series_of(cluster.db, campaign_id, step), recorded[name]["series"], "rolled up")


def test_a_step_too_large_to_hold_has_the_same_figures_and_checks(cluster, recorded, monkeypatch):  # noqa: F811
    monkeypatch.setattr(closing, "_MOST_ROWS", 60)
    found = figures_of(recorded_steps.run(cluster, KINDS["paced with stalls"])[1])
    wanted = copy.deepcopy(recorded["paced with stalls"]["figures"])
    # Its fifths of the window now end within joined rows.
    outcome, percents = wanted["checks"].pop("steady")
    assert found["checks"]["steady"] == [outcome, pytest.approx(percents, abs=0.05)]
    assert_kept(found, wanted, "figures")
