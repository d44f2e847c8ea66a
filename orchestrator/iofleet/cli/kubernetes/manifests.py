"""A deployment's objects, in the order in which to apply them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

import yaml

from iofleet.cli.kubernetes import pods
from iofleet.cli.kubernetes.pods import Manifest, account_name, labels
from iofleet.cli.kubernetes.settings import MIB, Deployment

DATABASE_BYTES = 20 * 2**30
# Some drivers make no smaller volume.
LEDGER_BYTES = 2**30
_RBAC = "rbac.authorization.k8s.io"


def as_yaml(objects: list[Manifest]) -> str:
    return str(yaml.safe_dump_all(objects, sort_keys=False, explicit_start=True))


def manifests(deployment: Deployment, token: str | None) -> list[Manifest]:
    """Without a token, the Secret is the user's to make."""
    return list(_objects(deployment, token))


def advice(deployment: Deployment) -> Iterator[str]:
    """What is left for the user to do or know."""
    if not deployment.orchestrator:
        url = "" if deployment.url else " --from-literal=url=http://HOST:8080"
        yield (
            "The pods wait for their Secret. Make it once these are applied:\n"
            f"  iofleet token create --role agent | kubectl -n {_namespace(deployment)} create "
            f"secret generic {account_name(deployment)} --from-file=token=/dev/stdin{url}"
        )
    elif deployment.state_class == deployment.storage_class:
        yield "The orchestrator's database is on the storage under test; --state-class moves it."
    if deployment.block and deployment.namespace:
        yield f"With --block, {deployment.namespace} must allow the privileged Pod Security level."


def _namespace(deployment: Deployment) -> str:
    return deployment.namespace or deployment.name


def _objects(deployment: Deployment, token: str | None) -> Iterator[Manifest]:
    # Never one that was there before: `kubectl delete` would take all that is in it.
    if deployment.namespace is None:
        level = "privileged" if deployment.block else "restricted"
        own = labels(deployment) | {"pod-security.kubernetes.io/enforce": level}
        metadata = {"name": deployment.name, "labels": own}
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    yield from _account(deployment)
    if token:
        secret = _object(deployment, "v1", "Secret", account_name(deployment))
        yield secret | {"stringData": {"token": token}}
    if deployment.orchestrator:
        ports = [{"name": "http", "port": pods.PORT, "targetPort": "http"}]
        spec = {"selector": labels(deployment, "orchestrator"), "ports": ports}
        yield _object(deployment, "v1", "Service", deployment.name) | {"spec": spec}
        server = _set(
            deployment, "StatefulSet", "orchestrator", pods.orchestrator(deployment), token
        )
        yield _with_claims(server, 1, [_claim("state", deployment.state_class, DATABASE_BYTES)])
    claims = [_claim("claim", deployment.storage_class, deployment.claim_bytes, deployment.block)]
    # A scratch file has its marker beside it. A device has no room for one.
    if deployment.block:
        claims.append(_claim("state", deployment.state_class, LEDGER_BYTES))
    workers = _set(deployment, "StatefulSet", "worker", pods.worker(deployment), token)
    yield _with_claims(workers, deployment.workers, claims, when_scaled="Delete")
    if deployment.node_drives:
        yield _set(deployment, "DaemonSet", "node", pods.node(deployment), token)


def _account(deployment: Deployment) -> Iterator[Manifest]:
    """A pod that is ending reads its owner, to learn whether it will come back."""
    name = account_name(deployment)
    yield _object(deployment, "v1", "ServiceAccount", name)
    rules = [
        {
            "apiGroups": ["apps"],
            "resources": [resource],
            "resourceNames": [f"{deployment.name}-{component}"],
            "verbs": ["get"],
        }
        for resource, component in (("statefulsets", "worker"), ("daemonsets", "node"))
    ]
    yield _object(deployment, f"{_RBAC}/v1", "Role", name) | {"rules": rules}
    yield _object(deployment, f"{_RBAC}/v1", "RoleBinding", name) | {
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": _namespace(deployment)}],
    }


def _object(deployment: Deployment, version: str, kind: str, name: str) -> Manifest:
    metadata = {"name": name, "namespace": _namespace(deployment), "labels": labels(deployment)}
    return {"apiVersion": version, "kind": kind, "metadata": metadata}


def _set(
    deployment: Deployment, kind: str, component: str, pod: Manifest, token: str | None
) -> Manifest:
    metadata = {"labels": labels(deployment, component)}
    if token:
        # A pod reads its token once, so a new one has to restart them all.
        metadata["annotations"] = {"iofleet/token": hashlib.sha256(token.encode()).hexdigest()[:8]}
    spec = {
        "selector": {"matchLabels": labels(deployment, component)},
        "template": {"metadata": metadata, "spec": pod},
    }
    return _object(deployment, "apps/v1", kind, f"{deployment.name}-{component}") | {"spec": spec}


def _with_claims(
    stateful_set: Manifest, replicas: int, claims: list[Manifest], when_scaled: str = "Retain"
) -> Manifest:
    spec = {
        "replicas": replicas,
        "serviceName": stateful_set["metadata"]["name"],
        "podManagementPolicy": "Parallel",
        "persistentVolumeClaimRetentionPolicy": {
            "whenDeleted": "Delete",
            "whenScaled": when_scaled,
        },
        **stateful_set["spec"],
        "volumeClaimTemplates": claims,
    }
    return stateful_set | {"spec": spec}


def _claim(name: str, storage_class: str, size_bytes: int, block: bool = False) -> Manifest:
    mebibytes = size_bytes // MIB
    size = f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes // 1024}Gi"
    spec = {
        "storageClassName": storage_class,
        "accessModes": ["ReadWriteOnce"],
        "volumeMode": "Block" if block else "Filesystem",
        "resources": {"requests": {"storage": size}},
    }
    return {"metadata": {"name": name}, "spec": spec}
