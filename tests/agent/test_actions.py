"""Actions, run by real agents. Each command only writes a line to a file."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness.product import CHECKOUT
from iofleet_agent.main import main
from tests.support.fio import require
from tests.support.mock_orchestrator import TOKEN, MockOrchestrator, eventually

MODULE = (sys.executable, "-m", "iofleet_agent")
AWAIT_GO = "while [ ! -e go ]; do sleep 0.02; done"


def sh(script):
    return ["sh", "-c", script]


def noting(name, **more):
    return {"do": sh(f"echo do{name} >>log"), "undo": sh(f"echo undo{name} >>log")} | more


ACTIONS = {
    "fault": noting(""),
    "second": noting("2", affects=["node2"], timeout="5s"),
    "hook": {"do": sh("echo hook >>log; echo said; echo complained >&2")},
    "slow": noting("", do=sh(f"echo began >>log; {AWAIT_GO}; echo ended >>log")),
    "failing": noting("", do=sh("echo do >>log; exit 3")),
    "hanging": noting("", do=sh("sleep 600 & echo $! >pid; wait"), timeout="0.5s"),
    "stubborn": noting("", undo=sh("echo try >>log; test -e mended")),
    "flaky": noting("", undo=sh("test -e once || { touch once; exit 1; }")),
}


class Host:
    def __init__(self, mock, folder, stack):
        self.mock, self.folder, self.stack = mock, folder, stack
        self.offer(ACTIONS)

    def offer(self, actions):
        (self.folder / "workers.yaml").write_text(json.dumps({"host": "node1", "actions": actions}))

    def start(self, *flags, program=MODULE):
        self.agent = subprocess.Popen(
            [*program, "--workers=workers.yaml", "--data-dir=data", *flags],
            cwd=self.folder,
            env=os.environ | {"IOFLEET_URL": self.mock.url, "IOFLEET_TOKEN": TOKEN},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.stack.enter_context(self.agent)
        self.stack.callback(self.agent.terminate)
        self.stack.callback((self.folder / "go").touch)

    def begin(self, name="fault", order_id="a", **fields):
        self.mock.order(order_id, name, **fields)
        return self.result(order_id, lambda result: result["do"] and result["do"]["end_at"])

    def result(self, order_id="a", holds=lambda result: result["settled"]):
        results = self.mock.results
        eventually(lambda: order_id in results and holds(results[order_id]))
        return results[order_id]

    def log(self):
        path = self.folder / "log"
        return path.read_text().split() if path.exists() else []

    def record(self, order_id="a"):
        return self.folder / "data/agents/node1/actions" / order_id / "record.json"

    def keeper(self, order_id="a"):
        lock = self.record(order_id).with_name("lock")
        return json.loads(eventually(lambda: lock.exists() and lock.read_text()))["pid"]

    def kill_agent(self):
        os.killpg(self.agent.pid, signal.SIGKILL)
        self.agent.wait()

    def lose_power(self, *order_ids):
        keepers = [self.keeper(each) for each in order_ids]
        for each in order_ids:
            eventually(lambda e=each: json.loads(self.record(e).read_text())["result"]["revision"])
        self.kill_agent()
        for keeper in keepers:
            os.kill(keeper, signal.SIGKILL)
            eventually(lambda pid=keeper: not alive(pid))
        shutil.rmtree(self.folder / "data/agents/node1/spool")
        for each in order_ids:
            record = json.loads(self.record(each).read_text())
            record["clock"] |= {"boot": "an earlier one", "steady_offset_s": -1e9}
            self.record(each).write_text(json.dumps(record))

    def cut_off(self):
        self.mock.faults = dict.fromkeys(("/poll", "/report", "/clock"), lambda _: 503)


def alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.fixture
def host(tmp_path):
    with MockOrchestrator() as mock, contextlib.ExitStack() as stack:
        yield Host(mock, tmp_path, stack)


def test_a_host_without_workers_offers_names_and_runs_them_at_their_time(host):
    host.start()
    (registration,) = eventually(lambda: host.mock.registrations)
    assert registration["actions"][:3] == [
        {"name": "fault", "has_undo": True, "timeout_s": 60, "affects": ["node1"]},
        {"name": "second", "has_undo": True, "timeout_s": 5, "affects": ["node2"]},
        {"name": "hook", "has_undo": False, "timeout_s": 60, "affects": ["node1"]},
    ]
    start_at = host.mock.order("a", "fault", in_s=0.7, hold_s=0.3)
    result = host.result()
    assert start_at <= result["do"]["start_at"] <= result["undo"]["start_at"] - 0.3
    assert result["undo"]["end_at"] <= host.mock.now() + 1
    host.mock.order("../b", "hook", hold_s=0)
    hook = host.result("../b")
    assert (hook["do"]["output"], hook["undo"]) == ("said\ncomplained\n", None)
    assert host.log() == ["do", "undo", "hook"]
    assert not (host.folder / "data/agents/node1/b").exists()


def test_what_is_called_off_or_absent_is_undone_and_never_begun_again(host):
    host.start()
    host.begin()
    host.mock.call_off("a")
    host.result()
    eventually(lambda: host.mock.polled_actions == (["a"], ["a"]))
    host.begin("second", "b")
    host.mock.withdraw("b")
    settled = host.result("b")
    eventually(lambda: host.mock.polled_actions[0] == ["a"])
    del host.mock.results["b"]
    host.mock.order("b", "second")
    assert host.result("b") == settled
    assert host.log() == ["do", "undo", "do2", "undo2"]


def test_refusals_run_nothing(host):
    program = Path(shutil.copy("/bin/true", host.folder))
    host.offer(ACTIONS | {"lame": noting("", undo=["./true"])})
    host.start()
    eventually(lambda: host.mock.registrations)
    program.unlink()
    host.mock.order("unknown", "reboot")
    host.mock.order("late", "fault", start_by_at=host.mock.now() - 1)
    host.mock.order("off", "fault", called_off=True)
    host.mock.order("lame", "lame")
    host.mock.order("final", "hook")
    host.mock.order("later", "fault", in_s=600)
    eventually(lambda: "later" in host.mock.polled_actions[0])
    host.mock.call_off("later")
    for order_id, reason in {
        "unknown": 'no action "reboot"',
        "late": "in time",
        "off": "called off",
        "lame": "true has gone",
        "final": "ordered with an undo",
        "later": "called off",
    }.items():
        assert reason in host.result(order_id)["refusal"]
    assert host.log() == []


def test_nothing_begins_that_cannot_be_recorded(host):
    host.start()
    eventually(lambda: host.mock.registrations)
    (host.folder / "data/agents/node1/actions").touch()
    host.mock.order("a", "fault")
    assert "can't be recorded" in host.result()["refusal"]
    assert host.log() == []


def test_a_do_that_fails_or_hangs_is_undone_at_once(host):
    host.start()
    assert host.begin("failing")["do"]["error"] == "exit code 3"
    host.result()
    assert host.begin("hanging", "b")["do"]["error"] == "it took over 0.5 s"
    host.result("b")
    assert host.log() == ["do", "undo", "undo"]
    eventually(lambda: not alive(int((host.folder / "pid").read_text())))


def test_commands_get_no_shell_and_no_token_and_their_output_is_bounded(host):
    daemon = f"({AWAIT_GO}; echo late; echo lives >>log) &"
    host.offer(
        {
            "words": {"do": ["echo", "$HOME;", "*"]},
            "env": {"do": sh("env >env; cat /proc/$PPID/environ >>env")},
            "noisy": {"do": sh(r"seq 100000; printf 'a\0b\377'")},
            "daemon": {"do": sh(daemon)},
        }
    )
    host.start()
    done = {
        name: host.begin(name, name, hold_s=0)["do"] for name in ("words", "env", "noisy", "daemon")
    }
    assert done["words"]["output"] == "$HOME; *\n"
    assert "PATH=" in (variables := (host.folder / "env").read_text())
    assert TOKEN not in variables
    assert done["noisy"]["output"].endswith("100000\nab\ufffd")
    assert len(done["noisy"]["output"]) <= 4096
    eventually(lambda: not alive(host.keeper("daemon")))
    (host.folder / "go").touch()
    eventually(lambda: host.log() == ["lives"])


def test_it_is_undone_without_the_orchestrator_and_reported_later(host):
    host.start()
    host.mock.order("a", "slow", hold_s=0.1)
    eventually(host.log)
    host.cut_off()
    (host.folder / "go").touch()
    eventually(lambda: host.log() == ["began", "ended", "undo"])
    host.mock.faults = {}
    assert host.result()["undo"]["error"] is None


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, "input"])
def test_an_agent_that_ends_undoes_the_latest_first_and_reports_it(host, ending):
    host.offer(ACTIONS | {"second": noting("2", undo=sh("sleep 0.2; echo undo2 >>log"))})
    host.start("--transient")
    host.begin()
    host.begin("second", "b")
    host.mock.order("c", "fault", in_s=600)
    eventually(lambda: "c" in host.mock.polled_actions[0])
    if ending == "input":
        host.agent.stdin.close()
    else:
        os.killpg(host.agent.pid, ending)
    assert host.agent.wait(30) == 0
    assert host.log() == ["do", "do2", "undo2", "undo"]
    assert [host.mock.results[each]["settled"] for each in "abc"] == [True] * 3


def test_an_agent_that_is_killed_as_it_ends_leaves_no_fault_waiting_for_its_turn(host):
    host.offer(ACTIONS | {"second": noting("2", undo=sh(f"echo undo2 >>log; {AWAIT_GO}"))})
    host.start()
    host.begin()
    host.begin("second", "b")
    host.agent.terminate()
    eventually(lambda: "undo2" in host.log())
    host.kill_agent()
    eventually(lambda: host.log() == ["do", "do2", "undo2", "undo"])


def test_the_next_agent_undoes_what_a_killed_one_began(host):
    host.start()
    host.begin()
    host.kill_agent()
    host.start()
    eventually(lambda: len(host.mock.registrations) == 2)
    assert host.mock.results["a"]["settled"]
    host.mock.wait_for_calls("/poll")
    assert host.log() == ["do", "undo"]


def test_after_a_reboot_the_undo_needs_neither_workers_file_nor_orchestrator(host):
    host.start()
    host.begin()
    host.begin("second", "b")
    host.lose_power("a", "b")
    host.cut_off()
    (host.folder / "workers.yaml").write_text("drives: [/dev/taken-by-the-fault]")
    host.start()
    assert host.agent.wait(30) == 2
    assert host.log() == ["do", "do2", "undo2", "undo"]
    host.offer({})
    host.mock.faults = {}
    host.start()
    result = host.result()
    assert result["do"]["end_at"] <= result["undo"]["start_at"] <= host.mock.now() + 1
    assert len(host.log()) == 4


def test_another_agent_on_the_data_folder_leaves_a_living_one_s_fault_alone(host):
    host.start()
    host.begin()
    host.start()
    assert host.agent.wait(30) == 2
    assert host.log() == ["do"]


def test_the_keeper_of_a_bundle_on_python_3_9_undoes_by_the_deadline(host):
    python = require(
        os.environ.get("IOFLEET_TEST_OLD_PYTHON") or CHECKOUT / ".tools/conda/bin/python3.9"
    )
    assert main(["build", "-o", str(host.folder / "agent.pyz")]) == 0
    host.start(program=(python, "-I", "-S", "agent.pyz"))
    host.mock.order("a", "slow", hold_s=0.5)
    eventually(host.log)
    host.kill_agent()
    (host.folder / "agent.pyz").unlink()
    (host.folder / "go").touch()
    eventually(lambda: host.log() == ["began", "ended", "undo"])
    host.start()
    result = host.result()
    assert result["do"]["error"] is None
    assert result["undo"]["start_at"] >= result["do"]["start_at"] + 0.5
    assert len(host.log()) == 3


def test_an_orphaned_keeper_undoes_at_once_on_sigterm_even_without_its_record(host):
    host.start()
    host.begin()
    keeper = host.keeper()
    host.kill_agent()
    (host.folder / "data").rename(host.folder / "gone")
    os.kill(keeper, signal.SIGTERM)
    eventually(lambda: not alive(keeper))
    assert host.log() == ["do", "undo"]


def test_a_keeper_that_dies_is_replaced_and_the_fault_lasts(host):
    host.start()
    host.begin()
    eventually(lambda: json.loads(host.record().read_text())["result"]["do"]["end_at"])
    first = host.keeper()
    os.kill(first, signal.SIGKILL)
    host.result(holds=lambda result: result["revision"] > 100)
    assert host.keeper() != first
    assert host.log() == ["do"]
    host.mock.call_off("a")
    assert host.result()["do"]["error"] is None
    assert host.log() == ["do", "undo"]


def test_an_agent_that_can_start_no_keeper_undoes_it_itself(host):
    assert main(["build", "-o", str(host.folder / "agent.pyz")]) == 0
    host.start(program=(sys.executable, "-I", "-S", "agent.pyz"))
    host.begin()
    (host.folder / "agent.pyz").unlink()
    os.kill(host.keeper(), signal.SIGKILL)
    host.result()
    assert host.log() == ["do", "undo"]


@pytest.mark.parametrize("agent_too", [False, True])
def test_the_undo_waits_for_the_do_of_a_dead_keeper(host, agent_too):
    host.start()
    host.mock.order("a", "slow")
    eventually(host.log)
    keeper = host.keeper()
    if agent_too:
        host.kill_agent()
    os.kill(keeper, signal.SIGKILL)
    if agent_too:
        host.start()
    eventually(lambda: not alive(keeper) and locked(host.record().with_name("lock")))
    with pytest.raises(AssertionError):
        eventually(lambda: "undo" in host.log(), 0.3)
    (host.folder / "go").touch()
    assert "its end was not seen" in host.result()["do"]["error"]
    assert host.log() == ["began", "ended", "undo"]


def locked(path):
    return f":{path.stat().st_ino} " in Path("/proc/locks").read_text()


def test_the_do_of_a_dead_keeper_keeps_its_time_limit(host):
    kill_keeper = "sleep 600 & echo $! >pid; kill -9 $PPID; wait"
    host.offer({"fault": noting("", do=sh(kill_keeper), timeout="0.5s")})
    host.start()
    host.mock.order("a", "fault")
    host.result()
    assert host.log() == ["undo"]
    eventually(lambda: not alive(int((host.folder / "pid").read_text())))


def test_an_undo_that_fails_once_is_no_failure(host):
    host.start()
    host.begin("flaky", hold_s=0)
    host.result()
    sent = [result for report in host.mock.reports for result in report.get("actions", [])]
    assert not [result for result in sent if result["undo"] and result["undo"]["error"]]
    assert (host.folder / "once").exists()


@pytest.mark.long
def test_a_failed_undo_is_reported_and_tried_again_at_the_next_start(host):
    host.start()
    host.begin("stubborn", hold_s=0)
    failed = host.result(holds=lambda result: result["undo"] and result["undo"]["error"])
    assert (failed["undo"]["error"], failed["settled"]) == ("exit code 1", False)
    assert host.log() == ["do", "try", "try", "try"]
    host.agent.terminate()
    host.agent.wait()
    (host.folder / "mended").touch()
    host.start()
    assert host.result()["undo"]["error"] is None
    assert host.log() == ["do", *["try"] * 4]


def test_an_order_with_a_damaged_record_is_not_begun_and_not_settled(host):
    host.record().parent.mkdir(parents=True)
    host.record().write_text("{}")
    host.start()
    host.mock.order("a", "fault")
    result = host.result(holds=lambda result: result["undo"])
    assert "can't be read" in result["undo"]["error"]
    assert (result["settled"], host.log()) == (False, [])


def test_old_records_are_removed_once_settled(host):
    host.start()
    host.mock.order("old", "fault", start_by_at=host.mock.now() - 10**6)
    host.mock.order("new", "fault", called_off=True)
    for order_id in ("old", "new"):
        host.result(order_id)
        os.utime(host.record(order_id), (0, 0))
    host.begin("hook", hold_s=0)
    eventually(lambda: not host.record("old").parent.exists())
    assert host.record("new").exists()
