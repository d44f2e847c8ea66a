"""A lasting agent takes up a changed workers file."""

import contextlib

import pytest

from harness.product import IOFLEET, Command, write_json
from iofleet_agent import reloading
from iofleet_agent.reloading import WorkersFile
from iofleet_agent.workers_file import load_workers
from tests.support.fio import require
from tests.support.mock_orchestrator import TOKEN, MockOrchestrator, eventually


def offer(path, *workers, host="a"):
    listed = [{"name": name, "targets": [f"{name}.dat"]} for name in workers]
    draft = write_json(path.with_suffix(".new"), {"host": host, "workers": listed})
    return draft.replace(path)


def test_a_change_waits_for_the_end_of_a_campaign_and_a_bad_file_changes_nothing(tmp_path, stack):
    require("fio")
    mock, path = stack.enter_context(MockOrchestrator()), offer(tmp_path / "workers.yaml", "old")
    arguments = ["agent", f"--workers={path}", f"--url={mock.url}", f"--data-dir={tmp_path}"]
    agent = Command(tmp_path, arguments, {"IOFLEET_TOKEN": TOKEN}, IOFLEET)
    stack.enter_context(contextlib.closing(agent))

    def offered():
        return [[worker["name"] for worker in each["workers"]] for each in mock.registrations]

    agent.await_text("is registered")
    path.write_text("workers: [")
    agent.await_text("the workers stay as they were")
    mock.record(1)
    eventually(lambda: mock.polled_recording == 1)
    offer(path, "old", "new")
    mock.wait_for_calls("/poll", 3)
    assert offered() == [["old"]]
    # The next campaign follows at once.
    mock.record(2)
    eventually(lambda: mock.polled_recording == 2)
    assert offered() == [["old"], ["old", "new"]]
    assert len({each["instance"] for each in mock.registrations}) == 1


@pytest.fixture
def watched(tmp_path, monkeypatch):
    monkeypatch.setattr(reloading, "SETTLE_S", 0)
    path = offer(tmp_path / "workers.yaml", "old")
    return path, WorkersFile(path, lambda: load_workers(path))


def test_a_missing_file_or_a_new_host_name_is_logged_once(watched, caplog):
    path, file = watched
    path.unlink()
    assert (file.changed(), file.changed()) == (None, None)
    offer(path, "old", host="b")
    assert (file.changed(), file.changed()) == (None, None)
    missing, renamed = caplog.messages
    assert "No such file" in missing
    assert "restart the agent" in renamed


def test_a_file_that_is_still_being_written_is_left_for_later(watched, monkeypatch):
    path, file = watched
    offer(path, "half")
    monkeypatch.setattr(reloading.time, "sleep", lambda _: offer(path, "half", "whole"))
    assert file.changed() is None
    assert [worker.name for worker in file.changed().workers] == ["half", "whole"]
    assert file.changed() is None
