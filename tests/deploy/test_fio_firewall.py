"""The rules of the iofleet_fio_server role, between two network namespaces."""

import subprocess

import jinja2
import pytest

from harness.product import Command, wait_for
from iofleet.bundle import bundled
from iofleet_agent.config import Address
from iofleet_agent.drivers.wire.client import probe
from tests.support.accounts import as_nobody, overwrite
from tests.support.disks import run
from tests.support.fio import require
from tests.support.networks import two_machines

RULES = bundled("playbooks") / "roles/iofleet_fio_server/templates/iofleet-fio-server.nft.j2"


@pytest.mark.parametrize("listed", [False, True], ids=["by default", "with an allow list"])
def test_of_the_hosts_accounts_only_root_reaches_the_server(stack, tmp_path, listed):
    host, guest = stack.enter_context(two_machines())
    address = Address(guest.address, 8765)
    rules = jinja2.Template(RULES.read_text(), trim_blocks=True).render(
        iofleet_fio_server_ipv6=False,
        iofleet_fio_server_listen_address=address.host,
        iofleet_fio_server_listen_port=address.port,
        iofleet_fio_server_sources=[host.address],
        iofleet_fio_server_allow=[host.address] * listed,
    )
    (tmp_path / "rules").write_text(f"{rules}\n")
    planted = tmp_path / "planted"
    planted.write_text("root's own")
    planted.chmod(0o600)
    with guest.entered():
        run("nft", "--file", tmp_path / "rules")
        server = Command(tmp_path, [f"--server=ip:{address.host},8765"], None, require("fio"))
        stack.callback(server.close)
        wait_for(lambda: subprocess.check_output([require("ss"), "-Hltn"]), "fio to listen")

    with host.entered():
        assert probe(address, 60).os == "Linux"
        said = as_nobody(overwrite, address, planted)

    if listed:
        assert said == "done"
        assert planted.read_bytes() != b"root's own"
    else:
        assert "Connection refused" in said
        assert planted.read_bytes() == b"root's own"
