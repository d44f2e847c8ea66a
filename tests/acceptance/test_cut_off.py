"""An agent whose network drops every packet for a while."""

import contextlib

import pytest

from harness.product import measured, paced
from tests.support.agents import await_spooled, start_agent
from tests.support.counted import CountedDisks, serve
from tests.support.fio import fio_server
from tests.support.lab import Lab
from tests.support.networks import two_machines

pytestmark = pytest.mark.long


@pytest.mark.parametrize("duration", ["40s", "8s"], ids=["inside-the-window", "across-its-end"])
def test_an_agent_that_is_cut_off_catches_up(tmp_path, duration):
    with two_machines() as (centre, host), centre.entered(), contextlib.ExitStack() as stack:
        server = serve(stack, tmp_path, f"--listen={centre.address}:8080")
        lab = Lab(server, tmp_path, stack)
        disks = CountedDisks(lab)
        token = server.token("agent")
        with host.entered():
            fio = stack.enter_context(fio_server(tmp_path))
            agent = start_agent(lab, disks.workers(fio.address), token=token, env={"no_proxy": "*"})
        disks.begin()
        spec = paced(bs="64k", duration=duration)
        campaign_id = server.api.post("campaigns", json=spec).json()["id"]
        server.await_phase(campaign_id, "measuring")
        with host.cut_off():
            await_spooled(tmp_path, "samples", 2 * 25)
        (step,) = measured(server.result(campaign_id))
        assert "no answer from" in agent.stderr
        assert (step["status"], step["attempt"]) == ("completed", 1)
        disks.assert_all_stored(server.database_url, [step])
        print(step["total"]["iops"], step["window_s"])
        assert step["total"]["iops"] == pytest.approx(400, rel=0.03)
