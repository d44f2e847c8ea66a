"""Two empty guests become a fleet, measure a known answer, and are emptied again.

The tests are the stages of one story, and run in this order.
"""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from harness.product import Command, Server, measured, wait_for, write_json
from tests.support.fio import fill
from tests.support.guests import OUTSIDE, Guest, guest, links

pytestmark = [pytest.mark.lab, pytest.mark.xdist_group("fleet")]

CAP_IOPS = 300
DRIVE_BYTES = 256 * 2**20
SERVER = "iofleet-fio-server"
TRACES = (
    "find /etc /usr/local /var/lib /run -iname '*iofleet*'; nft list ruleset; "
    "systemctl list-units --all --no-legend 'iofleet*'; pgrep -l 'fio|node.exp|prometheus'"
)


@dataclass(frozen=True)
class Fleet:
    directory: Path
    server: Server
    host: Guest
    other: Guest

    def iofleet(self, *arguments):
        env = {"IOFLEET_URL": self.server.url, "IOFLEET_TOKEN": self.server.admin_token}
        with contextlib.closing(Command(self.directory, [*arguments, "--json"], env)) as command:
            return command.finish(1500)

    def provision(self, playbook, *flags):
        began = time.monotonic()
        done = self.iofleet("provision", playbook, "-i", "inventory.json", *flags)
        outcome = done.json()
        assert "iof_" not in done.stdout + done.stderr
        changes = sum(host["changed"] for host in outcome["hosts"].values())
        took_s = time.monotonic() - began
        print(f"{' '.join([playbook, *flags])}: {changes} changes in {took_s:.0f} s")
        return changes

    def await_workers(self):
        def ready():
            time.sleep(1)
            return all(w["online"] and not w["problem"] for w in self.server.get("workers"))

        wait_for(ready, "both workers to be ready", 600)

    def agent_tokens(self):
        tokens = self.server.get("tokens")
        return [t["id"] for t in tokens if "provisioned" in t["name"] and not t["revoked_at"]]


def inventory(*guests):
    agent = {
        "iofleet_agent_url": f"http://{OUTSIDE}",
        "iofleet_agent_node_exporter": "192.0.2.1:9100",
        "iofleet_agent_wait_s": 600,
    }
    servers = {
        each.name: each.connection
        | {
            "iofleet_guest_host": guests[0].name,
            "iofleet_fio_server_address": f"192.0.2.{number}",
            "iofleet_guest_targets": [
                {"path": f"/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_DATA{number}"}
            ],
        }
        for number, each in enumerate(guests, 1)
    }
    return {
        "iofleet_hosts": {"hosts": {guests[0].name: agent}},
        "iofleet_guests": {"hosts": servers},
    }


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fleet")
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(Server(directory)))
        port = httpx.URL(server.url).port
        guests = [
            stack.enter_context(
                guest(directory, f"g{n}", {f"DATA{n}": CAP_IOPS}, link=link, outside_port=port)
            )
            for n, link in enumerate(links(), 1)
        ]
        for number, each in enumerate(guests, 1):
            # Reads of a drive that was never written prove nothing, and iofleet says so.
            fill(each.directory / f"DATA{number}.img")
            each.await_boot()
        write_json(directory / "inventory.json", inventory(*guests))
        yield Fleet(directory, server, *guests)


def connects(source, address, user="root"):
    own = ("", 700 if user == "root" else 0)
    script = f"import socket; socket.create_connection({(address, 8765)}, None, {own})"
    dial = f'setpriv --reuid={user} timeout 12 python3 -c "{script}"'
    code = source.ssh(dial, check=False).returncode
    assert code in (0, 124), "the port is neither open nor firewalled"
    return code == 0


