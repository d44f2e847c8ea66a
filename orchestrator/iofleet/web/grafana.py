"""Links to the dashboards."""

from __future__ import annotations

from urllib.parse import urlencode

from iofleet.model.campaign import Campaign

# The others follow the clock, or have no time range.
_TIMED = ("campaign", "hosts")
_MARGIN_S = 3


def dashboard_path(name: str, campaign: Campaign | None) -> str:
    """Only a link can set Grafana's time range, so it carries the campaign's."""
    path = f"/d/iofleet-{name}"
    if campaign is None:
        return path
    query: dict[str, object] = {"var-campaign": campaign.id}
    if name in _TIMED:
        query["from"] = round(((campaign.started_at or campaign.created_at) - _MARGIN_S) * 1000)
        until_at = campaign.finished_at
        query["to"] = round((until_at + _MARGIN_S) * 1000) if until_at else "now"
    return f"{path}?{urlencode(query)}"
