"""QEMU guests with emulated drives. They reach nothing but each other and one given port."""

import contextlib
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.product import CHECKOUT, free_port, wait_for
from tests.support.fio import require

IMAGE = CHECKOUT / ".tools/lab"
KERNEL_LINE = "root=PARTUUID=10f1ee70-01 rootwait rw console=ttyS0 quiet mitigations=off panic=-1"
BOOT_SERIAL = "LABBOOT"
# Where a guest finds the port that it was given, and its own address on QEMU's user network.
OUTSIDE = "10.0.2.100:8080"
INSIDE = "10.0.2.15"
SSH_OPTIONS = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR"]


@dataclass(frozen=True)
class Guest:
    name: str
    directory: Path
    ssh_port: int
    # On loopback; it leads to port 8765 of INSIDE.
    fio_port: int
    # The command that enters the network namespace that has those ports.
    within: tuple[Path, ...] = ()

    def ssh(self, command, check=True, connect_s=180):
        login = ["-i", IMAGE / "key", "-p", str(self.ssh_port), "-oBatchMode=yes", "root@127.0.0.1"]
        done = subprocess.run(
            [*self.within, "ssh", *SSH_OPTIONS, f"-oConnectTimeout={connect_s}", *login, command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stderr
        return done

    def await_boot(self):
        # QEMU accepts a connection before the guest listens, and then leaves it hanging.
        def answers():
            return not self.ssh("true", check=False, connect_s=30).returncode

        wait_for(answers, f"{self.name} to boot", 900)

    @property
    def connection(self):
        """Its variables for an Ansible inventory."""
        return {
            "ansible_host": "127.0.0.1",
            "ansible_port": self.ssh_port,
            "ansible_user": "root",
            "ansible_ssh_private_key_file": str(IMAGE / "key"),
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_ssh_common_args": " ".join(SSH_OPTIONS),
            "ansible_pipelining": True,
            "ansible_timeout": 120,
        }


def links():
    """The two ends of a cable, which give their guests the addresses 192.0.2.1 and 192.0.2.2."""
    ports = [free_port(), free_port()]
    return [
        [
            *("-netdev", f"socket,id=link,localaddr=127.0.0.1:{own},udp=127.0.0.1:{other}"),
            *("-device", f"virtio-net-pci,netdev=link,romfile=,mac=52:54:00:00:01:0{number}"),
        ]
        for number, (own, other) in enumerate((ports, ports[::-1]), 1)
    ]


@contextlib.contextmanager
def guest(
    directory, name, drives, *, link=(), outside_port=None, drive_bytes=256 * 2**20, bed=None
):
    """Yields at once; call `await_boot`. `drives` has each one's IOPS cap, or None, by serial.

    A Ceph `bed` takes one guest, whose drives are virtio disks on new images, rbd/SERIAL.
    """
    assert (IMAGE / "stamp").exists(), "the guests' image is missing; scripts/lab-image builds it"
    if bed:
        # A port that is free out here may be in use by one of Ceph's connections.
        started = Guest(name, directory / name, 22, 8765, (bed.folder / "in",))
    else:
        started = Guest(name, directory / name, free_port(), free_port())
    started.directory.mkdir()
    root = started.directory / "root.qcow2"
    overlay = ["create", "-q", "-f", "qcow2", "-F", "raw", "-b", IMAGE / "root.img", root]
    subprocess.run([require("qemu-img"), *overlay], check=True)
    network = "user,id=user,restrict=on,ipv6=off"
    network += f",hostfwd=tcp:127.0.0.1:{started.ssh_port}-:22"
    network += f",hostfwd=tcp:127.0.0.1:{started.fio_port}-:8765"
    if outside_port:
        network += f",guestfwd=tcp:{OUTSIDE}-cmd:{require('busybox')} nc 127.0.0.1 {outside_port}"
    command = [
        *started.within,
        *(require("qemu-system-x86_64"), "-accel", "tcg", "-M", "q35", "-m", "768"),
        *("-nodefaults", "-display", "none", "-serial", f"file:{started.directory}/console.log"),
        *("-kernel", IMAGE / "vmlinuz", "-append", f"{KERNEL_LINE} systemd.hostname={name}"),
        *("-netdev", network, "-device", "virtio-net-pci,netdev=user,romfile=", *link),
        *_disk("nvme", BOOT_SERIAL, f"file={root},cache=unsafe"),
    ]
    for serial, iops in drives.items():
        options = "format=raw,discard=unmap" + (f",throttling.iops-total={iops}" if iops else "")
        if bed:
            bed.run("rbd", "create", f"rbd/{serial}", f"--size={drive_bytes}B")
            source = f"rbd:rbd/{serial}:conf={bed.back_end['conf']}"
            command += _disk("virtio-blk-pci", serial, f"file={source},cache=none,{options}")
        else:
            image = started.directory / f"{serial}.img"
            with image.open("wb") as file:
                file.truncate(drive_bytes)
            command += _disk("nvme", serial, f"file={image},{options}")
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as qemu:
        try:
            yield started
        finally:
            qemu.kill()


def _disk(model, serial, drive):
    device = f"{model},drive=d{serial},serial={serial}"
    return ["-drive", f"{drive},if=none,id=d{serial}", "-device", device]
