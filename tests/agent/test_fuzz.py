"""Whatever fio, SPDK, the kernel or a file says, the agent reads it or names the fault."""

import contextlib
import itertools
import json
import re
import struct

import pytest

from iofleet_agent.addresses import parse_address
from iofleet_agent.contract import histogram, units
from iofleet_agent.contract.errors import InputError
from iofleet_agent.drivers import faults
from iofleet_agent.drivers.base import DriverError, Snapshot, Text
from iofleet_agent.drivers.json_stream import JsonStream
from iofleet_agent.drivers.sampling import Ramp, Sampler
from iofleet_agent.drivers.spdk.command import Command
from iofleet_agent.drivers.spdk.settings import Namespace
from iofleet_agent.drivers.spdk.tables import totals_of
from iofleet_agent.drivers.wire.frames import Decoder, Opcode, WireError, encode
from iofleet_agent.drivers.wire.payloads import layouts
from iofleet_agent.drivers.wire.session import Conversation
from iofleet_agent.guard.ledger import Ledger, LedgerError
from iofleet_agent.host.drive_facts import describe_drive
from iofleet_agent.host.drives import choose_drives
from iofleet_agent.host.facts import describe_machine
from iofleet_agent.host.inventory import list_disks
from iofleet_agent.host.meter import HostMeter
from iofleet_agent.host.nics import choose_ports, describe_port
from iofleet_agent.host.smart import parse_smart
from iofleet_agent.spool import Spool
from iofleet_agent.workers_file import load_workers
from tests.agent.test_wire_recordings import client_stats, server_messages
from tests.agent.test_workers_file import FULL
from tests.support.fuzzing import damaged, fuzz
from tests.support.kernel_tree import PCI, KernelTree
from tests.support.result_files import SPDK_OUTPUT

NOTHING = ()
LOCAL_WORKERS = b"""\
processes: [ceph-osd, "storpool_*"]
node_exporter: "[2001:db8::1]:9100"
workers:
  - name: local
    targets: [{path: scratch/a.dat, size: 4GiB, writable: true}]
"""


@pytest.mark.parametrize(
    ("parse", "samples"),
    [
        (units.parse_size, [b"4k", b"1.5 GiB", b"4096"]),
        (units.parse_count, [b"5k", b"1.5M", b"12"]),
        (units.parse_number, [b"2.5", b"5k"]),
        (units.parse_seconds, [b"90", b"1.5m", b"2h"]),
        (units.parse_microseconds, [b"500us", b"2.5ms"]),
        (units.parse_flag, [b"true"]),
        (parse_address, [b"192.0.2.1:8765", b"[::1]:80", b"ip6:::1,8765", b"ip:vm.lab,1"]),
    ],
)
def test_units_and_addresses(parse, samples):
    fuzz(lambda data: parse(data.decode(errors="replace")), samples, ValueError, 300)


def test_workers_files_and_host_lists(tmp_path):
    def read(data):
        (tmp_path / "w").write_bytes(data)
        load_workers(tmp_path / "w", targets=() if b": " in data else ["/dev/vdb"])

    hosts = b"# guests\n192.0.2.1\nip6:2001:db8::1,8766\nvm.lab:1\n"
    fuzz(read, [FULL.encode(), LOCAL_WORKERS, hosts], InputError, 90)


def follow(events):
    """What a load does with a driver's events."""
    sampler, ramp, log = Sampler(1), Ramp(2), faults.Log()
    audits, jobs = (faults.EndedJobs(2, 60), faults.EmptyIos(4096)), ()
    for at, event in enumerate(events):
        if isinstance(event, Snapshot):
            jobs = event.jobs
            for audit in (*audits, ramp.add):
                audit(jobs)
            json.dumps(sampler.add(event, at), default=vars, allow_nan=False)
        elif isinstance(event, Text):
            log.add(event.text)
    sampler.finish()
    faults.diagnose("fio", jobs, log, None)


def test_local_fios_json_stream():
    def read(data):
        stream = JsonStream()
        try:
            events = stream.feed(data[:1000]) + stream.feed(data[1000:])
        except ValueError:
            return
        follow(events)

    fields = ("jobname", "error", "job_runtime", "usr_cpu", "sys_cpu")
    totals = ("runtime", "total_ios", "short_ios", "io_bytes")
    reports = []
    for entry in client_stats("3.41")[:2]:
        job = {name: entry[name] for name in fields}
        for way in ("read", "write"):
            latency = {name: entry[way]["lat_ns"][name] for name in ("N", "mean", "bins")}
            latency["bins"] = dict(itertools.islice(latency["bins"].items(), 3))
            job[way] = {name: entry[way][name] for name in totals} | {"lat_ns": latency}
        reports.append(json.dumps({"jobs": [job]}, indent=2) + "\n")
    fuzz(read, ["fio: pid=7, err=2/file:a.c:8, func=open\n".join(reports).encode()], NOTHING, 200)


def test_a_servers_stream():
    sample = b"".join(encode(*each) for each in server_messages("3.33") if len(each.payload) < 9000)
    fuzz(lambda data: list(Decoder().feed(data)), [sample], WireError, 100)


