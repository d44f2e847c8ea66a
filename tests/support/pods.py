"""Runs an admitted pod's own command, with the user, mounts and capabilities that its spec gives.

The "image" is this machine's programs and this checkout, read-only.
"""

import base64
import contextlib
import errno
import os
import re
import struct
import sys
from pathlib import Path

import psutil

from harness.product import CHECKOUT, IOFLEET, Command
from tests.support.fio import require
from tests.support.kubernetes import HOST, PORT, PROGRAMS

_IMAGE = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_IO_URING_SETUP = 425
# A seccomp filter: load the call's number, and refuse that one, as the runtimes' default does.
_NO_IO_URING = b"".join(
    struct.pack("HBBI", *instruction)
    for instruction in (
        (0x20, 0, 0, 0),
        (0x15, 0, 1, _IO_URING_SETUP),
        (0x06, 0, 0, 0x50000 | errno.EPERM),
        (0x06, 0, 0, 0x7FFF0000),
    )
)


class Pod:
    def __init__(self, cluster, pod, claims):
        """`claims` has a folder or a device for each claim's name."""
        self._cluster, self._pod, self._claims = cluster, pod, claims
        self.name, self._namespace = (pod["metadata"][key] for key in ("name", "namespace"))
        (self._container,) = pod["spec"]["containers"]
        self._folder = cluster.directory / pod["metadata"]["uid"]
        self._folder.mkdir()
        self._env = {each["name"]: self._value(each) for each in self._container["env"]}
        self._volumes = {each["name"]: self._volume(each) for each in pod["spec"]["volumes"]}
        self._mounts = self._files()
        words = self._container["command"]
        self.command = self.exec(*(re.sub(r"\$\((\w+)\)", self._expand, word) for word in words))

    def exec(self, *command):
        """Another command in a container like its own, with the same volumes."""
        sandbox = [*self._mounts, *self._environment()]
        if not self._pod["spec"].get("hostPID"):
            sandbox.append("--unshare-pid")
        (self._folder / "seccomp").write_bytes(_NO_IO_URING)
        with (self._folder / "seccomp").open("rb") as seccomp, self._cluster.network.entered():
            sandbox += ["--seccomp", seccomp.fileno(), "--cap-add", "ALL"]
            return Command(
                self._folder,
                [*sandbox, *self._as_its_user(), *command],
                program=require(PROGRAMS / "bwrap"),
                pass_fds=[seccomp.fileno()],
            )

    def stop(self):
        """A kubelet signals the container's first process alone."""
        with contextlib.suppress(psutil.NoSuchProcess, StopIteration):
            family = psutil.Process(self.command.process.pid).children(recursive=True)
            next(process for process in family if process.name() != "bwrap").terminate()
        return self.command.finish(60)

    def close(self):
        try:
            if self.command.process.poll() is None:
                self.stop()
        finally:
            self.command.close()

    def _expand(self, variable):
        return self._env[variable[1]]

    def _secret(self, name):
        secrets = self._cluster.objects("secrets", self._namespace)
        (data,) = (each["data"] for each in secrets if each["metadata"]["name"] == name)
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _value(self, variable):
        source = variable.get("valueFrom", {})
        if secret := source.get("secretKeyRef"):
            return self._secret(secret["name"])[secret["key"]]
        if field := source.get("fieldRef"):
            part, key = field["fieldPath"].split(".")
            return self._pod[part][key]
        return variable["value"]

    def _volume(self, volume):
        folder, files = self._folder / volume["name"], {}
        if claim := volume.get("persistentVolumeClaim"):
            folder = Path(self._claims[claim["claimName"]])
            if folder.is_block_device():
                return folder
        elif "secret" in volume:
            files = self._secret(volume["secret"]["secretName"])
        elif "projected" in volume:
            account = (self._pod["spec"]["serviceAccountName"], "-n", self._namespace)
            bound = ("--bound-object-kind=Pod", f"--bound-object-name={self.name}")
            files = {
                "token": self._cluster.kubectl("create", "token", *account, *bound),
                "namespace": self._namespace,
                "ca.crt": self._cluster.certificate.read_text(),
            }
        folder.mkdir(exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
        # What a kubelet does for fsGroup, as drivers do that ignore fsGroupChangePolicy.
        for path in (folder, *folder.rglob("*")):
            if not path.is_symlink():
                os.chown(path, -1, self._pod["spec"]["securityContext"]["fsGroup"])
                path.chmod(path.stat().st_mode | (0o2770 if path.is_dir() else 0o660))
        return folder

    def _files(self):
        (self._folder / "passwd").write_text("iofleet:x:10001:10001::/var/lib/iofleet:/bin/sh\n")
        (self._folder / "hosts").write_text(f"{HOST} localhost {self._service()}\n")
        image = dict.fromkeys((*_IMAGE, sys.base_prefix, sys.prefix, CHECKOUT, "/sys"))
        mounts = [
            ("--ro-bind", self._folder / name, f"/etc/{name}") for name in ("passwd", "hosts")
        ]
        for mount in self._container["volumeMounts"]:
            how = "--ro-bind" if mount.get("readOnly") else "--bind"
            mounts.append((how, self._volumes[mount["name"]], mount["mountPath"]))
        for device in self._container.get("volumeDevices", ()):
            mounts.append(("--dev-bind", self._volumes[device["name"]], device["devicePath"]))
        # Last, since the checkout may lie under /tmp.
        mounts += [("--ro-bind", path, path) for path in image if Path(path).exists()]
        arguments = ["--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
        for how, source, place in mounts:
            # bwrap would give them to root alone.
            for parent in reversed(Path(place).parents[:-1]):
                arguments += ["--dir", parent]
            arguments += [how, source, place]
        if self._container["securityContext"]["readOnlyRootFilesystem"]:
            arguments += ["--remount-ro", "/"]
        return arguments

    def _service(self):
        services = self._cluster.objects("services", self._namespace)
        return " ".join(service["metadata"]["name"] for service in services)

    def _environment(self):
        image = {"PATH": f"{Path(IOFLEET).parent}:/usr/sbin:/usr/bin", "HOME": "/var/lib/iofleet"}
        api = {"KUBERNETES_SERVICE_HOST": HOST, "KUBERNETES_SERVICE_PORT": PORT}
        given = (image | api | self._env).items()
        return ["--clearenv", *(word for pair in given for word in ("--setenv", *pair))]

    def _as_its_user(self):
        user = self._pod["spec"]["securityContext"]
        capabilities = self._container["securityContext"]["capabilities"]
        assert capabilities["drop"] == ["ALL"]
        assert user["seccompProfile"] == {"type": "RuntimeDefault"}
        kept = "".join(f",+{name.lower()}" for name in capabilities.get("add", ()))
        return [
            *("setpriv", f"--reuid={user['runAsUser']}", f"--regid={user['runAsGroup']}"),
            *(f"--groups={user['fsGroup']}", f"--bounding-set=-all{kept}", "--inh-caps=-all"),
            "--no-new-privs",
        ]
