"""Ceph's recorded answers, from a mock `ceph` command."""

import contextlib
import json
import re
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from iofleet_agent.back_ends import ceph, ceph_commands, watcher
from iofleet_agent.back_ends.ceph import Ceph, state_of
from iofleet_agent.back_ends.ceph_commands import CephError
from iofleet_agent.config import BackEndSettings, HostConfig, Target, Worker
from iofleet_agent.contract.back_ends import Pool
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.messages import Assignment, TargetFacts, WorkerFacts
from iofleet_agent.host.drives import choose_with_back_end
from iofleet_agent.workers_file import load_workers
from tests.agent.test_host_recording import finish, mock, start, tools  # noqa: F401
from tests.support.kernel_tree import KernelTree
from tests.support.mock_orchestrator import eventually

RECORDED = Path(__file__).parents[1] / "data/ceph/pacific.json"
KEY = "AQ" + "madeUp0+/" * 4 + "=="
COMMAND = f"""#!{sys.executable} -S
import json, os, sys, time
folder = os.path.dirname(sys.argv[0])
open(folder + "/pid", "w").write(str(os.getpid()))
for line in sys.stdin:
    answer = json.load(open(folder + "/answers.json"))[line.strip()]
    if answer is None:
        time.sleep(600)
    if isinstance(answer, str):
        sys.exit(answer)
    print("\\n" + json.dumps(answer))
"""
CLIENT = HostConfig(
    "node1", "lab", (Worker("a", (Target("/none"),)),), back_end=BackEndSettings("ceph")
)