def test_a_servers_statistics_under_true_checksums():
    reports = [each for each in server_messages("3.33") if each.opcode == Opcode.TS][:2]
    version = reports[0].version
    offsets = [at for at in vars(layouts()[version]).values() if isinstance(at, int)][1:]
    words = [bytes(8), b"\xff" * 8, *(struct.pack("<d", x) for x in (1e300, 5e-324, -1.0))]

    def overwritten(chance, messages):
        changed = []
        for message in messages:
            payload = bytearray(message.payload)
            for _ in range(3):
                at = chance.choice(offsets) + 8 * chance.choice([0, 0, 1, 2, 3, 9, 10, 6 * 1856])
                if at + 8 <= len(payload):
                    payload[at : at + 8] = chance.choice([*words, chance.randbytes(8)])
            changed.append(message._replace(payload=bytes(payload)))
        return changed

    def read(messages):
        conversation, end = Conversation(version), reports[0]._replace(opcode=Opcode.GS)
        follow([conversation.hear(each) for message in messages for each in (message, end)])

    fuzz(read, [reports], WireError, 60, overwritten)


def test_spdks_tables():
    command = Command([], [Namespace("pcie", "0000:01:00.0", 1)], [0], 4096, 0, 2)

    def read(data):
        totals = totals_of(command, data.decode(errors="replace"), 0.0)
        json.dumps(totals, default=vars, allow_nan=False)

    fuzz(read, [SPDK_OUTPUT.encode()], DriverError, 200)


def test_packed_histograms():
    fuzz(histogram.unpack, [histogram.pack([1, 0, 70_000], 700)], ValueError, 200)


def test_spool_segments(tmp_path):
    def read(data):
        (tmp_path / "000000000001.jsonl").write_bytes(data)
        batch = Spool(tmp_path).oldest()
        assert batch is None or all(isinstance(message, dict) for _, message in batch.records)

    sample = b'["samples",{"assignment":7,"sequence":0,"read":null}]\n["outcomes",{"samples":1}]\n'
    fuzz(read, [b'{"iofleet_spool":2}\n' + sample], NOTHING, 200)


def test_the_guards_ledger(tmp_path):
    ledger = Ledger(tmp_path / "ledger.json")
    ledger.update("w", "/dev/vdb", pin="serial", filled_bytes=4096)

    def read(data):
        ledger.file.write_bytes(data)
        ledger.entry("w", "/dev/vdb")

    fuzz(read, [ledger.file.read_bytes()], LedgerError, 200)


def test_smart_logs():
    sample = b'{"temperature": 310, "data_units_read": "1,024", "critical_warning": {"value": 0}}'
    fuzz(lambda data: parse_smart(data[:500]), [sample], NOTHING, 200)


def test_proc_and_sys(tmp_path):
    tree = KernelTree(tmp_path)
    drive = {"size": 2048, "queue/scheduler": "[none] kyber", "queue/iostats": 1}
    drive |= {"device/model": "A", "device/serial": "1", "queue/logical_block_size": 512}
    tree.disk("nvme0n1", drive, under=f"{PCI}/nvme/nvme0")
    link = {"current_link_speed": "16.0 GT/s PCIe", "current_link_width": 4, "numa_node": 0}
    tree.write(f"sys/devices/{PCI}", link)
    tree.interface("eth0", {"speed": 25000, "mtu": 9000})
    tree.process(7, "ceph-osd")
    stat = "cpu  2 0 2 9 0 0 0 0\ncpu0 1 0 1 9 0 0 0 0 0 0\nintr 5"
    meminfo = "MemTotal:  4096 kB\nMemAvailable:  1024 kB"
    tree.write("proc", stat=stat, meminfo=meminfo, cpuinfo="model name\t: A\nflags\t: fpu")
    files = [path for path in sorted(tmp_path.rglob("*")) if path.is_file()]

    def read(change):
        path, data = change
        before = path.read_bytes()
        path.write_bytes(data)
        try:
            drives = choose_drives(tmp_path, ["nvme0n1"], [], tree.number).drives
            ports, _ = choose_ports(tmp_path, None)
            facts = [describe_drive(tmp_path, each, None) for each in drives]
            facts += [describe_machine(tmp_path), *map(describe_port, ports)]
            list_disks(tmp_path)
            meter = HostMeter(tmp_path, drives, ports, ["ceph-osd"], itertools.count().__next__)
            with contextlib.closing(meter):
                json.dumps([*facts, meter.cut(1, 0)], default=vars, allow_nan=False)
        finally:
            path.write_bytes(before)

    def as_a_kernel_might(chance, sample):
        """It cuts a file short or gives an odd number. Only what a device said can be anything."""
        path, data = sample
        if path.name in ("model", "serial", "comm", "cpuinfo"):
            return path, damaged(chance, data)
        if chance.random() < 0.3:
            return path, data[: chance.randrange(len(data))]
        odd = [b"0", b"-1", b"4294967295", b"18446744073709551615"]
        return path, re.sub(rb"[0-9]+", lambda found: chance.choice([found[0], *odd]), data)

    fuzz(read, [(path, path.read_bytes()) for path in files], NOTHING, 100, as_a_kernel_might)
