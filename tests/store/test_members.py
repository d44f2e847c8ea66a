"""A campaign's members are read apart from its row, and kept."""

from dataclasses import replace

import pytest

from iofleet.store import campaigns
from tests.engine.test_lifecycle import cluster  # noqa: F401

pytestmark = pytest.mark.xdist_group("lifecycle")


def test_members_that_are_replaced_during_a_read_come_with_their_own_row(cluster, monkeypatch):  # noqa: F811
    campaign_id, column = cluster.submit(), campaigns.column
    before = campaigns.get(cluster.db, campaign_id)
    renamed = [replace(each, name=f"new-{each.name}") for each in before.members]

    def overtaken(db, *query):
        campaigns.save_members(db, campaign_id, renamed)
        return column(db, *query)

    monkeypatch.setattr(campaigns, "_kept", {})
    monkeypatch.setattr(campaigns, "column", overtaken)
    after = campaigns.get(cluster.db, campaign_id)
    assert not before.inspected
    assert (after.inspected, after.members) == (True, renamed)
