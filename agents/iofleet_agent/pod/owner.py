"""Asks Kubernetes whether a pod that is ending will come back. Its signal doesn't tell."""

from __future__ import annotations

import http.client
import json
import logging
import os
import ssl
from contextlib import closing
from pathlib import Path
from typing import Any

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TIMEOUT_S = 5.0
# The pod's account and role are deleted along with its owner, and often before it.
_DELETED = (401, 403, 404)

log = logging.getLogger(__name__)


def is_unwanted(owner: str, pod: str) -> bool:
    """In doubt it is wanted: an offline worker stops campaigns, and a missing one goes unseen."""
    try:
        status, body = _get(owner)
        if status != 200 and status not in _DELETED:
            raise ValueError(f"HTTP {status}")
        return status in _DELETED or not wants(json.loads(body), pod)
    except (OSError, KeyError, ValueError, http.client.HTTPException) as problem:
        log.warning("can't ask Kubernetes about %s (%r), so it stays in the fleet", owner, problem)
        return False


def wants(owner: dict[str, Any], pod: str) -> bool:
    if owner["metadata"].get("deletionTimestamp"):
        return False
    if owner["kind"] != "StatefulSet":
        return True
    first = owner["spec"].get("ordinals", {}).get("start", 0)
    return int(pod.rpartition("-")[2]) in range(first, first + owner["spec"]["replicas"])


def _get(owner: str) -> tuple[int, bytes]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
    namespace, token = ((ACCOUNT / name).read_text().strip() for name in ("namespace", "token"))
    trust = ssl.create_default_context(cafile=str(ACCOUNT / "ca.crt"))
    with closing(http.client.HTTPSConnection(host, port, timeout=TIMEOUT_S, context=trust)) as api:
        path = f"/apis/apps/v1/namespaces/{namespace}/{owner}"
        api.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        answer = api.getresponse()
        return answer.status, answer.read()
