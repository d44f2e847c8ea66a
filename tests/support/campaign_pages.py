"""One real campaign, with hostile names, for the tests of the result page and the report."""

import contextlib
import functools
import tempfile
from pathlib import Path

from harness.product import wait_for
from tests.support.fio import require
from tests.support.lab import Lab, scratch_worker

HOSTILE = "</script><b>%{x}</b><img src=x>"


def submit(lab, spec):
    selected = {"workers": {"cluster": lab.cluster}, "allow_writes": True} | spec
    return lab.server.api.post("campaigns", json=selected).raise_for_status().json()["id"]


def two_workers(lab):
    lab.agent([scratch_worker(lab.directory, name, size="1MiB") for name in ("one", "two")])


@functools.cache
def finished_campaign(server):
    """Step 1 fills, 2 stands alone, and 3 and 4 make a curve. Its result document."""
    require("fio")
    single = {"rw": "randrw", "rate_iops": 50, "waive": {"active_set": HOSTILE}}
    spec = {
        "name": HOSTILE,
        "warmup": "0s",
        "duration": "1s",
        "system": {"replicas": 1, "price": "$100"},
        "tests": [
            {"name": HOSTILE, "duration": "3s", "expect": {"iops": ">= 1M"}, **single},
            {"name": "sweep", "rw": "randread", "rate_iops": [50, 100]},
        ],
    }
    with contextlib.ExitStack() as stack:
        lab = Lab(server, Path(tempfile.mkdtemp(dir=server.data_dir.parent)), stack)
        two_workers(lab)
        campaign_id = submit(lab, spec)
        wait_for(lambda: server.get(f"campaigns/{campaign_id}")["status"] != "queued", "its turn")
        server.api.post(f"campaigns/{campaign_id}/events", json={"text": HOSTILE})
        campaign = server.result(campaign_id)
    assert campaign["status"] == "completed", campaign["error"]
    return campaign


def drawn(page, selector):
    """The chart, once Plotly has drawn it."""
    chart = page.locator(selector).first
    chart.scroll_into_view_if_needed()
    chart.locator(".main-svg").first.wait_for()
    return chart
