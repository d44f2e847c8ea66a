"""Hosts with an sshd each, in namespaces that only a client's namespace reaches. It needs root.

Each has a network, a name, accounts, a /run and a /var/lib of its own. The keys, the client's
configuration and its known hosts are made here too, so the user's are never read.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import shlex
import shutil
import subprocess
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness.product import wait_for

_CLONE_NEWNET = 0x40000000
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin"
# Beside root: `admin` may use sudo, and `guest` may not. Their homes are in /var/lib/home.
_ACCOUNTS = {"root": (0, "/bin/sh"), "admin": (60101, "/bin/tcsh"), "guest": (60102, "/bin/bash")}
_SSHD_CONFIG = """\
ListenAddress {address}
HostKey {folder}/host_key
AuthorizedKeysFile /var/lib/authorized_keys
PidFile none
StrictModes no
UsePAM no
UseDNS no
PasswordAuthentication no
KbdInteractiveAuthentication no
SetEnv PATH={path}
"""
_START = """\
set -e
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/sshd
for file in passwd shadow hosts sudoers; do
    [ ! -e /etc/$file ] || mount --bind "$1/$file" /etc/$file
done
mount --bind "$1/var" /var/lib
echo "$2" > /proc/sys/kernel/hostname
exec "$3" -D -e -f "$1/sshd_config"
"""


def _run(*command: object) -> str:
    env = os.environ | {"PATH": _PATH}
    return subprocess.run(
        list(map(str, command)), env=env, check=True, capture_output=True, text=True
    ).stdout


@dataclass(frozen=True)
class SshHost:
    name: str
    address: str
    namespace: str
    # What it sees as /var/lib.
    var: Path
    sshd: subprocess.Popen[bytes]

    def processes(self) -> list[psutil.Process]:
        """All that run on it, but for its listening sshd."""
        found = []
        for pid in map(int, _run("ip", "netns", "pids", self.namespace).split()):
            with contextlib.suppress(psutil.Error):
                if pid != self.sshd.pid:
                    found.append(psutil.Process(pid))
        return found

    def close(self) -> None:
        self.sshd.kill()
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.sshd.wait()


class SshNetwork:
    """What it makes goes when `stack` unwinds."""

    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        self._folder, self._stack, self._count = folder, stack, 0
        folder.mkdir(exist_ok=True)
        self.config, self.known_hosts = folder / "config", folder / "known_hosts"
        self._namespace = self._new_namespace()
        ip = ("ip", "-n", self._namespace)
        _run(*ip, "link", "add", "switch", "up", "type", "bridge")
        _run(*ip, "address", "add", "192.0.2.254/24", "dev", "switch")
        for key in ("key", "host_key"):
            _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        self.known_hosts.touch()
        self.config.write_text(
            f"IdentityFile {folder}/key\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null\n"
        )

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """This thread's new sockets and processes are the client's."""
        with Path("/proc/thread-self/ns/net").open() as home:
            with Path("/run/netns", self._namespace).open() as away:
                _join(away.fileno())
            try:
                yield
            finally:
                _join(home.fileno())

    def configure(self, name: str, *settings: str) -> None:
        with self.config.open("a") as config:
            config.write("\n  ".join([f"Host {name}", *settings]) + "\n")

    def add_host(
        self,
        name: str,
        *,
        known: bool = True,
        takes_key: bool = True,
        path: str = _PATH,
        settings: Sequence[str] = ("DisableForwarding yes",),
        cgroup: Path | None = None,
    ) -> SshHost:
        self._count += 1
        address, namespace = f"192.0.2.{self._count}", self._new_namespace()
        folder = self._folder / name
        self._furnish(folder, name, takes_key)
        own = _SSHD_CONFIG.format(address=address, folder=self._folder, path=path)
        (folder / "sshd_config").write_text("\n".join([*settings, own]))
        link = ("link", "add", f"port{self._count}", "up", "master", "switch", "type", "veth")
        _run("ip", "-n", self._namespace, *link, "peer", "name", "cable", "netns", namespace)
        _run("ip", "-n", namespace, "address", "add", f"{address}/24", "dev", "cable")
        _run("ip", "-n", namespace, "link", "set", "cable", "up")
        self.configure(name, f"HostName {address}")
        if known:
            with self.known_hosts.open("a") as file:
                file.write(f"{address} {(self._folder / 'host_key.pub').read_text()}")
        # Not `ip netns exec`, whose new /sys would hide the cgroups.
        apart = ("nsenter", f"--net=/run/netns/{namespace}", "unshare", "--mount", "--uts")
        sshd = shutil.which("sshd", path=_PATH) or "sshd"
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [*apart, "sh", "-c", _START, "sh", str(folder), name, sshd],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"PATH": _PATH},
                start_new_session=True,
            )
        host = SshHost(name, address, namespace, folder / "var", process)
        self._stack.callback(host.close)
        said = (folder / "log").read_text
        wait_for(lambda: "listening" in said() or process.poll() is not None, f"{name}'s sshd")
        assert process.poll() is None, f"{shlex.join(apart)}: {said()}"
        if cgroup:
            (cgroup / "cgroup.procs").write_text(str(process.pid))
        return host

    def _furnish(self, folder: Path, name: str, takes_key: bool) -> None:
        accounts = ["sshd:*:60100:60100::/run/sshd:/bin/false"]
        for account, (number, shell) in _ACCOUNTS.items():
            home = folder / "var/home" / account
            home.mkdir(parents=True)
            os.chown(home, number, number)
            accounts.append(f"{account}:*:{number}:{number}::/var/lib/home/{account}:{shell}")
        (folder / "passwd").write_text("\n".join([*accounts, ""]))
        # sshd refuses an account that this machine's own has locked, as cloud images do root.
        (folder / "shadow").write_text("".join(f"{account}:*:::::::\n" for account in _ACCOUNTS))
        (folder / "hosts").write_text(f"127.0.0.1 localhost {name}\n")
        (folder / "sudoers").write_text("admin ALL=(ALL) NOPASSWD: ALL\n")
        (folder / "sudoers").chmod(0o440)
        keys = folder / "var/authorized_keys"
        keys.write_text((self._folder / "key.pub").read_text() if takes_key else "")
        for each in (keys, folder / "passwd", folder / "hosts", keys.parent, keys.parent / "home"):
            each.chmod(0o755 if each.is_dir() else 0o644)

    def _new_namespace(self) -> str:
        name = f"iofleet-test-{uuid.uuid4().hex[:8]}"
        _run("ip", "netns", "add", name)
        self._stack.callback(_run, "ip", "netns", "delete", name)
        _run("ip", "-n", name, "link", "set", "lo", "up")
        return name


def _join(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
