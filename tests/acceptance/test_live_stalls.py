"""What the page, the command, /progress and the metrics show while something is frozen."""

import contextlib
import re

import psutil
import pytest
from playwright.sync_api import expect

from harness.browser import logged_in
from harness.product import paced, wait_for
from tests.support.fio import fio_server
from tests.support.lab import scratch_worker


@contextlib.contextmanager
def frozen(*processes):
    assert processes
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


class Scene:
    """A campaign on a local worker and a fio server, in a browser and in `iofleet run`."""

    def __init__(self, lab):
        self.lab, self.server = lab, lab.server
        self.fio = lab.stack.enter_context(fio_server(lab.directory))
        self.agent = lab.agent(
            [
                scratch_worker(lab.directory, "local", size="1MiB"),
                scratch_worker(lab.directory, "wire", self.fio, size="1MiB"),
            ]
        )
        self.run = lab.start_run(paced(50, duration="280s"), None)
        self.id = self.run.campaign_id()
        self.page = lab.stack.enter_context(logged_in(self.server)).page
        self.page.goto(f"/campaigns/{self.id}")
        self.iops = self.page.locator("[data-figure=iops]")
        self.await_health()

    def local_fio(self):
        family = psutil.Process(self.agent.process.pid).children(recursive=True)
        return [process for process in family if process.name() == "fio"]

    def await_progress(self, silent, covered):
        def reached():
            progress = self.server.get(f"campaigns/{self.id}/progress")
            names = {each["worker"] for each in (progress["step"] or {}).get("silent", [])}
            shown = (progress["live"] or {}).get("workers", 0)
            return (names, shown) == (silent, covered) and progress

        return wait_for(reached, f"silence of {silent}, and figures from {covered} workers")

    def await_metrics(self, phase, **workers):
        def reached():
            lines = self.server.api.get(f"{self.server.url}/metrics").text.splitlines()
            ours = "\n".join(line for line in lines if self.lab.cluster in line)
            return f'phase="{phase}"' in ours and all(
                set(re.findall(rf'iofleet_worker_{metric}{{.*worker="(\w+)"', ours)) == names
                for metric, names in workers.items()
            )

        wait_for(reached, f"metrics of {phase}, {workers}")

    def await_line(self, pattern):
        wait_for(lambda: re.search(pattern, self.run.stderr.splitlines()[-1]), pattern)

    def await_health(self):
        self.server.await_phase(self.id, "measuring")
        self.await_progress(set(), 2)
        self.await_metrics("measuring", iops={"local", "wire"}, silent_seconds=set())
        self.await_line(r"measuring · [\d.,]+ IOPS")
        expect(self.page.locator("#live-phase")).to_have_text("measuring")
        expect(self.iops).to_have_text(re.compile(r"\d"))
        for notice in ("silence", "coverage", "offline"):
            expect(self.page.locator(f"#live-{notice}")).to_be_hidden()

    def await_no_data(self):
        progress = self.await_progress({"local", "wire"}, 0)
        assert progress["phase"] == "stalled"
        self.await_metrics("stalled", iops=set(), silent_seconds={"local", "wire"})
        self.await_line(r"stalled · [^·]* left · No data since [\d:]+ UTC from 2 of 2 workers")
        expect(self.page.locator("#live-silence")).to_contain_text("from 2 of 2 workers")
        expect(self.page.locator("#live-phase")).to_have_text("stalled")
        expect(self.iops).to_have_text("–")


@pytest.mark.long
def test_frozen_workers_are_named_and_have_no_figures(lab):
    scene = Scene(lab)
    with frozen(*scene.fio.processes()):
        assert scene.await_progress({"wire"}, 1)["phase"] == "stalled"
        scene.await_metrics("stalled", iops={"local"}, silent_seconds={"wire"})
        scene.await_line(r"stalled · .* from 1 of 2 workers .*: wire \(\d+ s\)")
        expect(scene.page.locator("#live-silence")).to_contain_text("1 of 2 workers: wire")
        expect(scene.page.locator("#live-coverage")).to_contain_text("from 1 of 2 workers")
        with frozen(*scene.local_fio()):
            scene.await_no_data()
    scene.await_health()


@pytest.mark.long
def test_a_silent_agent_is_named(lab):
    scene = Scene(lab)
    with frozen(psutil.Process(scene.agent.process.pid)):
        scene.await_no_data()
        named = f"No agent is heard on {lab.cluster}-a."
        expect(scene.page.locator("#live-silence")).to_contain_text(named)
        scene.await_line(named)
    scene.await_health()


@pytest.mark.long
def test_a_frozen_orchestrator_leaves_no_figures_standing(lab):
    scene = Scene(lab)
    with frozen(psutil.Process(lab.server.command.process.pid)):
        scene.await_line(r"^No data since [\d:]+ UTC: the orchestrator has not answered")
        expect(scene.page.locator("#live-offline")).to_be_visible()
        expect(scene.page.locator("#live-phase")).to_have_text("no data")
        expect(scene.iops).to_have_text("–")
    scene.await_health()
