import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.product import paced
from tests.support.campaign_pages import submit, two_workers


def test_campaigns_are_waited_for_filtered_and_paged(lab):
    api = lab.server.api
    two_workers(lab)
    old, new = (
        submit(lab, paced(duration="60s") | {"name": name, "tags": {"lab": lab.cluster, "n": name}})
        for name in ("older", "newer")
    )
    began = time.monotonic()
    assert api.get(f"campaigns/{new}?wait=0.3").json()["exit_code"] is None
    assert time.monotonic() - began >= 0.3
    # More of them than the orchestrator has threads or connections.
    with ThreadPoolExecutor(45) as pool:
        waiting = [pool.submit(api.get, f"campaigns/{new}?wait=3600") for _ in range(45)]
        for campaign_id in (new, old):
            api.post(f"campaigns/{campaign_id}/cancel").raise_for_status()
    assert {each.result().json()["exit_code"] for each in waiting} == {3}
    assert api.get(f"campaigns/{old}?wait=80").json()["status"] == "cancelled"
    assert api.get("campaigns/none?wait=3600").status_code == 404

    def found(**params):
        listed = api.get("campaigns", params={"cluster": lab.cluster} | params)
        return [each["id"] for each in listed.raise_for_status().json()]

    between = api.get(f"campaigns/{new}").json()["created_at"]
    assert found() == found(status="cancelled", imported=False) == [new, old]
    assert found(name="older") == found(search="OLD") == found(until=between) == [old]
    assert found(tag=[f"lab={lab.cluster}", "n=newer"]) == found(since=between) == [new]
    assert found(name="old") == found(imported=True) == found(until="2020-01-01") == []

    page = api.get("campaigns", params={"tag": f"lab={lab.cluster}", "limit": 1})
    assert (page.headers["X-Total-Count"], list(page.links)) == ("2", ["next"])
    page = api.get(page.url.join(page.links["next"]["url"]))
    assert ([each["id"] for each in page.json()], list(page.links)) == ([old], ["prev"])
    flags = [f"--cluster={lab.cluster}", "--tag=n=older", "--since=2020-01-01", "--not-imported"]
    assert [each["id"] for each in lab.iofleet("list", *flags, "--json").json()] == [old]


@pytest.mark.parametrize("query", ["tag=main", "tag=a=1&tag=a=2", "since=yesterday", "limit=0"])
def test_a_filter_that_makes_no_sense_is_refused(server, query):
    assert server.api.get(f"campaigns?{query}").status_code == 422
