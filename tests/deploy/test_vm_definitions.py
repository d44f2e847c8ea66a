import shlex
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.vm_definitions import AWKWARD, KINDS, render

pytestmark = pytest.mark.xdist_group("vm_definitions")

PUBLISHED = [
    {
        "iofleet_vms_name_prefix": f"node{number:02}-vm",
        "iofleet_vms_count": 8,
        "iofleet_vms_first_address": f"198.18.{place // 256}.{place % 256}/16",
    }
    for number, place in enumerate(range(203, 299, 8), 1)
]
DEVICES = {"iofleet_vms_confirm_overwrite": True, "iofleet_vms_count": 1}
REFUSED = {
    "unconfirmed": ({"iofleet_vms_devices": ["/dev/vg/a", "/dev/vg/b"]}, "confirm_overwrite"),
    "twice": (DEVICES | {"iofleet_vms_devices": ["/dev/vg/a"] * 2}, "a different absolute path"),
    "lun1": (DEVICES | {"iofleet_vms_devices": ["/dev/disk/by-id/wwn-1"]}, "on another host"),
    "lun2": (DEVICES | {"iofleet_vms_devices": ["/dev/disk/by-id/wwn-1"]}, "on another host"),
    "edge": (
        {"iofleet_vms_pool": "fast", "iofleet_vms_first_address": "192.0.2.254/24"},
        "192.0.2.255: not a free address",
    ),
}


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    refused = {name: variables for name, (variables, _) in REFUSED.items()}
    fleet = {"ceph": KINDS["ceph"] | {"fleet": PUBLISHED}}
    return render(tmp_path_factory.mktemp("vms"), KINDS | fleet | refused)


def domains(host):
    return [ElementTree.fromstring(vm["xml"]) for vm in host["vms"]]


def data_disks(domain):
    return domain.findall("devices/disk[serial]")


def test_devices_and_cpus_are_dealt_out_once(hosts):
    first, second = domains(hosts["block"])
    sources = [[d.find("source").get("dev")[-1] for d in data_disks(x)] for x in (first, second)]
    assert sources == [["A", "B"], ["C", "D"]]
    assert [(pin.tag, pin.get("cpuset")) for pin in second.find("cputune")] == [
        ("vcpupin", "10"),
        ("vcpupin", "11"),
        ("emulatorpin", "12"),
        ("iothreadpin", "12"),
        ("iothreadpin", "12"),
    ]


@pytest.mark.parametrize(
    ("kind", "source", "io", "queues"),
    [
        ("block", "block", "native", "2"),
        ("files", "file", "native", "4"),
        ("ceph", "network", None, "4"),
    ],
)
def test_data_disks_are_tuned_and_found_by_serial(hosts, kind, source, io, queues):
    for domain, guest in zip(domains(hosts[kind]), hosts[kind]["guests"], strict=True):
        assert domain.find("metadata/{urn:iofleet:vms}vm") is not None
        for disk, target in zip(data_disks(domain), guest["targets"], strict=True):
            driver, serial = disk.find("driver").attrib, disk.findtext("serial")
            assert (disk.get("type"), disk.find("target").get("bus")) == (source, "virtio")
            assert (driver["type"], driver["cache"], driver.get("io")) == ("raw", "none", io)
            assert driver["queues"] == queues
            assert 1 <= int(driver["iothread"]) <= int(domain.findtext("iothreads"))
            assert len(serial) <= 20
            path = f"/dev/disk/by-id/virtio-{serial}"
            assert target == {"path": path, "serial": serial, "writable": True}


def test_an_rbd_disk_has_its_pools_monitors_and_secret(hosts):
    source = data_disks(domains(hosts["ceph"])[0])[0].find("source")
    assert source.attrib == {"protocol": "rbd", "name": "bench/iofleet-ceph-vm01-1"}
    assert [host.attrib for host in source.findall("host")] == KINDS["ceph"]["pool"]["monitors"]
    assert source.find("auth/secret").get("uuid") == KINDS["ceph"]["pool"]["secret"]["uuid"]


def test_text_stays_text(hosts):
    domain = domains(hosts["files"])[0]
    assert domain.findtext("os/cmdline") == AWKWARD
    assert data_disks(domain)[0].find("source").get("file").startswith(f"/srv/{AWKWARD}/")
    [user] = yaml.safe_load(hosts["files"]["vms"][0]["seed"]["user-data"])["users"]
    assert user["ssh_authorized_keys"] == [f"ssh-ed25519 AAAA {AWKWARD}"]


def test_the_seed_addresses_the_domains_interface(hosts):
    seed = hosts["ceph"]["vms"][1]["seed"]
    assert seed["user-data"].startswith("#cloud-config\n")
    assert yaml.safe_load(seed["meta-data"])["local-hostname"] == "ceph-vm02"
    [port] = yaml.safe_load(seed["network-config"])["ethernets"].values()
    mac = domains(hosts["ceph"])[1].find("devices/interface/mac").get("address")
    assert (port["match"], port["addresses"]) == ({"macaddress": mac}, ["192.168.122.102/24"])
    assert port["routes"] == [{"to": "0.0.0.0/0", "via": "192.168.122.1"}]


def test_guests_are_reached_through_their_host(hosts):
    proxy = shlex.split(hosts["files"]["guests"][0]["ssh_args"])[-1]
    assert shlex.split(proxy.removeprefix("ProxyCommand=")) == [
        *("ssh", "-W", "[%h]:%p", "-l", "admin", "-i", "/keys/100%% mine", "--", "192.0.2.9")
    ]


def test_twelve_hosts_of_eight_share_nothing(hosts):
    vms = [vm for plan in yaml.safe_load(hosts["ceph"]["fleet"]) for vm in plan]
    assert (vms[0]["address"], vms[-1]["address"]) == ("198.18.0.203", "198.18.1.42")
    for key in ("name", "address", "mac"):
        assert len({vm[key] for vm in vms}) == 96
    assert len({vm["disks"][0]["serial"] for vm in vms}) == 96


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_plan_is_refused(hosts, name):
    assert REFUSED[name][1] in hosts[name]["refusal"]


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("block", "/var/log/libvirt/qemu/block-vm01-console.log"),
        # A user's own daemon can't write there.
        ("files", "/var/lib/libvirt/images/iofleet/vm-files-vm01/console.log"),
    ],
)
def test_the_console_is_logged_where_libvirt_may_write(hosts, kind, path):
    assert domains(hosts[kind])[0].find("devices/serial/source").get("path") == path
    assert hosts[kind]["guests"][0]["boot"]["console"] == path


def test_red_hat_9_gets_the_modular_daemons(hosts):
    assert hosts["block"]["units"] == hosts["files"]["units"] == ["libvirtd.service"]
    needed = {f"virt{driver}d.socket" for driver in ("qemu", "network", "storage", "secret")}
    assert needed <= set(hosts["ceph"]["units"])
    assert "libvirtd.service" not in hosts["ceph"]["units"]
