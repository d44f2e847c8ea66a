"""An agent that knows several orchestrators on one database."""

import contextlib
import signal
import time

import pytest

from harness.product import measured, paced
from iofleet.store.database.embedded import embedded_postgres
from tests.support.agents import start_agent
from tests.support.counted import CountedDisks, serve
from tests.support.fio import fio_server
from tests.support.lab import Lab

pytestmark = pytest.mark.long


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_an_agent_turns_to_the_other_orchestrator_in_mid_step(tmp_path, fault):
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(embedded_postgres(tmp_path / "postgres"))
        first, second = (serve(stack, tmp_path / name, f"--database-url={url}") for name in "ab")
        stack.callback(first.command.process.send_signal, signal.SIGCONT)
        lab = Lab(second, tmp_path, stack)
        disks = CountedDisks(lab)
        workers = disks.workers(stack.enter_context(fio_server(tmp_path)).address)
        agent = start_agent(lab, workers, f"--url={first.url}", f"--url={second.url}")
        assert f"registered with {first.url}" in agent.stderr
        disks.begin()
        run = lab.start_run(paced(bs="64k", duration="6s") | {"repeats": 2}, None)
        second.await_phase(run.campaign_id(), "measuring")
        first.command.process.send_signal(fault)
        failed_at = time.monotonic()
        agent.await_text(f"turning from {first.url} to {second.url}")
        print(f"turned after {time.monotonic() - failed_at:.1f} s")
        steps = measured(run.finish().json())
        # It thaws to requests that the agent has since sent to the other.
        first.command.process.send_signal(signal.SIGCONT)
        if fault == signal.SIGSTOP:
            assert measured(first.result(run.campaign_id())) == steps
        assert [(step["status"], step["attempt"]) for step in steps] == [("completed", 1)] * 2
        disks.assert_all_stored(url, steps)
        assert [step["total"]["iops"] for step in steps] == pytest.approx([400] * 2, rel=0.03)
