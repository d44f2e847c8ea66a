"""One guest's drives go through the three stacks and the tuning, by plain `ansible-playbook`.

The tests are the stages of one story, and run in this order.
"""

import contextlib
import json
import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import pytest

from harness.product import CHECKOUT, IOFLEET, Command, Server, measured, wait_for, write_json
from iofleet_agent import bundle
from iofleet_agent.workers_file import load_workers
from tests.support.fio import fill
from tests.support.guests import BOOT_SERIAL, OUTSIDE, Guest, guest

pytestmark = [pytest.mark.lab, pytest.mark.xdist_group("stacks")]

CAP_IOPS = 200
CAPPED = ["CAP1", "CAP2"]
# mkfs.xfs wants 300 MB.
DRIVE_BYTES = 192 * 2**20
AGENT = "python3 /usr/local/lib/iofleet/iofleet-agent.pyz"
BY_ID = "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_"
READ = {"rw": "randread", "bs": "8k"}
DEEP = {"name": "deep", "concurrency": 128, "duration": "30s", **READ}
SCALING = {"name": "scaling", "ioengine": "sync", "concurrency": [1, 4], "duration": "10s", **READ}


@dataclass(frozen=True)
class Host:
    directory: Path
    server: Server
    guest: Guest
    # By stack.
    campaigns: dict = field(default_factory=dict)

    def command(self, *arguments, program=IOFLEET):
        env = {"IOFLEET_URL": self.server.url, "IOFLEET_TOKEN": self.server.admin_token}
        env |= {"ANSIBLE_ROLES_PATH": str(CHECKOUT / "playbooks/roles")}
        env |= {"PATH": f"{Path(IOFLEET).parent}:{os.environ['PATH']}"}
        with contextlib.closing(Command(self.directory, arguments, env, program)) as command:
            return command.finish(1500)

    def attempt(self, playbook, *flags, **variables):
        began = time.monotonic()
        done = self.command(
            *(CHECKOUT / "playbooks" / playbook, "-i", "inventory.json", *flags),
            *("-e", json.dumps({f"iofleet_{name}": value for name, value in variables.items()})),
            program=str(Path(IOFLEET).with_name("ansible-playbook")),
        )
        print(f"{Path(playbook).name}: exit {done.code} in {time.monotonic() - began:.0f} s")
        return done

    def play(self, playbook, *flags, **variables):
        """How many tasks changed something."""
        done = self.attempt(playbook, *flags, **variables)
        assert done.code == 0, done.stdout + done.stderr
        return int(re.search(r"changed=(\d+)", done.stdout.partition("PLAY RECAP")[2])[1])

    def refusal(self, playbook, **variables):
        done = self.attempt(playbook, **variables)
        assert done.code == 2, done.stdout + done.stderr
        return done.stdout

    def says(self, command):
        return self.guest.ssh(command).stdout.strip()

    def of_drive(self, serial, file):
        return self.says(f"cat /sys/block/$(basename $(realpath {BY_ID}{serial}))/{file}")

    def measure(self, kind, *tests):
        """The IOPS of each test's last step."""
        wait_for(
            lambda: any(
                w["online"] and w["labels"]["stack"] == kind for w in self.server.get("workers")
            ),
            f"a worker with the label stack={kind}",
            300,
        )
        spec = {"workers": {"stack": kind}, "warmup": "3s", "tests": [SCALING, DEEP, *tests]}
        path = write_json(self.directory / f"{kind}.json", spec)
        campaign = self.command("run", path, "--name=stacks", f"--tag=stack={kind}", "--json")
        self.campaigns[kind] = campaign.json()
        steps = measured(self.campaigns[kind])
        for step in steps:
            print(f"{kind}, {step['test']}: {step['total']['iops']:.0f} IOPS, {step['verdict']}")
            # It warns of any emulated drive, but must have found those behind the stack.
            (reached,) = (check for check in step["checks"] if check["name"] == "reached_drives")
            assert reached["outcome"] in ("pass", "warn"), reached
        return {step["test"]: step["total"]["iops"] for step in steps}


def stack(kind, drives=CAPPED, **more):
    chosen = {"kind": kind, "drives": drives, "destroy_data_on": [*drives, *CAPPED]}
    return {
        f"stack_{key}": value for key, value in (chosen | {"file_size": "32MiB"} | more).items()
    }


def one_drive_iops(host):
    return next(s for s in measured(host.campaigns["raw"]) if s["test"] == "one")["total"]["iops"]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stacks")
    drives = dict.fromkeys(CAPPED, CAP_IOPS) | {"FREE": None, "USED": None}
    with (
        contextlib.closing(Server(directory)) as server,
        guest(
            directory,
            "metal",
            drives,
            link=["-device", "intel-iommu"],
            outside_port=httpx.URL(server.url).port,
            drive_bytes=DRIVE_BYTES,
        ) as started,
    ):
        for serial in CAPPED:
            # Reads of a drive that was never written prove nothing, and iofleet says so.
            fill(started.directory / f"{serial}.img")
        started.await_boot()
        started.ssh(
            f"mkfs.ext4 -q {BY_ID}USED && mount {BY_ID}USED /srv && "
            "echo precious | tee /planted /srv/planted && sync"
        )
        bundle.build(directory / "agent.pyz")
        variables = started.connection | {
            "iofleet_agent_url": f"http://{OUTSIDE}",
            "iofleet_agent_pyz": directory / "agent.pyz",
        }
        write_json(directory / "inventory.json", {"iofleet_hosts": {"hosts": {"metal": variables}}})
        yield Host(directory, server, started)


def test_no_stack_is_built_without_a_confirmation(host):
    said = host.refusal("stack.yml", **stack("raid0", destroy_data_on=["CAP1"]))

    assert "all data on CAP2 would be lost" in said
    assert not host.says("find /etc /usr/local /var/lib /dev -iname '*iofleet*'")