class Cluster:
    """Its `answers` are by command: JSON, an error's text, or None for silence."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.now_at = folder, stack, 1000.0
        self.answers, self.tree = json.loads(RECORDED.read_text()), KernelTree(folder)
        for osd, name in enumerate(("sda", "sdb", "sdc")):
            self.tree.disk(name)
            self.tree.link(f"sys/class/block/{name}", self.tree.blocks[name])
            own = {"bluestore_bdev_partition_path": f"/dev/{name}"}
            self.answers[f"osd metadata {osd}"] = self.answers["osd metadata 0"] | own
        self.publish()
        (folder / "ceph").write_text(COMMAND)
        (folder / "ceph").chmod(0o755)

    def publish(self):
        (self.folder / "answers.json").write_text(json.dumps(self.answers))

    def open(self, **settings):
        self.publish()
        back_end = Ceph(BackEndSettings("ceph", **settings), self.folder, lambda: self.now_at)
        return self.stack.enter_context(contextlib.closing(back_end))

    def add_pool(self, name, **fields):
        pools = self.answers["osd dump"]["pools"]
        pools.append(pools[-1] | {"pool_name": name, **fields})


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    # The real command must not be found: it would look for monitors.
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("socket.gethostname", lambda: "vm.example")
    with contextlib.ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def recorded(name):
    return json.loads(RECORDED.read_text())[name]


def in_pools(*names):
    targets = [TargetFacts(f"/{name}", False, pool=name) for name in names]
    return [WorkerFacts("w", None, {}, targets)]


def test_the_scrub_flags_warning_leaves_a_cluster_clean():
    state = state_of(recorded("status"), 0)
    assert (state.conditions, state.figures["degraded_objects"]) == ({}, 0)


def test_a_lost_osd_is_degraded():
    state = state_of(recorded("status, degraded"), 0)
    assert state.conditions == {"degraded": "1 osds down, 46 of 65 placement groups degraded"}
    assert state.figures["degraded_objects"] == 387


def test_a_recovery_has_its_rates():
    state = state_of(recorded("status, recovering"), 0)
    assert state.conditions == {
        "recovering": "30 of 65 placement groups recovering",
        "degraded": "29 of 65 placement groups degraded",
    }
    assert state.figures["recovery_bytes_per_s"] == 2029566
    assert state.figures["recovery_objects_per_s"] == 12


@pytest.mark.parametrize(
    ("pg_state", "expected"),
    [
        ("active+clean+scrubbing+deep", ["scrubbing"]),
        ("active+remapped+backfill_wait", ["recovering"]),
        ("peering", ["degraded"]),
        ("active+clean+snaptrim", ["unhealthy"]),
        ("active+clean+remapped", []),
    ],
)
def test_one_placement_group_is_enough(pg_state, expected):
    status = recorded("status")
    status["pgmap"]["pgs_by_state"].append({"state_name": pg_state, "count": 1})
    assert list(state_of(status, 0).conditions) == expected


@pytest.mark.parametrize(
    ("code", "severity", "message", "muted", "counts"),
    [
        ("SLOW_OPS", "HEALTH_WARN", "3 slow ops", False, True),
        ("SLOW_OPS", "HEALTH_WARN", "3 slow ops", True, False),
        ("OSD_NEARFULL", "HEALTH_WARN", "1 nearfull osd(s)", False, True),
        ("OSDMAP_FLAGS", "HEALTH_WARN", "pauserd,pausewr flag(s) set", False, True),
        ("PG_DAMAGED", "HEALTH_ERR", "1 pg inconsistent", False, True),
        ("MGR_MODULE_ERROR", "HEALTH_ERR", "a module has failed", False, False),
        ("RECENT_CRASH", "HEALTH_WARN", "1 daemons have recently crashed", False, False),
    ],
)
def test_only_health_that_bears_on_speed_counts(code, severity, message, muted, counts):
    status = recorded("status")
    check = {"severity": severity, "summary": {"message": message}, "muted": muted}
    status["health"]["checks"][code] = check
    assert state_of(status, 0).conditions == ({"unhealthy": f"{code}: {message}"} if counts else {})


def test_the_facts_hold_version_pool_and_settings(cluster):
    facts = cluster.open().describe([]).facts
    assert (facts.version, facts.pools, facts.default_pool) == ("16.2.15", [Pool("rbd", 3)], "rbd")
    assert facts.cache_bytes == 3 * 939524096
    wanted = {"osd_op_queue": "wpq", "flags": "noscrub,nodeep-scrub", "rbd min_size": "2"}
    assert wanted.items() <= facts.settings.items()


def test_among_several_pools_none_is_guessed(cluster):
    cluster.add_pool("single", size=1)
    cluster.add_pool("coded", size=4, type=3, erasure_code_profile="default")
    assert cluster.open().describe([]).facts.pools == []
    assert cluster.open(pool="single").describe([]).facts.pools == [Pool("single", 1)]
    pools = cluster.open().describe(in_pools("coded", "rbd")).facts.pools
    assert pools == [Pool("rbd", 3), Pool("coded", erasure_coding=[2, 2])]
    assert "Ceph has no pool rdb" in cluster.open(pool="rdb").describe([]).facts.problem


def test_a_host_watches_the_drives_beneath_its_own_osds(cluster):
    cluster.answers["node ls osd"] = {"vm": [0, 1], "other": [2]}
    for name, slaves in (("nvme0n1", []), ("dm-0", ["nvme0n1"])):
        cluster.tree.disk(name, slaves=slaves)
        cluster.tree.link(f"sys/class/block/{name}", cluster.tree.blocks[name])
    cluster.answers["osd metadata 1"]["bluefs_db_partition_path"] = "/dev/dm-0"
    choice, facts = choose_with_back_end(cluster.folder, None, [], cluster.open().describe([]))
    assert ([d.name for d in choice.drives], choice.problem) == (["nvme0n1", "sda", "sdb"], None)
    assert (facts.stores, facts.watched) == (["osd.0", "osd.1", "osd.2"], ["osd.0", "osd.1"])


def test_an_osd_whose_drive_is_not_found_is_named(cluster):
    cluster.answers["osd metadata 2"]["bluestore_bdev_partition_path"] = "/dev/gone"
    choice, facts = choose_with_back_end(cluster.folder, None, [], cluster.open().describe([]))
    assert "no drive can be found behind osd.2" in choice.problem
    assert facts.watched == ["osd.0", "osd.1"]


@pytest.mark.parametrize("deep", [False, True])
def test_a_scrub_between_two_readings_shows_by_its_stamp(cluster, deep):
    back_end = cluster.open()
    back_end.describe([])
    assert back_end.read(after_load=False).conditions == {}
    stamp = datetime.fromtimestamp(time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
    # The first is empty, so its scrub read nothing.
    for pg in cluster.answers["pg ls"]["pg_stats"]:
        pg.update(dict.fromkeys(["last_scrub_stamp", *["last_deep_scrub_stamp"] * deep], stamp))
    cluster.publish()
    cluster.now_at += 2
    state = back_end.read(after_load=False)
    (scrub,) = state.scrubs
    assert (scrub.part, scrub.deep, list(state.conditions)) == ("2.1", deep, ["scrubbing"])
    assert scrub.start_at < scrub.end_at <= state.at
    assert back_end.read(after_load=True).conditions == {}


def test_an_osd_that_returns_is_watched_from_then(cluster):
    osd_map = cluster.answers["osd dump"]
    osd_map["osds"][2]["up"] = 0
    back_end = cluster.open()
    assert list(back_end.describe([]).devices) == ["osd.0", "osd.1"]
    osd_map["osds"][2]["up"] = 1
    osd_map["epoch"] = cluster.answers["status"]["osdmap"]["epoch"] = 24
    cluster.publish()
    cluster.now_at += ceph.DESCRIBE_EVERY_S + 1
    back_end.read(after_load=False)
    assert list(back_end.describe([]).devices) == ["osd.0", "osd.1", "osd.2"]


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        ("Error EACCES: access denied", "mon 'allow r'"),
        ("[errno 2] RADOS object not found (error connecting to the cluster)", "a valid keyring"),
        ("[errno 110] RADOS timed out (error connecting to the cluster)", "set `conf`"),
    ],
)
def test_a_failure_names_its_fix_and_the_next_try_starts_afresh(cluster, error, fix):
    cluster.answers["status"] = error
    back_end = cluster.open()
    with pytest.raises(CephError, match=f"`ceph status` failed: {re.escape(error)}; .*{fix}"):
        back_end.read(after_load=False)
    cluster.answers["status"] = recorded("status")
    cluster.publish()
    assert back_end.read(after_load=False).conditions == {}


def test_silence_has_a_bound(cluster, monkeypatch):
    monkeypatch.setattr(ceph_commands, "TIMEOUT_S", 0.1)
    cluster.answers["status"] = None
    with pytest.raises(CephError, match="`ceph status` gave no answer"):
        cluster.open().read(after_load=False)


def readings(orchestrator):
    return [state for sample in orchestrator.recorded(7) for state in sample.get("back_end", [])]


def test_no_key_reaches_the_orchestrator(cluster, start, mock):  # noqa: F811
    cluster.answers["config show-with-defaults osd.0"].append({"name": "key", "value": KEY})
    cluster.answers["status"] = f"error parsing the keyring: key={KEY}"
    cluster.publish()
    start(CLIENT)
    eventually(lambda: readings(mock))
    finish(mock)
    assert "key=(a key)" in readings(mock)[0]["problem"]
    facts = mock.snapshot(7, "after")
    assert (facts["back_end"]["version"], facts["processes"]) == ("16.2.15", ["ceph-osd"])
    assert KEY[:12] not in json.dumps(mock.reports)


def test_a_load_runs_while_ceph_is_silent(cluster, start, mock, tools, monkeypatch):  # noqa: F811
    monkeypatch.setattr(ceph_commands, "TIMEOUT_S", 600)
    cluster.answers["osd dump"] = None
    cluster.publish()
    start(CLIENT)
    pid = cluster.folder / "pid"
    eventually(lambda: pid.exists() and pid.read_text())
    mock.assign(Assignment(1, "a", "load"))
    assert tools.began.wait(30)
    mock.stop(1)
    mock.outcome(1)
    assert finish(mock)
    assert mock.snapshot(7, "before")["back_end"]["problem"] == watcher.UNANSWERED
    eventually(lambda: not psutil.pid_exists(int(pid.read_text())))


def test_an_absent_command_is_named(cluster, start, mock):  # noqa: F811
    (cluster.folder / "ceph").unlink()
    start(CLIENT)
    eventually(lambda: readings(mock))
    assert "install ceph-common" in readings(mock)[0]["problem"]
    finish(mock)


def test_a_workers_file_names_its_back_end(tmp_path):
    (tmp_path / "ceph.conf").touch()
    entry = "{kind: ceph, conf: ceph.conf, user: client.bench}"
    (tmp_path / "w").write_text(f"back_end: {entry}\nworkers: [{{targets: [/dev/rbd0]}}]")
    config = load_workers(tmp_path / "w")
    assert config.back_end == BackEndSettings("ceph", str(tmp_path / "ceph.conf"), "bench")
    assert config.workers[0].labels == {"back_end": "ceph"}


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ("ceph", "needs its kind"),
        ("{kind: cehp}", "not a known back end.*ceph"),
        ("{kind: md, user: x}", 'kind md takes no "user"'),
        ("{kind: ceph, conf: missing}", "not a file that the agent can read"),
        ("{kind: ceph, pool: --yes}", "not a plain name"),
        ("{kind: ceph, key: x}", "key"),
    ],
)
def test_a_bad_back_end_is_refused(tmp_path, entry, error):
    (tmp_path / "w").write_text(f"back_end: {entry}\nworkers: [{{targets: [/dev/rbd0]}}]")
    with pytest.raises(InputError, match=error):
        load_workers(tmp_path / "w")
