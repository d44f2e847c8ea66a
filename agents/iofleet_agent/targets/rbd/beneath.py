"""Adds to a path's facts what Ceph knows of the image beneath it."""

from __future__ import annotations

import logging
import os
from dataclasses import replace
from pathlib import Path

from iofleet_agent.back_ends.ceph_commands import CephError
from iofleet_agent.config import Worker
from iofleet_agent.contract.messages import TargetFacts, WorkerFacts
from iofleet_agent.host.files import text
from iofleet_agent.targets.rbd import attachments
from iofleet_agent.targets.rbd import image as images
from iofleet_agent.targets.rbd.attachments import Attachment
from iofleet_agent.threads import map_at_once

log = logging.getLogger(__name__)


class ImagesBeneath:
    """Only an inspection asks Ceph, so a slow cluster delays no load. It may fail to answer."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        # The cluster's fsid and the image's id, as last inspected.
        self._known: dict[Attachment, tuple[str, str]] = {}
        # The names of the workers that run on this kernel.
        self._here: set[str] = set()

    def inspected(self, worker: Worker, facts: WorkerFacts) -> WorkerFacts:
        if facts.machine and facts.machine == text(self._root / "proc/sys/kernel/random/boot_id"):
            self._here.add(worker.name)
        else:
            self._here.discard(worker.name)
        if not self._applies(worker):
            return facts
        return replace(facts, targets=map_at_once(lambda t: self._asked(worker, t), facts.targets))

    def placed(self, worker: Worker, facts: TargetFacts) -> TargetFacts:
        return self._with_places(facts, self._attachment(worker, facts))

    def _applies(self, worker: Worker) -> bool:
        is_ceph = worker.back_end is not None and worker.back_end.kind == "ceph"
        return is_ceph and (worker.server is None or worker.name in self._here)

    def _attachment(self, worker: Worker, facts: TargetFacts) -> Attachment | None:
        if worker.back_end is None or not self._applies(worker):
            return None
        if facts.kind == "block" and facts.device:
            return attachments.of_device(self._root, facts.device, worker.back_end)
        if facts.kind == "file":
            return attachments.of_file(self._root, os.path.realpath(facts.path), worker.back_end)
        return None

    def _with_places(self, facts: TargetFacts, found: Attachment | None) -> TargetFacts:
        if found is None:
            return facts
        fsid, image_id = self._known.get(found, (found.fsid, found.image_id))
        if fsid is None:
            return facts
        end = found.offset + (facts.size_bytes or 0)
        places = found.image.places(fsid, image_id, found.offset, end)
        return replace(facts, places=[*places, *facts.places])

    def _asked(self, worker: Worker, facts: TargetFacts) -> TargetFacts:
        if (found := self._attachment(worker, facts)) is None:
            return facts
        try:
            facts = self._with_contents(facts, found)
        except CephError as problem:
            log.warning("the image beneath %s is not known: %s", facts.path, problem)
        return self._with_places(facts, found)

    def _with_contents(self, facts: TargetFacts, found: Attachment) -> TargetFacts:
        header = images.header_of(found.image)
        seen = header and images.survey(found.image, header)
        if not (
            header
            and seen
            and header.size_bytes // 512 == found.size_bytes // 512
            and found.image_id in (None, header.id)
            and found.fsid in (None, seen.fsid)
        ):
            # Its name stands for another image by now, or in this cluster.
            self._known.pop(found, None)
            return facts
        self._known[found] = seen.fsid, header.id
        end = found.offset + (facts.size_bytes or 0)
        unwritten = images.unwritten_bytes(found.image, header, seen, found.offset, end)
        return replace(
            facts,
            pool=header.data_pool,
            unwritten_bytes=unwritten,
            filled=facts.filled and not unwritten,
        )
