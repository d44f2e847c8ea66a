"""libvirt's session daemon and Ansible, both run as `nobody` in a scratch home.

So the VM role can run on this machine, and can change nothing else on it.
"""

import contextlib
import pwd
import re
import shutil
import subprocess
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.product import CHECKOUT, wait_for, write_json
from tests.support.disks import system_program

URI = "qemu:///session"
# The environment's own interpreter may lie in a home that `nobody` can't enter.
PYTHON = "/usr/bin/python3"


@dataclass(frozen=True)
class Play:
    code: int
    output: str

    def changes(self):
        assert self.code == 0, self.output[-3000:]
        return sum(map(int, re.findall(r" changed=(\d+) ", self.output)))


@dataclass(frozen=True)
class Session:
    home: Path

    def as_nobody(self, *command):
        user = pwd.getpwnam("nobody")
        environment = {
            "PATH": "/usr/sbin:/usr/bin",
            "LC_ALL": "C.UTF-8",
            "HOME": self.home,
            "TMPDIR": self.home / "run",
            "XDG_RUNTIME_DIR": self.home / "run",
            # Or virsh would leave a daemon of its own behind.
            "LIBVIRT_AUTOSTART": 0,
            "PYTHONPATH": sysconfig.get_path("purelib"),
            "PYTHONDONTWRITEBYTECODE": 1,
            "ANSIBLE_HOME": self.home / "ansible",
            "ANSIBLE_REMOTE_TMP": self.home / "run",
            "ANSIBLE_PIPELINING": 1,
            "ANSIBLE_SSH_ARGS": "-oControlMaster=auto -oControlPersist=15s",
        }
        return [
            *("setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"),
            *("env", "-i", *(f"{name}={value}" for name, value in environment.items())),
            *map(str, command),
        ]

    def run(self, *command):
        return subprocess.run(
            self.as_nobody(*command),
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def virsh(self, *arguments):
        done = self.run("virsh", "--quiet", f"--connect={URI}", *arguments)
        assert done.returncode == 0, done.stdout
        return done.stdout.strip()

    def domains(self):
        return sorted(self.virsh("list", "--all", "--name").split())

    def take(self, source):
        copy = Path(shutil.copy(source, self.home))
        shutil.chown(copy, "nobody")
        return copy

    def play(self, inventory, *arguments):
        path = write_json(self.home / "inventory.json", inventory)
        done = self.run(PYTHON, "-m", "ansible", "playbook", f"--inventory={path}", *arguments)
        return Play(done.returncode, done.stdout)


@contextlib.contextmanager
def libvirt_session():
    # Directly under /tmp: pytest's folders are private, and too long for the sockets.
    with tempfile.TemporaryDirectory(prefix="vms-", dir="/tmp") as home:
        session = Session(Path(home))
        shutil.copytree(CHECKOUT / "playbooks", session.home / "playbooks")
        shutil.chown(home, "nobody")
        session.run("mkdir", "-p", "-m700", "run", ".config/libvirt")
        (session.home / ".config/libvirt/qemu.conf").write_text('stdio_handler = "file"\n')
        command = session.as_nobody(system_program("libvirtd"))
        with (
            (session.home / "libvirtd.log").open("w") as log,
            subprocess.Popen(command, cwd=home, stdin=subprocess.DEVNULL, stderr=log) as daemon,
        ):
            try:
                wait_for((session.home / "run/libvirt/libvirt-sock").exists, "libvirtd")
                yield session
            finally:
                try:
                    for name in session.virsh("list", "--name").split():
                        session.virsh("destroy", name)
                finally:
                    daemon.terminate()
