"""What an agent that came over ssh keeps and loads. tests/acceptance/test_ssh.py has the rest."""

import subprocess
import sys

from iofleet_agent.guard.ledger import Ledger
from iofleet_agent.ssh.state import borrow_state, ledger_of


def test_a_drive_stays_pinned_under_another_name_of_its_machine(tmp_path):
    with borrow_state(tmp_path, "n1") as state:
        ledger_of(state, "node1").update("n1", "/dev/sdb", pin="A")
    with borrow_state(tmp_path, "192.0.2.1") as state:
        assert ledger_of(state, "node1").entry("192.0.2.1", "/dev/sdb").pin == "A"
    with borrow_state(tmp_path, "n2") as state:
        assert ledger_of(state, "node2").entry("n2", "/dev/sdb").pin == ""
    # Where a lasting agent with the default name looks.
    (folder,) = (tmp_path / "agents").iterdir()
    assert Ledger(folder / "ledger.json").entry("node1", "/dev/sdb").pin == "A"


def test_the_ledger_of_a_lasting_agent_of_that_name_counts(tmp_path):
    Ledger(tmp_path / "agents/osd1/ledger.json").update("osd1", "/dev/sdb", pin="A")
    with borrow_state(tmp_path, "osd1") as state:
        assert ledger_of(state, "node1").entry("osd1", "/dev/sdb").pin == "A"


def test_it_loads_no_yaml_http_or_tls():
    program = "import sys, iofleet_agent.ssh.session; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"yaml", "ssl", "http.client"} & set(loaded)
