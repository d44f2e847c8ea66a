"""A libvirt host with systemd, as a container. A VM within an emulated guest would be too slow."""

import contextlib
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

from harness.product import wait_for
from tests.support.disks import CGROUPS, system_program
from tests.support.guests import IMAGE, SSH_OPTIONS

HOW_TO = IMAGE / "how-to"
KVM = Path("/dev/kvm")
KVM_BOOT_S = 10


def kvm_works():
    """Some machines have a /dev/kvm that runs no ordinary kernel. This one ends in a panic."""
    if not KVM.exists():
        return False
    command = [system_program("qemu-system-x86_64"), "-accel", "kvm", "-cpu", "host", "-no-reboot"]
    command += ["-nodefaults", "-display", "none", "-serial", "stdio", "-kernel", IMAGE / "vmlinuz"]
    with contextlib.suppress(subprocess.TimeoutExpired):
        booted = subprocess.run(
            [*command, "-append", "console=ttyS0 quiet panic=-1"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=KVM_BOOT_S,
        )
        return b"Unable to mount root" in booted.stdout
    return False


@dataclass(frozen=True)
class ContainerHost:
    address: str

    def ssh(self, command, check=True):
        login = ["-i", IMAGE / "key", "-oBatchMode=yes", f"root@{self.address}"]
        done = subprocess.run(
            ["ssh", *SSH_OPTIONS, *login, command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()


@contextlib.contextmanager
def container_host(directory, machine, *, kvm):
    """In `machine`'s network, which the caller must reach. It sees no disk, and /sys read-only."""
    assert (HOW_TO / "stamp").exists(), "the host is missing; scripts/lab-how-to-images builds it"
    root = directory / "host"
    subprocess.run(["cp", "-a", HOW_TO / "host", root], check=True)
    command = [system_program("systemd-nspawn"), "--boot", f"--directory={root}", "--keep-unit"]
    command += ["--register=no", "--link-journal=no", "--resolv-conf=off", "--console=pipe"]
    command += [f"--network-namespace-path=/run/netns/{machine.namespace}"]
    # For the bridge of libvirt's network, within that namespace.
    command = ["env", "SYSTEMD_NSPAWN_API_VFS_WRITABLE=network", *command]
    command += ["--capability=CAP_NET_ADMIN"]
    if kvm:
        # A node of its own, whose group and mode it may change.
        subprocess.run(["cp", "-a", KVM, directory / "kvm"], check=True)
        (directory / "kvm").chmod(0o666)
        command.append(f"--bind={directory / 'kvm'}:{KVM}")
    command.append("systemd.mask=nvmf-autoconnect.service")
    with _own_cgroups() as cgroups, (directory / "host.log").open("w") as log:
        join = "".join(f"echo $$ >{cgroup}/cgroup.procs && " for cgroup in cgroups)
        with subprocess.Popen(
            ["sh", "-c", f'{join}exec "$@"', "sh", *command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        ) as container:
            host = ContainerHost(machine.address)

            def booted():
                assert container.poll() is None, (directory / "host.log").read_text()
                return host.ssh("virsh uri", check=False)

            try:
                wait_for(booted, "the host to boot")
                yield host
            finally:
                host.ssh("virsh list --name | xargs -rn1 virsh destroy", check=False)
                container.terminate()
    subprocess.run(["rm", "-rf", "--one-file-system", root], check=True)


@contextlib.contextmanager
def _own_cgroups():
    """systemd takes over the cgroups that it starts in, in the hierarchies that it uses."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    places = {"name=systemd": "systemd", "": "unified"} if "name=systemd" in own else {"": ""}
    name = f"iofleet-test-{uuid.uuid4().hex[:8]}"
    cgroups = [Path(f"{CGROUPS / place}{own[key]}", name) for key, place in places.items()]
    for cgroup in cgroups:
        cgroup.mkdir()
    try:
        yield cgroups
    finally:
        for cgroup in cgroups:
            for folder in [*sorted(cgroup.rglob("*/"), reverse=True), cgroup]:
                if folder.is_dir():
                    folder.rmdir()
