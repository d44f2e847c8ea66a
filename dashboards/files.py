"""The dashboards as the files that Grafana loads."""

from __future__ import annotations

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards import campaign, compare, envelope, hosts, live
from dashboards.panels import PERIOD

FOLDER = Path(__file__).with_name("json")
# Without a version, Grafana takes an XY chart for the old format and its migration breaks it.
_PLUGIN_VERSION = "12.1.0"


def rendered() -> dict[str, str]:
    """Each file's text, by its name."""
    files = {}
    for build in (envelope.build, live.build, campaign.build, compare.build, hosts.build):
        board = json.loads(JSONEncoder().encode(build().build()))
        for number, panel in enumerate(board["panels"], 1):
            panel |= {"id": number, "pluginVersion": _PLUGIN_VERSION}
        for link in board["links"]:
            # The SDK's default would fold them into a menu.
            del link["placement"]
        for variable in board["templating"]["list"]:
            # They follow from the campaign, and change when it ends.
            variable["skipUrlSync"] = variable["name"] in PERIOD
        files[f"{board['uid']}.json"] = json.dumps(board, indent=1, sort_keys=True) + "\n"
    return files