def test_one_command_makes_the_fleet(fleet):
    assert fleet.provision("site") > 0

    workers = fleet.server.get("workers")
    assert [(w["name"], w["online"]) for w in workers] == [("g1", True), ("g2", True)]
    assert not any(target["writable"] for w in workers for target in w["targets"])
    assert fleet.host.ssh("stat -c %a:%U /etc/iofleet/token").stdout == "600:root\n"
    assert "192.0.2.1:9100" in fleet.host.ssh("ss -Hltn").stdout
    assert fleet.server.get("prometheus/targets")[0]["targets"] == ["192.0.2.1:9100"]


def test_a_second_run_changes_nothing(fleet):
    tokens = fleet.agent_tokens()

    assert fleet.provision("site") == 0

    assert fleet.agent_tokens() == tokens
    assert "iof_" not in fleet.host.ssh("journalctl; ps axeww").stdout


def test_only_root_on_the_agents_host_reaches_a_fio_server(fleet):
    assert connects(fleet.host, "192.0.2.2")
    assert not connects(fleet.other, "192.0.2.1")
    assert not connects(fleet.host, "192.0.2.1", user="nobody")
    assert fleet.other.ssh("ss -Hltn sport = :8765").stdout.split()[3::5] == ["192.0.2.2:8765"]

    fleet.host.ssh("nft flush ruleset")
    assert not connects(fleet.other, "192.0.2.1")
    fleet.host.ssh(f"systemctl reload {SERVER} && nft list table inet iofleet_fio")


def test_without_its_firewall_the_server_does_not_start(fleet):
    rules = f"/etc/{SERVER}.nft"
    fleet.other.ssh(f"mv {rules} {rules}.away && ! systemctl restart {SERVER} && ! pgrep -x fio")
    fleet.other.ssh(f"mv {rules}.away {rules} && systemctl restart {SERVER}")


def test_a_server_that_dies_comes_back_without_its_orphans(fleet):
    def jobs():
        return fleet.other.ssh("pgrep -x sleep", check=False).stdout

    job = r"[orphan]\nioengine=null\nsize=1m\nexec_prerun=sleep 900\n"
    # The stock client can't dial from a low port. The server's restart brings the rules back.
    fleet.other.ssh("nft flush chain inet iofleet_fio input")
    client = "fio --client=192.0.2.2 /tmp/job >/dev/null 2>&1 & echo $!"
    pid = fleet.host.ssh(f"printf '{job}' >/tmp/job; {client}").stdout
    wait_for(jobs, "the job")
    fleet.host.ssh(f"kill -9 {pid}")
    assert jobs()

    fleet.other.ssh(f"systemctl kill --kill-whom=main --signal=KILL {SERVER}")

    wait_for(lambda: not jobs(), "the orphan's end")
    wait_for(lambda: fleet.other.ssh("ss -Hltn sport = :8765").stdout, "the new server")


def test_a_revoked_token_is_replaced(fleet):
    [revoked] = fleet.agent_tokens()
    fleet.server.api.delete(f"tokens/{revoked}").raise_for_status()

    fleet.provision("agent")

    assert len(fleet.agent_tokens()) == 1
    assert fleet.server.get("hosts")[0]["online"]


def test_two_capped_guests_measure_twice_the_cap(fleet):
    test = {"name": "read", "rw": "randread", "bs": "4k", "iodepth": 8}
    write_json(fleet.directory / "spec.json", {"warmup": "5s", "duration": "20s", "tests": [test]})
    fleet.await_workers()

    [step] = measured(fleet.iofleet("run", "spec.json").json())

    print(f"two guests capped at {CAP_IOPS}: {step['total']['iops']:.1f} IOPS, {step['verdict']}")
    assert step["workers"]["reported"] == 2
    assert step["total"]["iops"] == pytest.approx(2 * CAP_IOPS, rel=0.05)


def test_teardown_leaves_nothing(fleet):
    fleet.provision("teardown")

    assert [each.ssh(TRACES, check=False).stdout for each in (fleet.host, fleet.other)] == ["", ""]
    assert fleet.agent_tokens() == []
    assert fleet.server.get("hosts") == fleet.server.get("workers") == []
