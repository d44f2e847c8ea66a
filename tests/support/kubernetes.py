"""Kubernetes' real control plane, with no kubelet, in a network namespace with only loopback."""

import contextlib
import json
import secrets
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

from harness.product import CHECKOUT, wait_for, write_json
from tests.support.disks import require_root, run
from tests.support.fio import require
from tests.support.networks import Machine

PROGRAMS = CHECKOUT / ".tools/kubernetes/bin"
HOST, PORT = "127.0.0.1", 6443
# Not the one that watches nodes, which would find that none has a kubelet.
_CONTROLLERS = (
    "statefulset,daemonset,garbagecollector,namespace,serviceaccount,persistentvolume-binder,"
    "pvc-protection,pv-protection"
)


@dataclass(frozen=True)
class Cluster:
    directory: Path
    network: Machine

    @property
    def certificate(self):
        return self.directory / "apiserver.crt"

    def attempt(self, *arguments, stdin=""):
        flags = [f"--kubeconfig={self.directory}/kubeconfig", f"--cache-dir={self.directory}/cache"]
        with self.network.entered():
            return subprocess.run(
                [PROGRAMS / "kubectl", *flags, *map(str, arguments)],
                input=stdin,
                capture_output=True,
                text=True,
                timeout=120,
            )

    def kubectl(self, *arguments, stdin=""):
        done = self.attempt(*arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def objects(self, kinds, namespace):
        return json.loads(self.kubectl("get", kinds, "-n", namespace, "-ojson"))["items"]

    def create(self, kind, name, labels=None, version="v1", **fields):
        metadata = {"name": name, "labels": labels or {}}
        document = {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}
        self.kubectl("create", "-f-", stdin=json.dumps(document))

    def add_node(self, name, *taints):
        room = {"cpu": "16", "memory": "64Gi", "pods": "110"}
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
        self.create("Node", name, labels, status={"capacity": room, "allocatable": room})
        self.kubectl("taint", "node", name, "node.kubernetes.io/not-ready-", *taints)

    def add_volumes(self, count, storage_class, mode="Filesystem"):
        """The tests decide what lies behind a claim, so the path is never used."""
        spec = {
            "storageClassName": storage_class,
            "capacity": {"storage": "100Gi"},
            "accessModes": ["ReadWriteOnce"],
            "volumeMode": mode,
            "hostPath": {"path": str(self.directory / "unused")},
        }
        for _ in range(count):
            self.create("PersistentVolume", f"v{uuid.uuid4().hex[:8]}", spec=spec)

    def scheduled(self, namespace, count):
        """The pods by name, once that many have a node and none is ending."""

        def placed():
            pods = self.objects("pods", namespace)
            settled = [
                pod
                for pod in pods
                if pod["spec"].get("nodeName") and "deletionTimestamp" not in pod["metadata"]
            ]
            return len(pods) == len(settled) == count and {p["metadata"]["name"]: p for p in pods}

        return wait_for(placed, f"{count} pods to be admitted and scheduled")

    def ending(self, namespace):
        """The names of the pods that a kubelet would now be stopping."""
        pods = [pod["metadata"] for pod in self.objects("pods", namespace)]
        return {pod["name"] for pod in pods if "deletionTimestamp" in pod}

    def confirm_end(self, namespace, *pods):
        """As a kubelet does when their containers have ended."""
        self.kubectl("delete", "pod", "-n", namespace, "--force", "--wait=false", *pods)


@contextlib.contextmanager
def control_plane(directory):
    require_root()
    require(PROGRAMS / "kube-apiserver")
    cluster = Cluster(directory, Machine(f"iofleet-test-{uuid.uuid4().hex[:8]}", HOST))
    token, key = secrets.token_hex(16), directory / "accounts.key"
    (directory / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", key, 2048)
    server = {"server": f"https://{HOST}:{PORT}", "certificate-authority": cluster.certificate}
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    client = [f"--kubeconfig={write_json(directory / 'kubeconfig', kubeconfig)}"]
    client += ["--leader-elect=false", "--secure-port=0"]
    with contextlib.ExitStack() as stack:

        def start(program, *flags):
            with (directory / f"{program}.log").open("w") as log, cluster.network.entered():
                process = subprocess.Popen(
                    [PROGRAMS / program, *flags], cwd=directory, stdout=log, stderr=log
                )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        def ready():
            assert api.poll() is None, (directory / "kube-apiserver.log").read_text()[-2000:]
            return cluster.attempt("get", "--raw=/readyz").returncode == 0

        run("ip", "netns", "add", cluster.network.namespace)
        stack.callback(run, "ip", "netns", "delete", cluster.network.namespace)
        run("ip", "-n", cluster.network.namespace, "link", "set", "lo", "up")
        etcd = f"http://{HOST}:2379"
        start("etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}")
        api = start(
            "kube-apiserver",
            *(f"--etcd-servers={etcd}", f"--cert-dir={directory}", f"--secure-port={PORT}"),
            *(f"--bind-address={HOST}", f"--advertise-address={HOST}"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"),
            *("--authorization-mode=RBAC", "--token-auth-file=tokens.csv"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            "--service-account-issuer=https://kubernetes.default.svc",
        )
        wait_for(ready, "kube-apiserver", 200)
        start("kube-controller-manager", *client, f"--controllers={_CONTROLLERS}")
        start("kube-scheduler", *client)
        yield cluster
