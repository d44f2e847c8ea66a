import pytest

from iofleet_agent.contract.messages import Core
from iofleet_agent.guard.observations import Observations
from iofleet_agent.guard.topology import cores, numa_node


def test_cores_are_those_online_and_allowed_and_a_lone_second_thread_is_no_sibling():
    machine = {
        "cpus_allowed": ["1-63"],
        "cpus_online": ["0-2,4-5"],
        "node_cpus": ["0 0-1,4-5", "1 2", "2"],
        "core_cpus": ["0,4", "1,5", "2", "0,4", "1,5"],
    }
    expected = [Core(1, 0, False), Core(2, 1, False), Core(4, 0, False), Core(5, 0, True)]
    assert cores(Observations(machine)) == expected
    assert cores(Observations()) == []


@pytest.mark.parametrize(
    ("said", "node"),
    [([], None), (["-1"], None), (["0"], 0), (["1", "1"], 1), (["0", "1"], None)],
)
def test_a_target_has_a_node_if_all_of_its_drives_agree(said, node):
    assert numa_node(Observations({"numa_node": said})) == node
