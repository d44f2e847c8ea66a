"""The pods: a worker, a node's counters, and the orchestrator."""

from __future__ import annotations

from typing import Any

from iofleet.cli.kubernetes.settings import Deployment
from iofleet.server.settings import AGENT_TOKEN_VARIABLE

Manifest = dict[str, Any]

PORT = 8080
# The Dockerfile's.
USER_ID = 10001
DATA_DIR = "/var/lib/iofleet"
_SECRET_DIR = "/etc/iofleet"


def labels(deployment: Deployment, component: str | None = None) -> dict[str, str]:
    own = {"name": "iofleet", "instance": deployment.name, "component": component}
    return {f"app.kubernetes.io/{key}": value for key, value in own.items() if value}


def account_name(deployment: Deployment) -> str:
    """Of the agents' ServiceAccount, Role and Secret."""
    return f"{deployment.name}-agent"


def worker(deployment: Deployment) -> Manifest:
    flags = ["--host=$(POD_NAME)", f"--owner=statefulsets/{deployment.name}-worker"]
    flags += [f"--size={deployment.target_bytes}"]
    if deployment.block:
        flags += ["--target=/dev/claim", f"--state={DATA_DIR}"]
    else:
        flags += ["--target=/claim/iofleet.dat"]
    if deployment.node_drives:
        # None of its own: the nodes' drives count, and not the claim's device in front of them.
        flags += ["--drives"]
    pod = _agent(deployment, flags, cpu="500m")
    pod["topologySpreadConstraints"] = [
        {
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "DoNotSchedule",
            # Or a tainted node, which gets no worker, would hold every other node to one.
            "nodeTaintsPolicy": "Honor",
            "labelSelector": {"matchLabels": labels(deployment, "worker")},
        }
    ]
    (container,) = pod["containers"]
    if deployment.block:
        container["volumeDevices"] = [{"name": "claim", "devicePath": "/dev/claim"}]
        container["volumeMounts"].append({"name": "state", "mountPath": DATA_DIR})
        _let_see_processes(pod)
    else:
        container["volumeMounts"].append({"name": "claim", "mountPath": "/claim"})
    return pod


def node(deployment: Deployment) -> Manifest:
    name = f"{deployment.name}-node"
    flags = [f"--host={name}-$(NODE_NAME)", f"--owner=daemonsets/{name}"]
    pod = _agent(deployment, [*flags, "--drives", *deployment.node_drives], cpu="50m")
    # Storage nodes are often tainted.
    return pod | {"tolerations": [{"operator": "Exists"}]}


def orchestrator(deployment: Deployment) -> Manifest:
    pod = _pod(deployment, ["iofleet", "serve", f"--listen=0.0.0.0:{PORT}"], "500m", "1Gi")
    pod["automountServiceAccountToken"] = False
    pod["volumes"].append({"name": "shm", "emptyDir": {"medium": "Memory"}})
    (container,) = pod["containers"]
    token = {"secretKeyRef": {"name": account_name(deployment), "key": "token"}}
    container["env"] = [
        {"name": "IOFLEET_DATA_DIR", "value": DATA_DIR},
        {"name": AGENT_TOKEN_VARIABLE, "valueFrom": token},
    ]
    container["ports"] = [{"name": "http", "containerPort": PORT}]
    container["readinessProbe"] = {
        "httpGet": {"path": "/healthz", "port": "http"},
        "timeoutSeconds": 10,
    }
    container["volumeMounts"] += [
        {"name": "state", "mountPath": DATA_DIR},
        {"name": "shm", "mountPath": "/dev/shm"},
    ]
    return pod


def _agent(deployment: Deployment, flags: list[str], cpu: str) -> Manifest:
    url = f"http://{deployment.name}:{PORT}" if deployment.orchestrator else deployment.url
    command = ["iofleet", "agent", "pod", f"--cluster={deployment.cluster}", "--node=$(NODE_NAME)"]
    command += [f"--secret={_SECRET_DIR}", *([f"--url={url}"] if url else []), *flags]
    pod = _pod(deployment, command, cpu, "256Mi")
    pod["serviceAccountName"] = account_name(deployment)
    pod["volumes"].append({"name": "secret", "secret": {"secretName": account_name(deployment)}})
    (container,) = pod["containers"]
    container["env"] = [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for name, path in (("POD_NAME", "metadata.name"), ("NODE_NAME", "spec.nodeName"))
    ]
    container["volumeMounts"].append({"name": "secret", "mountPath": _SECRET_DIR, "readOnly": True})
    return pod


def _pod(deployment: Deployment, command: list[str], cpu: str, memory: str) -> Manifest:
    """It passes the restricted Pod Security level."""
    container = {
        "name": "iofleet",
        "image": deployment.image,
        "command": command,
        # No limits: a throttled fio would pass for slow storage.
        "resources": {"requests": {"cpu": cpu, "memory": memory}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    return {
        "nodeSelector": {"kubernetes.io/os": "linux"},
        # A Service named iofleet would set IOFLEET_ variables.
        "enableServiceLinks": False,
        # So the pod's first process is one that reaps what fio leaves.
        "shareProcessNamespace": True,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER_ID,
            "runAsGroup": USER_ID,
            "fsGroup": USER_ID,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }


def _let_see_processes(pod: Manifest) -> None:
    """The guard writes to a device only if it sees that no process of the node has it open."""
    del pod["shareProcessNamespace"]
    pod["hostPID"] = True
    pod["securityContext"] |= {
        "runAsNonRoot": False,
        "runAsUser": 0,
        # The runtime's own confinement hides the descriptors of processes outside the pod.
        "appArmorProfile": {"type": "Unconfined"},
        "seLinuxOptions": {"type": "spc_t"},
    }
    capabilities = pod["containers"][0]["securityContext"]["capabilities"]
    capabilities["add"] = ["SYS_PTRACE", "DAC_READ_SEARCH"]
