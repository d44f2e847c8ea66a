"""Images that fio reaches through librbd. What iofleet knows of one is in the image's marker."""

from __future__ import annotations

import contextlib
import json
import re
import threading
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import sleep

from iofleet_agent.back_ends.ceph_commands import CephError, run
from iofleet_agent.clock import steady_s
from iofleet_agent.config import Target, Worker
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.drivers import RBD
from iofleet_agent.contract.messages import Assignment, Space, TargetFacts, WorkerFacts
from iofleet_agent.contract.units import format_size
from iofleet_agent.drivers.base import Extent
from iofleet_agent.drivers.rbd import login_of
from iofleet_agent.guard import fio_probe
from iofleet_agent.guard.consents import RefusalError, refuse, select
from iofleet_agent.guard.inspection import TargetState, machine_facts
from iofleet_agent.guard.ledger import Ledger
from iofleet_agent.guard.observations import Observations, observe
from iofleet_agent.guard.target_facts import SMALLEST_SECTOR
from iofleet_agent.targets.kind import TargetKind, destroys, flag, parse_target_size
from iofleet_agent.targets.rbd import image as images
from iofleet_agent.targets.rbd import rules
from iofleet_agent.targets.rbd.image import Header, Image
from iofleet_agent.targets.rbd.rules import MARKER_KEY, Found, Marker
from iofleet_agent.threads import map_at_once

_NAME = r"[A-Za-z0-9_.][A-Za-z0-9_.+-]{0,95}"
_LAPSE_S = rules.WATCH_TIMEOUT_S + 8
# A pool's or an image's own setting outranks the client's.
_CACHES = {"rbd_cache": "false", "rbd_persistent_cache_mode": "disabled"}
_NO_ENGINE = (
    "its fio lacks the rbd engine; install it (fio-engine-rbd on Red Hat; Debian's and Ubuntu's "
    "package fio has it)"
)


@dataclass(frozen=True)
class _ImageState(TargetState):
    # None if it is missing.
    found: Found | None = None


