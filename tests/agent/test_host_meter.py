import contextlib
import itertools
import shutil

import pytest

from iofleet_agent.contract.hosts import DriveFlow, HostFacts, NicFacts, NicFlow, ProcessUse
from iofleet_agent.host.drives import choose_drives
from iofleet_agent.host.facts import describe_machine
from iofleet_agent.host.meter import HostMeter
from iofleet_agent.host.nics import choose_ports, describe_port
from iofleet_agent.host.processes import SEARCH_EVERY_S, Processes
from tests.support.kernel_tree import KernelTree


@pytest.fixture
def tree(tmp_path):
    return KernelTree(tmp_path)


@pytest.fixture
def begin(tree):
    with contextlib.ExitStack() as stack:

        def begin(drives=(), processes=()):
            chosen = choose_drives(tree.root, drives, [], tree.number).drives
            ports, _ = choose_ports(tree.root, None)
            meter = HostMeter(tree.root, chosen, ports, processes, itertools.count().__next__)
            return stack.enter_context(contextlib.closing(meter))

        yield begin


def test_ticks_sum_to_the_drives_whose_counters_held(tree, begin):
    for name in ("sda", "sdb", "sdc"):
        tree.disk(name)
        tree.count(name, 10, 80, 10, 80)
    meter = begin(["sda", "sdb", "sdc"])
    tree.count("sda", 11, 88, 10, 80)
    tree.count("sdb", 0, 0, 0, 0)
    tree.write(tree.blocks["sdc"], stat="")
    meter.tick()
    for name in ("sda", "sdb", "sdc"):
        tree.count(name, 12, 96, 13, 81)
    sample = meter.cut(7, 0)
    assert sample.drives == {"sda": DriveFlow(2, 8192, 3, 512)}
    assert [tuple(vars(tick).values()) for tick in sample.ticks] == [(1, 4096, 0), (2, 4096, 512)]
    following = meter.cut(7, 1)
    assert (following.start_at, len(following.drives)) == (sample.end_at, 3)


def test_the_paths_of_an_uncounted_head_are_summed(tree, begin):
    tree.disk("nvme0n1", {"queue/iostats": 0})
    tree.disk("nvme0c0n1")
    tree.disk("nvme0c1n1")
    meter = begin(["nvme0n1"])
    tree.count("nvme0c0n1", 1, 2, 3, 4)
    tree.count("nvme0c1n1", 1, 2, 3, 4)
    assert meter.cut(7, 0).drives == {"nvme0n1": DriveFlow(2, 2048, 6, 4096)}


def test_guests_are_counted_once_and_waiting_is_not_busy(tree, begin):
    tree.write("proc", stat="cpu  0 0 0 0 0 0 0 0 0 0\ncpu0 0 0 0 0 0 0 0 0 0 0\nintr 1")
    meter = begin()
    tree.write("proc", stat="cpu  9 9 9 9 9 9 9 9 9 9\ncpu0 30 5 10 20 20 2 3 10 25 5\nintr 1")
    sample = meter.cut(7, 0)
    assert (sample.busy_pct, sample.steal_pct) == ([50], [10])
    assert meter.cut(7, 1).busy_pct == []


def test_what_cannot_be_read_is_unknown(tree, begin):
    sample = begin(processes=["osd"]).cut(7, 0)
    assert (sample.busy_pct, sample.available_memory_bytes, sample.processes) == ([], None, {})
    assert describe_machine(tree.root) == HostFacts(machine="ours")


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        (None, "eth0 eth1 hv0"),
        (["br0", "eth1"], "eth0 eth1"),
        (["eth2", "tap0"], "eth2 tap0"),
        ([], ""),
    ],
)
def test_an_interface_stands_for_its_physical_ports(tree, listed, expected):
    for name in ("eth0", "eth1", "vf0"):
        tree.interface(name)
    tree.interface("eth2", state="down")
    tree.interface("hv0", lowers=["vf0"])
    stack = {"tap0": [], "bond0": ["eth0", "eth1"], "bond0.5": ["bond0"]}
    for name, lowers in (stack | {"br0": ["bond0.5", "tap0"]}).items():
        tree.interface(name, physical=False, lowers=lowers)
    ports, problem = choose_ports(tree.root, listed)
    assert ([port.name for port in ports], problem) == (expected.split(), None)
    assert "no interface eth9" in choose_ports(tree.root, ["eth9"])[1]