def test_raw_drives_give_their_caps(host):
    assert host.play("stack.yml", **stack("raw"))

    iops = host.measure("raw", DEEP | {"name": "one", "target_count": 1, "concurrency": 64})

    assert iops["one"] == pytest.approx(CAP_IOPS, rel=0.05)
    assert iops["deep"] == pytest.approx(2 * iops["one"], rel=0.05)


def test_discover_offers_the_free_drives_for_reading(host):
    printed = host.says(f"{AGENT} discover")
    (host.directory / "discovered.yaml").write_text(printed)

    (worker,) = load_workers(host.directory / "discovered.yaml").workers
    assert {(t.path, t.serial, t.writable) for t in worker.targets} == {
        (BY_ID + serial, serial, False) for serial in (*CAPPED, "FREE")
    }
    assert "that is mounted on /\n" in printed
    assert "it is mounted on /srv\n" in printed


@pytest.mark.parametrize("kind", ["raid0", "xfs"])
def test_an_array_of_two_drives_gives_twice_one(host, kind):
    assert host.play("stack.yml", **stack(kind))

    iops = host.measure(kind)["deep"]

    print(f"{kind}: {iops / one_drive_iops(host):.3f} times one drive")
    assert iops == pytest.approx(2 * one_drive_iops(host), rel=0.05)


def test_the_three_stacks_have_curves_that_fit_one_chart(host):
    shapes = [
        [(c["test"], c["axis"], c["fixed"], [p["x"] for p in c["points"]]) for c in each["curves"]]
        for each in host.campaigns.values()
    ]
    assert len(shapes) == 3
    assert shapes[0][0] == shapes[1][0] == shapes[2][0]


def test_a_second_run_changes_nothing(host):
    assert host.play("stack.yml", **stack("xfs")) == 0


def test_drives_in_use_are_refused_before_our_own_stack_is_touched(host):
    look = "sfdisk --dump " + BY_ID + BOOT_SERIAL + "; cat /proc/mdstat; ls -i /mnt/iofleet/bench"
    before = host.says(look)
    drives = ["FREE", BOOT_SERIAL, "USED"]

    said = host.refusal(
        "stack.yml", **stack("raid0", drives, destroy_existing_data=True, sector_bytes=4096)
    )

    assert re.search(rf"{BOOT_SERIAL} has a partition, \w+, that is mounted on /;", said)
    assert "USED is mounted on /srv" in said
    assert host.says(look) == before
    assert host.of_drive("FREE", "queue/logical_block_size") == "512"
    uncached = "sync; echo 3 >/proc/sys/vm/drop_caches; cat /planted /srv/planted"
    assert host.says(uncached).split() == ["precious"] * 2


def test_the_stack_and_the_boot_drive_survive_a_reboot(host):
    boot_id = "cat /proc/sys/kernel/random/boot_id"
    before = host.says(boot_id)

    host.guest.ssh("systemctl reboot", check=False)

    back = f"test -f /mnt/iofleet/bench/1.dat && {boot_id}"
    wait_for(
        lambda: host.guest.ssh(back, check=False).stdout.strip() not in ("", before), "XFS", 600
    )
    assert host.says("cat /planted") == "precious"


def test_a_format_gives_raw_drives_with_larger_sectors(host):
    assert host.play("stack.yml", **stack("raw", sector_bytes=4096))

    sizes = [host.of_drive(serial, "queue/logical_block_size") for serial in (*CAPPED, "FREE")]
    assert sizes == ["4096", "4096", "512"]
    assert not host.says("find /dev/md[0-9]* /mnt /etc/systemd -name 'md1*' -o -name 'mnt-*'; :")


def tuned_values(host):
    return host.of_drive("CAP1", "queue/scheduler"), host.says("cat /proc/sys/vm/nr_hugepages")


def test_tuning_is_applied_once_and_teardown_reverses_it(host):
    before = tuned_values(host)
    scheduler = re.search(r"(?:^| )([\w-]+)", before[0])[1]
    tuning = {
        "tune_governor": "performance",
        "tune_scheduler": scheduler,
        "tune_scheduler_drives": ["CAP1"],
        "tune_huge_pages": 8,
        "tune_vfio_drives": ["FREE"],
        "tune_destroy_data_on": ["FREE"],
    }
    boot = f"{AGENT} tune --vfio-serial {BOOT_SERIAL} --destroy-data-on {BOOT_SERIAL}"
    assert "mounted on /;" in host.guest.ssh(f"{boot} --destroy-existing-data", check=False).stderr
    assert host.play("tune.yml", "--check", **tuning) == 1
    assert tuned_values(host) == before

    assert host.play("tune.yml", **tuning) == 1

    assert f"[{scheduler}]" in tuned_values(host)[0]
    assert tuned_values(host)[1] == "8"
    ((address, serial),) = json.loads(host.says("cat /var/lib/iofleet/vfio.json")).items()
    assert serial == "FREE"
    assert host.says(f"readlink /sys/bus/pci/devices/{address}/driver").endswith("/vfio-pci")
    assert host.play("tune.yml", **tuning) == 0

    host.says(f"{AGENT} stack raid0 --serial CAP1 CAP2 --destroy-data-on CAP1 CAP2")
    assert host.play("teardown.yml", stack_destroy_data_on=CAPPED)

    assert tuned_values(host) == before
    assert host.of_drive("FREE", "device/serial") == "FREE"
    assert not host.says(f"wipefs {BY_ID}CAP1 {BY_ID}CAP2")
    assert not host.says("find /etc /usr/local /var/lib /run /mnt -iname '*iofleet*'")
