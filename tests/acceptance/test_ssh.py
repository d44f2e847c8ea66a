"""`iofleet run --ssh`, against real sshds. The command runs in the only namespace that has them."""

import contextlib
import json
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from harness.product import CHECKOUT, Command, Server, measured, paced, wait_for, write_json
from harness.ssh_hosts import SshNetwork
from tests.support.disks import capped, loop_disk, require_root, run, system_program, unavailable
from tests.support.fio import require
from tests.support.networks import Machine

FILE = ("--target=/var/lib/home/root/bench.dat", "--target-size=8MiB", "--allow-writes")


class Bed:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.network = SshNetwork(folder / "ssh", stack)
        self.add_host = self.network.add_host

    def start(self, *arguments, env=None):
        with self.network.entered():
            data = {"IOFLEET_DATA_DIR": str(self.folder / "data")}
            command = Command(self.folder, arguments, data | (env or {}))
        self.stack.callback(command.close)
        return command

    def start_run(self, spec, *flags, env=None):
        path = write_json(self.folder / "spec.yaml", spec)
        config = f"--ssh-config={self.network.config}"
        return self.start("run", path, config, "--json", *flags, env=env)

    def run(self, spec, *flags, env=None):
        return self.start_run(spec, *flags, env=env).finish()

    def fleet_file(self, document):
        return f"--workers={write_json(self.folder / 'fleet.yaml', document)}"

    def with_disk(self, name, **limits):
        """Each host has its own disk under one name, /var/lib/disk."""
        disk = self.stack.enter_context(loop_disk(self.folder, 16 * 2**20))
        cap = self.stack.enter_context(capped(disk, **limits)) if limits else None
        host = self.add_host(name, cgroup=cap and cap.cgroup)
        (host.var / "disk").symlink_to(disk.path)
        return host, disk


@pytest.fixture
def bed(tmp_path, stack):
    require_root()
    require("fio")
    for program in ("ssh", "sshd", "ip", "unshare", "nsenter", "sudo", "tcsh"):
        system_program(program)
    return Bed(tmp_path, stack)


def files_of(host):
    return {str(path.relative_to(host.var)) for path in host.var.rglob("*")}


def names_on(host):
    names = []
    for process in host.processes():
        with contextlib.suppress(psutil.Error):
            names.append(process.name())
    return names


def await_quiet(*hosts):
    wait_for(lambda: not any(host.processes() for host in hosts), "the hosts' processes to end")


def programs(host, *names):
    """A PATH on which the host finds only these."""
    folder = host.var / "bin"
    folder.mkdir()
    for name in names:
        (folder / name).symlink_to(shutil.which(name, path="/usr/bin:/bin"))


def test_one_command_measures_hosts_and_leaves_only_their_scratch_files(bed):
    """One is a login with tcsh and sudo. Both print as they start, and forbid all forwarding."""
    one, two = bed.add_host("one"), bed.add_host("two")
    (one.var / "home/admin/.tcshrc").write_text("echo -n welcome; echo '{\"kind\": 1}'\n")
    (two.var / "home/root/.ssh").mkdir()
    (two.var / "home/root/.ssh/rc").write_text("printf 'no newline'; echo timed out >&2\n")
    bed.network.configure("one", "RemoteForward 2222 127.0.0.1:1", "RequestTTY force")
    before = files_of(one), files_of(two)
    campaign = bed.run(paced(duration="1s"), "--ssh=admin@one,two", "--sudo", *FILE).json()
    (step,) = measured(campaign)
    assert [(h["host"], h["total"]["ios"] > 0) for h in step["per_host"]] == [
        ("one", True),
        ("two", True),
    ]
    assert [host["name"] for host in campaign["environment"]["hosts"]] == ["one", "two"]
    await_quiet(one, two)
    for host, had in zip((one, two), before, strict=True):
        left = {Path(name).name for name in files_of(host) - had}
        assert "bench.dat" in left
        assert all("bench.dat" in name for name in left), left


@pytest.mark.long
@pytest.mark.alone
def test_three_capped_disks_give_the_sum_of_their_caps(bed):
    caps = {"node1": 500, "node2": 1000, "node3": 1500}
    hosts = [bed.with_disk(name, read_iops=iops)[0] for name, iops in caps.items()]
    spec = {"warmup": "2s", "duration": "10s", "tests": [{"rw": "randread", "iodepth": 64}]}
    flags = ("--ssh=node1,node2,root@node3", "--target=/var/lib/disk", "--allow-writes")
    (step,) = measured(bed.run(spec, *flags).json())
    print(step["total"]["iops"], [host["total"]["iops"] for host in step["per_host"]])
    assert step["total"]["iops"] == pytest.approx(sum(caps.values()), rel=0.03)
    assert {c["name"]: c["outcome"] for c in step["checks"]}["reached_drives"] == "pass"
    for host in hosts:
        kept = [path for path in (host.var / "iofleet").rglob("*") if path.is_file()]
        assert kept == [host.var / "iofleet/agents" / host.name / "ledger.json"]