@pytest.mark.parametrize(
    ("layer", "flow", "bits_per_s"),
    [("Ethernet", NicFlow(47, 80), None), ("InfiniBand", NicFlow(40, 80), 10**11)],
)
def test_rdma_counts_once_for_its_port(tree, begin, layer, flow, bits_per_s):
    tree.interface("p0", {"speed": -1, "mtu": 9000})
    adapter = tree.root / "sys/class/net/p0/device/infiniband/mlx5_0"
    port = tree.write(adapter / "ports/1", link_layer=layer, rate="100 Gb/sec", state="4: ACTIVE")
    tree.link("sys/class/infiniband/mlx5_0", adapter)
    tree.write(port / "counters", port_rcv_data=0, port_xmit_data=0)
    meter = begin()
    tree.write(port / "counters", port_rcv_data=10, port_xmit_data=20)
    tree.write("sys/class/net/p0/statistics", rx_bytes=7)
    assert meter.cut(7, 0).nics == {"p0": flow}
    assert describe_port(choose_ports(tree.root, None)[0][0]) == NicFacts("p0", bits_per_s, 9000)


def test_each_process_counts_for_the_first_name_that_it_matches(tree, begin):
    tree.process(1, "ceph-osd")
    tree.process(2, "a) (b", program="/usr/bin/ceph-osd (deleted)")
    tree.process(3, "storpool_server")
    tree.process(4, "ceph-mon")
    meter = begin(processes=["ceph-osd", "ceph-*", "storpool_server_1"])
    tree.process(1, "ceph-osd", user=10, system=5)
    tree.process(2, "a) (b", user=1)
    tree.process(4, "stranger", user=99, started=6)
    assert meter.cut(7, 0).processes == {
        "ceph-osd": ProcessUse(2, 160, 12288),
        "storpool_server_1": ProcessUse(1, 0, 6144),
    }


def test_a_restarted_process_is_found_at_the_next_search(tree):
    tree.process(1, "osd")
    processes = Processes(tree.root, ["osd"])
    assert list(processes.read(0)) == ["1"]
    shutil.rmtree(tree.root / "proc/1")
    tree.process(2, "osd")
    assert list(processes.read(1)) == []
    assert list(processes.read(SEARCH_EVERY_S)) == ["2"]


def test_the_machine_is_described(tree):
    cpuinfo = "model name\t: EPYC\nmicrocode\t: 0xa\nflags\t\t: fpu\n\n" * 2
    tree.write("proc", cpuinfo=cpuinfo, stat="cpu  1\ncpu0 1\ncpu1 1", meminfo="MemTotal: 2 kB")
    tree.write("etc", {"os-release": 'PRETTY_NAME="Debian 12"'})
    tree.write("sys/class/dmi/id", sys_vendor="Dell", product_name="R7525", bios_version="2.1")
    tree.write("sys/devices/system", {"cpu/smt/active": 0, "cpu/intel_pstate/no_turbo": 0})
    tree.write("sys/devices/system/node", {"node0/cpulist": "0-1", "online": 0})
    for cpu, governor in enumerate(("powersave", "performance")):
        files = {"topology/physical_package_id": cpu, "cpufreq/scaling_governor": governor}
        tree.write(f"sys/devices/system/cpu/cpu{cpu}", files)
    machine = ("ours", None, "Debian 12", "Dell R7525", "2.1", False)
    cpus = ("EPYC", 2, 2, 1, "0xa", "performance, powersave", False, True)
    assert describe_machine(tree.root) == HostFacts(*machine, *cpus, 2048)