class RbdKind(TargetKind):
    def __init__(self, ledger: Ledger, data_dir: Path) -> None:
        super().__init__(ledger, data_dir)
        # The record of one write may still be under way when the next begins.
        self._marking: dict[Image, threading.Lock] = defaultdict(threading.Lock)
        # Those that a killed fio may have had open since they were last looked at.
        self._abandoned: set[Image] = set()

    @staticmethod
    def read(node: Node, worker: Worker, folder: Path) -> Target:
        entries = node.mapping(("rbd", "writable", "size", "destroy_existing_data", "shared"))
        if worker.server is not None:
            raise node.error(
                "an rbd target can't be on a fio server, whose ceph.conf may lead to another "
                "cluster than the one that the agent checks; run an agent on that machine, or "
                "give the guest the image as a disk and name that with path:"
            )
        login = login_of(worker)
        if login.user and not re.fullmatch(_NAME, login.user):
            raise node.error("fio can't be given the back end's user; use letters, digits and _.+-")
        pool, name = entries["rbd"].parse(_parse_name)
        return Target(
            f"rbd:{pool}/{name}",
            flag(entries, "writable"),
            size_bytes=entries["size"].parse(_parse_size) if "size" in entries else None,
            destroy_existing_data=destroys(entries),
            shared=flag(entries, "shared"),
            kind="rbd",
            location=Image(login, pool, name),
            filename=f"{pool}/{name}",
            engine=RBD.engine,
        )

    @staticmethod
    def identify(worker: Worker, target: Target) -> tuple[Hashable, str]:
        # Between workers it is for the inspection, which knows of `shared`.
        return (worker.name, target.path), f"the target {target.path}"

    def inspect(self, worker: Worker, targets: Sequence[Target]) -> WorkerFacts:
        version, cpus = fio_probe.probe_fio(worker)
        engines = fio_probe.engines(worker)
        facts = machine_facts(worker, observe(worker, [], thorough=True).machine)
        facts = replace(facts, fio_version=version, cpus=cpus, engines=engines)
        if engines and RBD.engine not in engines:
            return replace(facts, problem=_NO_ENGINE)
        states = self._examine(targets, inspecting=True)
        return replace(facts, targets=[each.facts for each in states])

    def guard(
        self, worker: Worker, targets: Sequence[Target], *, thorough: bool
    ) -> list[TargetState]:
        return self._examine(targets, inspecting=False)

    def note_fault(self, targets: Sequence[Target]) -> None:
        self._abandoned.update(map(_image, targets))

    def check_load(self, worker: Worker, assignment: Assignment, targets: Sequence[Target]) -> None:
        for job in assignment.jobs:
            if job.options.get("ioengine") != RBD.engine:
                raise RefusalError("this worker runs only ioengine rbd; leave ioengine out")
            if names := RBD.unsupported(job.options):
                raise RefusalError(f"{RBD.name} can't do {', '.join(names)}; remove that")
        refuse(map_at_once(_cache_problem, targets))

    def extents(self, worker: Worker, states: Sequence[TargetState]) -> list[Extent]:
        return [
            Extent(s.facts.path, s.facts.size_bytes or 0, SMALLEST_SECTOR, True) for s in states
        ]

    def begin_write(self, worker: Worker, states: Sequence[TargetState], action: str) -> None:
        if action != "load":
            # One worker does this for all, so even a shared image should have no watcher.
            found = {each.facts.path: _found(each) for each in states}
            refuse(rules.watched(path, each.watchers) for path, each in found.items() if each)

        def begin(state: TargetState) -> None:
            image = _image_at(worker, state.facts.path)
            with self._marking[image]:
                marker = _prepare(image, state, action)
                _mark(image, marker if action == "load" else replace(marker, filled_bytes=0))

        map_at_once(begin, states)

    def forget_fill(self, worker: Worker, states: Sequence[TargetState]) -> None:
        def forget(state: TargetState) -> None:
            image = _image_at(worker, state.facts.path)
            with self._marking[image]:
                if marker := _marker(image):
                    _mark(image, replace(marker, filled_bytes=0))

        map_at_once(forget, states)

    def record_fill(
        self, worker: Worker, states: Sequence[TargetState], filled_bytes: Mapping[str, int]
    ) -> None:
        def record(state: TargetState) -> None:
            image = _image_at(worker, state.facts.path)
            if (marker := _marker(image)) is None:
                raise CephError(f"{state.facts.path} has lost its marker; see what else uses it")
            _mark(image, replace(marker, filled_bytes=filled_bytes[state.facts.path]))

        map_at_once(record, states)

    def end_write(self, worker: Worker, states: Sequence[TargetState]) -> None:
        """If this fails, the images are judged by their data alone."""

        def record(state: TargetState) -> None:
            image = _image_at(worker, state.facts.path)
            with self._marking[image]:
                if (header := images.header_of(image)) and (marker := _marker(image)):
                    _mark(image, replace(marker, digest=images.survey(image, header).digest))

        # Another worker may still be writing to a shared image.
        map_at_once(record, [each for each in states if not each.facts.shared])

    def discard(self, worker: Worker, ranges: Mapping[str, Sequence[object]]) -> list[Observations]:
        def one_round(path: str) -> Observations:
            image_id, start, end, _, round_s = map(str, ranges[path])
            image = _image_at(worker, path)
            reached = images.discard(image, image_id, int(start), int(end), int(round_s))
            return Observations({"reached": [str(reached)]})

        return map_at_once(one_round, list(ranges))

    def _examine(self, targets: Sequence[Target], *, inspecting: bool) -> list[TargetState]:
        give_up_s = steady_s() + _LAPSE_S

        def examine(target: Target) -> TargetState:
            try:
                return self._state(target, inspecting, give_up_s)
            except CephError as problem:
                why = (
                    f"{target.path} can't be checked ({problem}); check its pool, and conf and "
                    "user under back_end in the workers file"
                )
                return _ImageState(TargetFacts(target.path, target.writable, problem=why), 0, "")

        return _with_room(map_at_once(examine, targets))

    def _state(self, target: Target, inspecting: bool, give_up_s: float) -> TargetState:
        image = _image(target)
        if (header := images.header_of(image)) is None:
            fsid = images.fsid_of(image)
            facts = rules.describe_missing(target, image, fsid)
            return _ImageState(replace(facts, space=_space(image, fsid, facts, None)), 0, "")
        found = _look(target, header)
        # The workers of a shared image watch it during their loads, but not during an inspection.
        company = target.shared and not inspecting
        if found.watchers and not company and (found.interrupted or image in self._abandoned):
            # It may be our own fio's, which outlasts a kill.
            while _watchers(image) and steady_s() < give_up_s:
                sleep(1)
            header = images.header_of(image) or header
            found = _look(target, header)
        if target.writable:
            self._abandoned.discard(image)
        facts = rules.describe(target, image, replace(found, watchers=()) if company else found)
        facts = replace(facts, space=_space(image, found.survey.fsid, facts, found))
        if inspecting:
            facts = replace(facts, problem=facts.problem or _cache_problem(target))
        return _ImageState(facts, header.size_bytes, header.id, header.id, found=found)


def _look(target: Target, header: Header) -> Found:
    image, offered = _image(target), min(target.size_bytes or header.size_bytes, header.size_bytes)
    # In this order, since another worker of a shared image marks it before it writes.
    survey, marker = images.survey(image, header, offered), _marker(image)
    unwritten = images.unwritten_bytes(image, header, survey, 0, offered)
    found = Found(header, survey, marker, unwritten)
    if not target.writable:
        return found
    empty = not survey.saw_data
    if empty and len(survey.objects) < header.object_count:
        empty = False
        if not (found.valid_marker or target.destroy_existing_data):
            with contextlib.suppress(CephError):
                empty = not images.used_bytes(image)
    locks = tuple((each["id"], each["address"]) for each in image.ask("lock", "ls"))
    return replace(found, empty=empty, watchers=_watchers(image), locks=locks)