@pytest.mark.long
def test_all_unready_hosts_are_named_at_once_each_with_its_fix(bed):
    ready = bed.add_host("ready")
    programs(bed.add_host("nofio", path="/var/lib/bin"), "python3", "id")
    programs(bed.add_host("nopython", path="/var/lib/bin"), "fio", "id")
    bed.add_host("nokey", takes_key=False)
    bed.add_host("stranger", known=False)
    bed.add_host("nosudo")
    bed.network.configure("closed", f"HostName {ready.address}", "Port 23")
    known, before = bed.network.known_hosts.read_text(), files_of(ready)
    names = "--ssh=ready,nofio,nopython,nokey,stranger,guest@nosudo,closed"
    refusal = bed.run(paced(), names, "--sudo", *FILE).json(2)
    count, *lines = refusal["error"].split("\n  ")
    assert count == "hosts that are not ready: 6 of 7"
    fixes = {
        "nofio": "apt install fio",
        "nopython": "apt install python3",
        "nokey": "ssh-copy-id",
        "stranger": "check the fingerprint",
        "nosudo": "NOPASSWD",
        "closed": "runs sshd",
    }
    for line, (host, fix) in zip(lines, fixes.items(), strict=True):
        assert line.startswith(f"{host}: ")
        assert fix in line
    await_quiet(ready)
    assert (bed.network.known_hosts.read_text(), files_of(ready)) == (known, before)


@pytest.mark.long
def test_a_machine_with_two_names_or_a_lasting_agent_is_refused(bed):
    twin, taken = bed.add_host("twin"), bed.add_host("taken")
    bed.add_host("diskless")
    workers = write_json(bed.folder / "own.yaml", {"host": "lasting", "workers": []})
    state = f"--data-dir={taken.var / 'iofleet'}"
    alone = {"IOFLEET_URL": "http://127.0.0.1:1", "IOFLEET_TOKEN": "unused"}
    bed.start("agent", f"--workers={workers}", state, env=alone).await_text("no answer")
    names = f"--ssh=twin,{twin.address},taken,diskless"
    error = bed.run(paced(), names, "--target=/var/lib/disk").json(2)["error"]
    assert "it is the same machine as" in error
    assert 'taken: the agent "lasting" already runs there' in error
    assert "diskless: /var/lib/disk" in error


@pytest.mark.long
def test_a_disk_is_written_only_with_each_consent(bed):
    _, disk = bed.with_disk("one")
    run("mkfs.ext4", "-q", disk.path)
    before = Path(disk.path).read_bytes()
    spec, flags = paced(rw="randwrite", duration="1s"), ("--ssh=one", "--target=/var/lib/disk")
    assert "--allow-writes" in bed.run(spec, *flags).json(2)["error"]
    assert "ext4" in bed.run(spec, *flags, "--allow-writes").json(2)["error"]
    flags += ("--allow-writes", "--destroy-existing-data")
    assert "/var/lib/disk" in json.dumps(bed.run(spec, *flags, "--dry-run").json())
    assert Path(disk.path).read_bytes() == before
    (step,) = measured(json.loads(bed.run(spec, *flags).stdout))
    assert step["write"]["ios"] > 0
    assert Path(disk.path).read_bytes() != before


@pytest.mark.long
def test_a_disk_is_known_under_another_name_of_its_host(bed):
    host, _ = bed.with_disk("one")
    spec, flags = paced(duration="1s"), ("--target=/var/lib/disk", "--allow-writes")
    first = json.loads(bed.run(spec, f"--ssh={host.address}", *flags).stdout)
    assert [step["kind"] for step in first["steps"]][-2:] == ["prepare", "measure"]
    assert bed.run(spec, "--ssh=one", *flags, "--dry-run").json()["fill_bytes"] == 0


