"""From what a cluster says of an image to its facts, and whether it may be written. No I/O here.

In an image of over 4,096 objects, a write to one that is not looked at is noticed only by the
image's time of modification, which librbd updates once a minute and krbd never. The workers of a
shared image are watchers themselves, so other watchers are refused at an inspection, a fill and a
purge, but not before each load.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from iofleet_agent.config import Target
from iofleet_agent.contract.messages import TargetFacts
from iofleet_agent.guard.existing_data import has_no_blank_sample, unexplained
from iofleet_agent.guard.observations import Observations
from iofleet_agent.guard.target_facts import SMALLEST_SECTOR
from iofleet_agent.targets.rbd.image import SAMPLES, Header, Image, Survey

MARKER_KEY = "iofleet"
# osd_client_watch_timeout, by default.
WATCH_TIMEOUT_S = 30
_DESTROY = "choose another image, or set destroy_existing_data: true to overwrite it"


@dataclass(frozen=True)
class Marker:
    """In the metadata of an image that iofleet has written. A copy has it too, but another id."""

    id: str
    size_bytes: int
    # iofleet made the image, rather than being given it.
    made: bool
    # How much of it held nothing that had to be kept.
    cleared_bytes: int
    filled_bytes: int = 0
    # The survey's, after the last write. Empty during one, and if its end was not seen.
    digest: str = ""

    @staticmethod
    def parse(text: str) -> Marker | None:
        try:
            kept = json.loads(text)
            return Marker(
                kept["id"],
                int(kept["size_bytes"]),
                kept["made"] is True,
                int(kept["cleared_bytes"]),
                int(kept["filled_bytes"]),
                kept["digest"],
            )
        except (ValueError, TypeError, KeyError):
            return None


@dataclass(frozen=True)
class Found:
    header: Header
    survey: Survey
    marker: Marker | None = None
    unwritten_bytes: int | None = None
    # It is proven to have no objects.
    empty: bool = False
    # Their addresses.
    watchers: tuple[str, ...] = ()
    # The id of each, and the address of its holder.
    locks: tuple[tuple[str, str], ...] = ()

    @property
    def own_marker(self) -> Marker | None:
        return self.marker if self.marker and self.marker.id == self.header.id else None

    @property
    def interrupted(self) -> bool:
        """The end of iofleet's last write was not seen."""
        return self.own_marker is not None and not self.own_marker.digest

    @property
    def valid_marker(self) -> Marker | None:
        """None if someone else has written or resized the image since it was marked."""
        marker = self.own_marker
        if marker is None or marker.size_bytes != self.header.size_bytes:
            return None
        if marker.digest:
            return marker if marker.digest == self.survey.digest else None
        return None if unexplained(_sectors(self.survey.sectors), marker.cleared_bytes) else marker


def describe_missing(target: Target, image: Image, fsid: str) -> TargetFacts:
    problem = None
    if not (target.writable and target.size_bytes):
        problem = (
            f"{target.path} does not exist, so check its name, or give it a size and "
            "writable: true to have it made"
        )
    return replace(
        _offered(target, image.pool),
        kind="missing",
        size_bytes=target.size_bytes,
        places=image.places(fsid, None, 0, target.size_bytes or 0),
        problem=problem,
    )


def describe(target: Target, image: Image, found: Found) -> TargetFacts:
    header, marker, fsid = found.header, found.valid_marker, found.survey.fsid
    ours, size = marker is not None and marker.made, header.size_bytes
    wanted = target.size_bytes or size
    remade = ours and target.writable and wanted != size
    usable = wanted if remade else min(wanted, size)
    samples = found.survey.sectors[:SAMPLES]
    blank = sum(not has_no_blank_sample(_sectors([each])) for each in samples)
    recorded = marker is not None and usable <= marker.filled_bytes and not remade
    problem = None
    if usable < wanted:
        problem = (
            f"{target.path} has {size:,} bytes, fewer than its size: of {wanted:,}; lower that or "
            "remove it"
        )
    elif usable < SMALLEST_SECTOR:
        problem = f"{target.path} has {size} bytes, less than a sector; resize it"
    return replace(
        _offered(target, header.data_pool),
        size_bytes=usable,
        identity=image.identity(fsid, header.id),
        places=image.places(fsid, header.id, 0, usable),
        ours=ours,
        filled=recorded and not blank and not found.unwritten_bytes,
        unwritten_bytes=None if remade else found.unwritten_bytes,
        sampled_blocks=len(samples),
        blank_blocks=blank,
        one_writer="exclusive-lock" in header.features,
        problem=problem,
        write_refusal=next(_refusals(target, image, found, usable), None),
    )


def watched(path: str, watchers: tuple[str, ...]) -> str | None:
    if not watchers:
        return None
    return (
        f"{path} is in use: it has a watcher at {watchers[0]}; stop the VM or unmap the image "
        f"there, or choose another. A killed program's watch lapses after {WATCH_TIMEOUT_S} s"
    )


def _offered(target: Target, pool: str) -> TargetFacts:
    return TargetFacts(
        target.path,
        target.writable,
        "rbd",
        sector_bytes=SMALLEST_SECTOR,
        direct=True,
        discards=True,
        shared=target.shared,
        pool=pool,
    )


def _refusals(target: Target, image: Image, found: Found, usable: int) -> Iterator[str]:
    path, header, marker = target.path, found.header, found.valid_marker
    if not target.writable:
        return
    if in_use := watched(path, found.watchers):
        yield in_use
    for name, holder in found.locks:
        # A killed fio leaves librbd's own lock, which the next writer breaks.
        if not (name.startswith("auto ") and marker and found.interrupted):
            yield (
                f"{path} is locked by {holder}; choose another image, or if nothing uses it any "
                f"more, remove the lock (see `rbd lock ls {image}`)"
            )
    if header.snapshots:
        yield (
            f"{path} has snapshots, or clones that keep one; choose another image, or remove them "
            f"(see `rbd snap ls --all {image}`)"
        )
    if header.parent:
        yield f"{path} is a clone of {header.parent}; choose another image, or flatten it"
    if header.migrating:
        yield (
            f"{path} is being migrated; choose another image, or finish that (see `rbd status "
            f"{image}`)"
        )
    if target.shared and "exclusive-lock" in header.features:
        yield (
            f"{path} is shared, but its feature exclusive-lock makes writers take turns; disable "
            "that, or let iofleet make the image"
        )
    cleared = marker is not None and (marker.made or usable <= marker.cleared_bytes)
    if cleared or found.empty or target.destroy_existing_data:
        return
    if found.own_marker and not marker:
        yield f"{path} was written or resized by something else since iofleet wrote it; {_DESTROY}"
    elif found.survey.saw_data:
        yield f"{path} holds data that is not iofleet's; {_DESTROY}"
    else:
        yield f"{path} could not be proven empty, and may hold somebody's data; {_DESTROY}"


def _sectors(sectors: list[tuple[int, str]]) -> Observations:
    return Observations({"sector_at": [f"{offset} {text}" for offset, text in sectors]})
