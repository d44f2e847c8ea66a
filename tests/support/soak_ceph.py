"""A soak's cluster of RBD images. Each lies on an OSD of its own, whose counters it is held to."""

import contextlib
import json
import signal
import socket

import psutil

from tests.support.ceph import ceph_bed
from tests.support.networks import Machine
from tests.support.soak_cluster import DISK_BYTES, Agent
from tests.support.witness import Witness

_PERF_DUMP = b'{"prefix": "perf dump", "logger": "osd"}\0'


@contextlib.contextmanager
def inside_a_bed():
    """All that this thread starts meanwhile is in the bed's network namespace."""
    with ceph_bed(copies=1) as bed:
        bed.ceph("config", "set", "global", "mon_warn_on_pool_no_redundancy", "false")
        # A placement group of one copy whose lease has run out may stay laggy for good.
        bed.ceph("config", "set", "global", "osd_pool_default_read_lease_ratio", 100)
        with Machine((bed.folder / "netns").read_text().strip(), "127.0.0.1").entered():
            yield bed


class Osd:
    """It is the only one of its pool."""

    def __init__(self, bed, number):
        self.pool, self.path = f"soak{number}", str(bed.folder / f"run/ceph-osd.{number}.asok")
        self.process = psutil.Process(int((bed.folder / f"run/osd.{number}.pid").read_text()))
        self._counters = None
        bed.ceph("osd", "crush", "rm-device-class", number)
        bed.ceph("osd", "crush", "set-device-class", self.pool, number)
        bed.ceph(
            "osd", "crush", "rule", "create-replicated", self.pool, "default", "osd", self.pool
        )
        bed.ceph("osd", "pool", "create", self.pool, 1, 1, "replicated", self.pool)
        bed.ceph("osd", "pool", "application", "enable", self.pool, "rbd")

    def served_bytes(self):
        """What it has read and written for clients. While it is frozen, that doesn't change."""
        while self.process.status() != psutil.STATUS_STOPPED:
            with contextlib.suppress(TimeoutError), socket.socket(socket.AF_UNIX) as admin:
                admin.settimeout(0.1)
                admin.connect(self.path)
                admin.sendall(_PERF_DUMP)
                with admin.makefile("rb") as answer:
                    self._counters = json.loads(answer.read(int.from_bytes(answer.read(4))))["osd"]
                break
        return self._counters["op_r_out_bytes"], self._counters["op_w_in_bytes"]


class OsdWitness(Witness):
    # Ceph's own reads, such as those of an image's header, have next to no bytes.
    look_bytes = 0

    def counters_of(self, osd):
        return osd.served_bytes


class RbdCluster:
    """Three workers on two hosts. fio's rbd engine needs no server."""

    name = kind = "rbd"
    writable, fio = True, None

    def __init__(self, stack, directory, service, bed):
        self.mark = directory / "mark"
        self.disks = {f"rbd-{number}": Osd(bed, number) for number in range(3)}
        bed.await_clean()
        target = {"size": DISK_BYTES, "writable": True}
        workers = [
            {"name": name, "targets": [{"rbd": f"{osd.pool}/image", **target}]}
            for name, osd in self.disks.items()
        ]
        offers = [
            {"host": host, "cluster": self.name, "back_end": bed.back_end, "workers": own}
            for host, own in (("rbda", workers[:2]), ("rbdb", workers[2:]))
        ]
        kill = f"kill -%s {self.disks['rbd-0'].process.pid}"
        offers[0]["actions"] = {
            "mark": {"do": ["touch", self.mark], "undo": ["rm", "-f", self.mark]},
            "throttle": {"do": ["sh", "-c", kill % "STOP"], "undo": ["sh", "-c", kill % "CONT"]},
        }
        self.agents = [Agent(stack, directory, service, each) for each in offers]

    @contextlib.contextmanager
    def stalled(self, dice):
        osd = dice.choice(list(self.disks.values()))
        osd.process.send_signal(signal.SIGSTOP)
        yield
        osd.process.send_signal(signal.SIGCONT)

    def was_wronged(self):
        """It offers nothing read-only."""
        return False
