"""Asks a Ceph cluster about an image. Only `discard` changes anything. All may raise CephError."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

from iofleet_agent.back_ends.ceph_commands import TIMEOUT_S, CephError, ask
from iofleet_agent.config import BackEndSettings
from iofleet_agent.contract.messages import Place
from iofleet_agent.programs import run_program

# All the objects of 16 GiB. Of a larger image, this many are looked at.
MOST_OBJECTS = 4096
SAMPLES = 16
_SAMPLE_BYTES = 64 * 1024
# Signatures lie near the start.
_FIRST_STRETCHES = (0, 2**16, 2**18, 2**20)
# A discard's length must fit an int, and it should end within a second or two.
_DISCARD_BYTES = 2**28


@dataclass(frozen=True)
class Image:
    login: BackEndSettings
    pool: str
    name: str
    namespace: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.pool, self.namespace, self.name)))

    def ask(self, *command: str) -> Any:
        return ask(self.login, "rbd", *command, str(self))

    def places(self, fsid: str, image_id: str | None, start: int, end: int) -> list[Place]:
        """One that is not made yet has only its name, and one that is renamed only its id."""
        names = [f"rbd/{fsid}/{self}", *([self.identity(fsid, image_id)] if image_id else [])]
        return [Place(name, start, end) for name in names]

    def identity(self, fsid: str, image_id: str) -> str:
        return f"rbd.{fsid}.{self.pool}.{image_id}"


@dataclass(frozen=True)
class Header:
    id: str
    size_bytes: int
    object_bytes: int
    prefix: str
    data_pool: str
    features: tuple[str, ...] = ()
    # Those that only clones keep alive count too.
    snapshots: int = 0
    # The snapshot that it is a clone of.
    parent: str | None = None
    stripe_count: int = 1
    # Its map of objects can be believed, so that `rbd du` is quick.
    fast_diff: bool = False

    @property
    def migrating(self) -> bool:
        """Its data may still lie in the migration's source, which Ceph shows as no parent."""
        return "migrating" in self.features

    @property
    def object_count(self) -> int:
        return -(-self.size_bytes // (self.object_bytes * self.stripe_count)) * self.stripe_count


@dataclass(frozen=True)
class Survey:
    fsid: str
    # The size of each object that was looked at, by its number. One that doesn't exist has 0.
    objects: Mapping[int, int]
    # Of their sizes and times. A write to any of them changes it, whichever client makes it.
    digest: str
    # An offset and the sectors there, in base64. The first SAMPLES are spread evenly.
    sectors: list[tuple[int, str]]

    @property
    def saw_data(self) -> bool:
        """The samples count too, since an image may show data that is in no object of its own."""
        read = (base64.b64decode(text) for _, text in self.sectors)
        return any(self.objects.values()) or any(map(any, read))


def header_of(image: Image) -> Header | None:
    """None if its pool has no such image."""
    try:
        info = image.ask("info")
    except CephError as problem:
        if f"error opening image {image.name}: (2) " in str(problem):
            return None
        raise
    if not info.get("id"):
        raise CephError(f"{image} has the old format 1; use an image of format 2")
    parent = info.get("parent")
    return Header(
        info["id"],
        info["size"],
        info["object_size"],
        info["block_name_prefix"],
        info.get("data_pool") or image.pool,
        tuple(info["features"]),
        info["snapshot_count"],
        parent and f"{parent['pool']}/{parent['image']}@{parent['snapshot']}",
        info.get("stripe_count", 1),
        "fast-diff" in info["features"] and not info["flags"],
    )


def fsid_of(image: Image) -> str:
    return str(_librbd(image, "connect")["fsid"])


def survey(image: Image, header: Header, sampled_bytes: int = 0) -> Survey:
    """It reads samples of the first `sampled_bytes`."""
    count = header.object_count
    most = min(count, MOST_OBJECTS)
    numbers = [n * (count - 1) // max(most - 1, 1) for n in range(most)]
    starts = [n * sampled_bytes // SAMPLES for n in range(SAMPLES)]
    starts += [*_FIRST_STRETCHES, max(sampled_bytes - _SAMPLE_BYTES, 0)]
    stretches = [
        (start, min(_SAMPLE_BYTES, sampled_bytes - start))
        for start in (each // 512 * 512 for each in starts)
        if start < sampled_bytes
    ]
    layout = {"id": header.id, "prefix": header.prefix, "data_pool": header.data_pool}
    seen = _librbd(image, "survey", objects=numbers, stretches=stretches, **layout)
    return Survey(
        seen["fsid"],
        {number: size for number, (size, _) in zip(numbers, seen["objects"])},
        hashlib.sha256(json.dumps([seen["modified"], seen["objects"]]).encode()).hexdigest()[:32],
        [(offset, text) for offset, text in seen["sectors"]],
    )


def used_bytes(image: Image) -> int:
    """In whole objects, with those of its snapshots. Without fast-diff it asks for each."""
    return sum(each["used_size"] for each in image.ask("du")["images"])


def unwritten_bytes(image: Image, header: Header, seen: Survey, start: int, end: int) -> int | None:
    """Of that range. 0 only if all of its objects are whole; otherwise the least there can be."""
    if header.parent or header.migrating:
        # What it lacks is read from another image.
        return None
    size, outside = header.object_bytes, header.size_bytes - (end - start)
    complete = len(seen.objects) == header.object_count
    if header.stripe_count > 1:
        least = header.size_bytes - sum(seen.objects.values()) - outside if complete else 0
        complete = complete and not outside
    else:
        least = sum(
            max(0, min(end, (number + 1) * size) - max(start, number * size + held))
            for number, held in seen.objects.items()
        )
    if not complete and header.fast_diff:
        with contextlib.suppress(CephError):
            least = max(least, end - start - used_bytes(image))
    return least if complete or least > 0 else None


def free_bytes(image: Image, pool: str) -> int | None:
    """What clients can still write to the pool, within its quota."""
    for each in ask(image.login, "ceph", "df", "detail")["pools"]:
        if each["name"] == pool:
            stats = each["stats"]
            within = [stats["quota_bytes"] - stats["stored"]] if stats["quota_bytes"] else []
            return int(max(0, min([stats["max_avail"], *within])))
    return None


def discard(image: Image, image_id: str, start: int, end: int, round_s: int) -> int:
    """How far it got. No piece is begun after `round_s`."""
    limits = {"piece_bytes": _DISCARD_BYTES, "round_s": round_s}
    return int(_librbd(image, "discard", id=image_id, start=start, end=end, **limits)["reached"])


def _librbd(image: Image, task: str, **more: object) -> Any:
    source = (resources.files("iofleet_agent.targets.rbd") / "librbd.py").read_text("utf-8")
    request = {"conf": image.login.conf, "user": image.login.user, "task": task, **more}
    request |= {"pool": image.pool, "namespace": image.namespace}
    command = sys.executable, "-I", "-c", source, json.dumps(request)
    try:
        done = run_program(*command, timeout_s=TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise CephError(f"Ceph gave no answer about {image} in {TIMEOUT_S} s") from None
    if done.returncode:
        why = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        raise CephError(f"librbd failed on {image} ({why})")
    return json.loads(done.stdout)