@pytest.mark.long
def test_a_fleet_file_reaches_an_old_python_and_a_storage_node_through_a_jump_host(bed):
    """With --url, too. The jump host turns away all but one of those who knock together."""
    old_python = CHECKOUT / ".tools/conda/bin/python3.9"
    if not old_python.exists():
        unavailable("this test needs Python 3.9, which scripts/test installs")
    bed.add_host("gate", settings=["MaxStartups 1"])
    client, _ = bed.add_host("client"), bed.add_host("store")
    bed.network.configure("client store", "ProxyJump gate")
    with bed.network.entered():
        server = bed.stack.enter_context(contextlib.closing(Server(bed.folder)))
    target = {"path": "bench.dat", "size": "8MiB", "writable": True}
    hosts = [
        {"ssh": "client", "python": old_python.resolve(), "workers": [{"targets": [target]}]},
        {"ssh": "guest@store", "host": "osd1", "drives": []},
    ]
    env = {"IOFLEET_URL": server.url, "IOFLEET_TOKEN": server.admin_token}
    campaign = bed.run(paced(), bed.fleet_file({"cluster": "lab", "hosts": hosts}), env=env).json()
    assert measured(campaign)[0]["total"]["ios"] > 0
    assert [host["name"] for host in campaign["environment"]["hosts"]] == ["client", "osd1"]
    assert (client.var / "home/root/bench.dat").exists()
    with bed.network.entered():
        assert server.get("hosts") == []


def start_with_a_fault(bed, host):
    """It returns once the fault is in force, with the file that shows that."""
    target = {"path": "bench.dat", "size": "8MiB", "writable": True}
    actions = {"mark": {"do": ["touch", "fault"], "undo": ["rm", "fault"]}}
    fleet = bed.fleet_file({"ssh": "one", "actions": actions, "workers": [{"targets": [target]}]})
    spec = paced(duration="20m", faults=[{"at": "2s", "action": "mark", "for": "10m"}])
    command = bed.start_run(spec, fleet, "--allow-faults")
    fault = host.var / "home/root/fault"
    wait_for(lambda: fault.exists() or command.process.poll() is not None, "the fault")
    assert "fio" in names_on(host), command.stderr
    return command, fault


def left_on(host, before):
    files = (host.var / name for name in files_of(host) - before if "bench.dat" not in name)
    return {path.name for path in files if path.is_file()}


@pytest.mark.long
@pytest.mark.parametrize(
    ("number", "kept"),
    # The record of an undo stays until the orchestrator has heard of it.
    [(signal.SIGINT, set()), (signal.SIGKILL, {"record.json", "lock"})],
)
def test_a_command_that_is_ended_leaves_no_load_fault_or_process(bed, number, kept):
    host = bed.add_host("one")
    before = files_of(host)
    command, fault = start_with_a_fault(bed, host)
    listening = run("ip", "netns", "exec", host.namespace, "ss", "-Hltuxn").splitlines()
    assert [line.split()[4] for line in listening] == [f"{host.address}:22"]
    command.process.send_signal(number)
    await_quiet(host)
    assert not fault.exists()
    assert left_on(host, before) == kept
    wait_for(lambda: not command.family(), "the command's processes to end")


@pytest.mark.long
@pytest.mark.parametrize("silently", [False, True])
def test_a_dropped_connection_ends_the_load_and_the_fault_and_is_made_again(bed, silently):
    host = bed.add_host("one")
    before = files_of(host)
    command, fault = start_with_a_fault(bed, host)
    first = [each for each in host.processes() if not each.name().startswith("sshd")]
    with contextlib.ExitStack() as outage:
        if silently:
            outage.enter_context(Machine(host.namespace, host.address).cut_off())
        else:
            (ssh,) = (each for each in command.family() if each.name() == "ssh")
            ssh.kill()
        wait_for(lambda: not any(each.is_running() for each in first), "the agent to end")
        assert not fault.exists()
    campaign = command.finish(90).json(3)
    assert "one: its ssh connection ended" in command.stderr
    assert measured(campaign)[0]["status"] == "incomplete"
    await_quiet(host)
    assert left_on(host, before) == set()


@pytest.mark.long
def test_resume_reaches_the_same_hosts_from_an_inventory(bed):
    host = bed.add_host("one")
    inventory = bed.folder / "hosts.ini"
    inventory.write_text(f"[osds]\nosd1 ansible_host={host.address}\n[others]\nelsewhere\n")
    flags = ("--ssh=osds", f"--inventory={inventory}", *FILE)
    command = bed.start_run(paced(duration="3s"), *flags)
    campaign_id = command.campaign_id()
    command.process.send_signal(signal.SIGINT)
    assert command.finish().json(3)["status"] == "cancelled"
    step = measured(bed.start("resume", campaign_id, "--json").finish().json())[-1]
    assert [each["host"] for each in step["per_host"]] == ["osd1"]