def _watchers(image: Image) -> tuple[str, ...]:
    return tuple(each["address"] for each in image.ask("status")["watchers"])


def _marker(image: Image) -> Marker | None:
    # `list` prints nothing at all, even as JSON, for an image without metadata.
    listed = run(image.login, "rbd", "image-meta", "list", str(image), "--format=json")
    return Marker.parse(json.loads(listed.strip() or "{}").get(MARKER_KEY, ""))


def _mark(image: Image, marker: Marker) -> None:
    text = json.dumps(asdict(marker), separators=(",", ":"))
    run(image.login, "rbd", "image-meta", "set", str(image), MARKER_KEY, text)


def _prepare(image: Image, state: TargetState, action: str) -> Marker:
    """Makes or resizes the image for a fill, and gives the marker that it has during the write."""
    found, size = _found(state), state.facts.size_bytes or 0
    if found is None:
        # With exclusive-lock, which is Ceph's default, several jobs would take turns to write.
        run(image.login, "rbd", "create", str(image), f"--size={size}B", "--image-feature=layering")
    header = images.header_of(image)
    if header is None or (found and header.id != found.header.id):
        raise RefusalError(f"{state.facts.path} was removed or replaced just now; try again")
    if found is None:
        return Marker(header.id, size, made=True, cleared_bytes=size)
    if state.facts.ours and action == "fill" and size != header.size_bytes:
        run(image.login, "rbd", "resize", str(image), f"--size={size}B", "--allow-shrink")
        return Marker(header.id, size, made=True, cleared_bytes=size)
    marker = found.valid_marker or Marker(header.id, header.size_bytes, made=False, cleared_bytes=0)
    cleared = max(marker.cleared_bytes, header.size_bytes if found.empty else size)
    return replace(marker, cleared_bytes=min(cleared, header.size_bytes), digest="")


def _cache_problem(target: Target) -> str | None:
    image = _image(target)
    for each in image.ask("config", "image", "list"):
        name, level = each["name"], each["source"]
        if level != "config" and _CACHES.get(name, each["value"]) != each["value"]:
            return (
                f"{target.path} would be served by librbd's cache, which its {level}'s own setting "
                f"turns on; run `rbd config image set {image} {name} {_CACHES[name]}`"
            )
    return None


def _space(image: Image, fsid: str, facts: TargetFacts, found: Found | None) -> Space | None:
    if not facts.writable or facts.filled:
        return None
    needed = facts.size_bytes or 0
    if found:
        # The objects that were looked at stand for the others.
        objects = found.survey.objects
        needed -= sum(objects.values()) * found.header.object_count // max(len(objects), 1)
        needed = max(needed, facts.unwritten_bytes or 0)
    if needed <= 0 or (free := images.free_bytes(image, facts.pool or image.pool)) is None:
        return None
    return Space(f"rbd/{fsid}/{facts.pool}", free, needed)


def _with_room(states: Sequence[TargetState]) -> list[TargetState]:
    """The images of one pool must fit together."""
    spaces = [each.facts.space for each in states if each.facts.space]

    def checked(state: TargetState) -> TargetState:
        facts, space = state.facts, state.facts.space
        if space is None:
            return state
        needed = sum(each.needed_bytes for each in spaces if each.file_system == space.file_system)
        if space.holds(needed):
            return state
        why = (
            f"{facts.path} has no room: the worker's images in the pool {facts.pool} need "
            f"{format_size(needed)} more and a little to spare, and "
            f"{format_size(space.free_bytes)} is free; lower size: or make room"
        )
        # Our own images are filled for any campaign. Another's thin image can be read as it is.
        problem = facts.problem or (why if state.is_scratch else None)
        facts = replace(facts, problem=problem, write_refusal=facts.write_refusal or why)
        return replace(state, facts=facts)

    return [checked(each) for each in states]


def _image(target: Target) -> Image:
    assert isinstance(target.location, Image)
    return target.location


def _image_at(worker: Worker, path: str) -> Image:
    return _image(select(worker, [path])[0])


def _found(state: TargetState) -> Found | None:
    assert isinstance(state, _ImageState)
    return state.found


def _parse_name(text: str) -> tuple[str, str]:
    if "@" in text:
        raise ValueError("names a snapshot, which fio can't open; name an image")
    if text.count("/") == 2:
        raise ValueError(
            "is in a namespace, which fio's rbd engine can't enter; use an image outside it, or "
            "map this one and name its device with path:"
        )
    if not (parts := re.fullmatch(f"({_NAME})/({_NAME})", text)):
        raise ValueError("is not POOL/IMAGE in letters, digits and _ . + -; write rbd/bench01")
    return parts[1], parts[2]


def _parse_size(text: str) -> int:
    if (size := parse_target_size(text)) % SMALLEST_SECTOR:
        raise ValueError(f"is not whole sectors; use a multiple of {SMALLEST_SECTOR}, as in 10GiB")
    return size
