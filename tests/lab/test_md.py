"""A guest's mirror is checked, loses a drive and is rebuilt, while an agent asks it.

The tests are the stages of one story, and run in this order.
"""

import contextlib

import httpx
import pytest

from harness.product import Server, measured, paced, wait_for, write_json
from tests.lab.test_stacks import BY_ID, Host
from tests.support.fio import fill
from tests.support.guests import OUTSIDE, guest

pytestmark = [pytest.mark.lab, pytest.mark.xdist_group("md")]

MD = "/sys/block/md0/md"
SPEC = paced(50, warmup="3s", duration="10s") | {"wait_for_clean": "1s"}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    directory = tmp_path_factory.mktemp("md")
    with (
        contextlib.closing(Server(directory)) as server,
        guest(
            directory, "metal", {"ONE": None, "TWO": None}, outside_port=httpx.URL(server.url).port
        ) as started,
    ):
        for serial in ("ONE", "TWO"):
            fill(started.directory / f"{serial}.img")
        started.await_boot()
        # At 100 KiB/s, a check or a rebuild outlasts a campaign.
        started.ssh(
            "mdadm --create /dev/md0 --run --assume-clean --level=1 --raid-devices=2 "
            f"{BY_ID}ONE {BY_ID}TWO && echo 100 | tee {MD}/sync_speed_min {MD}/sync_speed_max"
        )
        variables = started.connection | {
            "iofleet_agent_url": f"http://{OUTSIDE}",
            "iofleet_agent_wait_s": 600,
            "iofleet_agent_settings": {"back_end": {"kind": "md"}},
            "iofleet_agent_workers": [{"name": "mirror", "targets": [{"path": "/dev/md0"}]}],
        }
        write_json(directory / "inventory.json", {"iofleet_hosts": {"hosts": {"metal": variables}}})
        host = Host(directory, server, started)
        host.play("agent.yml")
        wait_for(lambda: any(w["online"] for w in server.get("workers")), "the worker", 300)
        yield host


def finding(host, **more):
    path = write_json(host.directory / "spec.json", SPEC | more)
    (step,) = measured(host.command("run", path, "--json").json())
    (check,) = (check for check in step["checks"] if check["name"] == "back_end")
    return f"{check['outcome']}: {check['detail']}"


def await_action(host, action):
    wait_for(lambda: host.says(f"cat {MD}/sync_action") == action, action)


def test_a_clean_mirror_has_two_copies(host):
    assert finding(host).endswith("was clean. The array md0 has 2 copies.")
    assert "declares 3, but the array has 2" in finding(host, system={"replicas": 3})


def test_a_check_is_a_scrub(host):
    host.says(f"echo check >{MD}/sync_action")
    try:
        assert finding(host).startswith("warn: The back end was scrubbing (md0 runs a check)")
    finally:
        host.says(f"echo idle >{MD}/sync_action")
        await_action(host, "idle")


def test_a_lost_drive_warns_unless_it_is_expected(host):
    host.says(f"mdadm /dev/md0 --fail {BY_ID}TWO")

    assert finding(host).startswith("warn: The back end was degraded (md0 lacks 1 of its 2 drives)")
    assert finding(host, conditions=["degraded"]).startswith("pass")


def test_a_rebuild_is_a_recovery(host):
    drive = f"{BY_ID}TWO"
    host.says(
        f"mdadm /dev/md0 --remove {drive} && mdadm --zero-superblock {drive} && "
        f"mdadm /dev/md0 --add {drive}"
    )
    await_action(host, "recover")

    assert finding(host).startswith("warn: The back end was recovering (md0 runs a recover")
