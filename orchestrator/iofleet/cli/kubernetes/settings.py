"""What `iofleet k8s` was asked for, checked."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from iofleet.errors import InputError
from iofleet_agent.contract.units import parse_size

MIB = 2**20
SMALLEST_CLAIM_BYTES = 16 * MIB
# A StatefulSet's name may have 52 characters, and the longest ends in "-orchestrator".
_NAME = r"[a-z]([a-z0-9-]{0,37}[a-z0-9])?"
_NAMESPACE = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_CLASS = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"
_CLUSTER = r"[A-Za-z0-9_][A-Za-z0-9_.:-]{0,62}"
_IMAGE = r"[A-Za-z0-9][A-Za-z0-9_.:/@-]*"
# No $, which Kubernetes would expand, and nothing that could pass for a flag.
_DRIVES = r"(?!-)[A-Za-z0-9 _.*?!\[\]-]+"
_URL = r"https?://[A-Za-z0-9_.:/\[\]-]+"
_CLASSES = "`kubectl get storageclass` lists them"


@dataclass(frozen=True)
class Deployment:
    name: str
    # One that exists. None stands for one of its own, which is made and deleted with the rest.
    namespace: str | None
    image: str
    cluster: str
    workers: int
    storage_class: str
    claim_bytes: int
    block: bool
    # For the orchestrator's database and the ledgers of block claims.
    state_class: str
    node_drives: tuple[str, ...]
    orchestrator: bool
    url: str | None

    def __post_init__(self) -> None:
        lower = "lower-case letters, digits and -"
        _check("--name", self.name, _NAME, f"use up to 39 {lower}, with a letter first")
        _check("--namespace", self.namespace, _NAMESPACE, f"use up to 63 {lower}")
        _check("--image", self.image, _IMAGE, "write it as in registry.example/iofleet:1")
        _check("--cluster", self.cluster, _CLUSTER, "use up to 63 letters, digits and _ . : -")
        _check("--storage-class", self.storage_class, _CLASS, _CLASSES)
        _check("--state-class", self.state_class, _CLASS, _CLASSES)
        for pattern in self.node_drives:
            _check("--node-drives", pattern, _DRIVES, "write a name or a model, as in 'nvme*'")
        if self.workers < 1:
            raise InputError(f"--workers {self.workers} leaves nothing to measure; give 1 or more")
        if self.namespace is None and (self.name == "default" or self.name.startswith("kube-")):
            raise InputError(
                f'--name "{self.name}" would make that namespace part of the manifests; give '
                f"--namespace {self.name} instead"
            )
        if self.url and self.orchestrator:
            raise InputError("--url names an orchestrator and --orchestrator adds one; keep one")
        for url in self.url.split(",") if self.url is not None else ():
            _check_url(url)

    @property
    def target_bytes(self) -> int:
        """A file system keeps up to a sixth for its tables, its journal and root."""
        return self.claim_bytes if self.block else self.claim_bytes * 4 // 5 // MIB * MIB


def claim_bytes(text: str) -> int:
    try:
        size = parse_size(text)
    except ValueError:
        raise InputError(f'--size "{text}" is not a size; write 50GiB') from None
    if size < SMALLEST_CLAIM_BYTES or size % MIB:
        raise InputError(f'--size "{text}" must be whole MiB, and at least 16MiB; write 50GiB')
    return size


def _check(flag: str, value: str | None, pattern: str, fix: str) -> None:
    if value is not None and not re.fullmatch(pattern, value):
        raise InputError(f'{flag} "{value}" is not valid; {fix}')


def _check_url(url: str) -> None:
    try:
        host = urlsplit(url).hostname if re.fullmatch(_URL, url) else None
    except ValueError:
        host = None
    if not host:
        raise InputError(f'--url "{url}" is not an address; write http://HOST:8080')
    try:
        address = ipaddress.ip_address(host)
        own = address.is_loopback or address.is_unspecified
    except ValueError:
        own = host == "localhost"
    if own:
        raise InputError(f'--url "{url}" would lead each pod to itself; give an address they reach')
