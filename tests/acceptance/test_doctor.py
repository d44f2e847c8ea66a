from harness.product import free_port, wait_for
from iofleet.model.members import FleetHost
from iofleet.planning.diagnosis import faults_of
from iofleet_agent.contract import VERSION
from tests.support.lab import scratch_worker


def test_each_fault_of_a_fleet_is_named_with_its_fix(lab):
    doctor = ("doctor", f"--cluster={lab.cluster}")
    sound = lab.agent([scratch_worker(lab.directory, "sound")], "a")
    found = lab.server.api.post(f"doctor?cluster={lab.cluster}").json()
    assert (found["workers"], [f for f in found["faults"] if f["outcome"] == "fail"]) == (1, [])
    address = f"127.0.0.1:{free_port()}"
    deaf = scratch_worker(lab.directory, "deaf") | {"server": address}
    lab.agent([deaf, {"name": "bare", "targets": [lab.directory / "absent"]}], "b")
    sound.process.terminate()
    wait_for(lambda: not lab.fleet()[0]["online"], "the agent to leave")
    finished = lab.iofleet(*doctor)
    assert finished.code == 1
    for words in (f"iofleet retire {lab.cluster}-a", address, f"{lab.directory}/absent"):
        assert words in finished.stdout
    assert not list(lab.directory.glob("*.dat"))


def test_clocks_and_versions_only_warn():
    def details(version, ahead_s, error_s):
        host = FleetHost("h", "c", version, True, 0, ahead_s, error_s)
        return [(f.check, f.detail) for f in faults_of([host], [], 0) if f.outcome == "warn"]

    assert details(VERSION, 0.5, 0.001) == details(VERSION, None, None) == []
    ((check, detail),) = details(VERSION, -300, 0.001)
    assert (check, "5 min behind" in detail) == ("clocks", True)
    assert [check for check, _ in details("0.0.1", 0, 0.4)] == ["versions", "clocks"]
