"""Which files a fio job loads, and which bytes of each, as fio's `filesetup.c` works them out."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, replace

from iofleet.importers.job_files.fio_settings import FioJob
from iofleet.importers.job_files.model import DraftTest
from iofleet_agent.contract.options import WRITE_PATTERNS, pattern_of

# Bytes, or a percentage such as "25%".
Amount = int | str
_OWN_NAME = "$jobname.$jobnum.$filenum"


@dataclass(frozen=True)
class Extent:
    """`jobs` jobs that go over `size` each, the first from `offset` and the others `step` apart."""

    jobs: int
    offset: Amount = 0
    # 0 is all that follows the offset.
    size: Amount = 0
    # None for jobs that have a file each, of a size that is not known.
    step: Amount | None = 0


@dataclass(frozen=True)
class Use:
    """What the jobs of one section do with one file, or with a file each in one folder."""

    # What a target could stand for: a named file, or the folder of the files that fio names.
    place: str
    file: str
    extent: Extent
    file_each: bool = False


def paths_of(job: FioJob) -> list[str]:
    return [*_split(job.text("directory")), *_named_files(job)]


def writes_new_files(job: FioJob) -> bool:
    """fio fills a file that it makes only for a job that reads, or with `overwrite`."""
    named = _named_files(job)
    on_devices = bool(named) and all(name.startswith(("/dev/", "\\\\.\\")) for name in named)
    if on_devices or job.text("ioengine") in ("rbd", "null") or job.flag("overwrite"):
        return False
    return pattern_of(job.text("rw")) in WRITE_PATTERNS


def _split(text: str) -> list[str]:
    """A drive letter's colon parts nothing, even where it was left unescaped."""
    names = re.sub(r"(^|:)([A-Za-z]):(?=\\)", r"\1\2\\:", text)
    return [name.replace("\\:", ":") for name in re.split(r"(?<!\\):", names) if name]


def _named_files(job: FioJob) -> list[str]:
    """Each `filename` adds to those before it, even to a global one. A job may name a device."""
    if job.text("ioengine") == "rbd" and job.text("rbdname"):
        return [posixpath.join(job.text("pool"), job.text("rbdname"))]
    named = [n for s in job.settings if s.name == "filename" for n in _split(s.value or "")]
    return named or [name for name in [job.section.name] if name.startswith("/dev/")]


def uses_of(job: FioJob, load: DraftTest) -> list[Use]:
    """Several named files are gone round by all the jobs. Several folders are dealt out to them."""
    folders, files = _split(job.text("directory")) or [""], _named_files(job)
    jobs = max(1, job.number("numjobs", 1))
    if (len(files) or job.number("nrfiles", 1)) > 1 and pattern_of(load.values["rw"]) == "rw":
        load.notes.append(
            "With several files, fio leaves one when its reads or its writes reach the end. Here "
            "both go over all of the range."
        )
    if files:
        if len({each.value for each in job.settings if each.name == "filename"}) > 1:
            load.notes.append(
                f"fio adds each filename to those before, so {job.name} has them all."
            )
        extent = _extent(job, load, jobs, len(files), 1)
        paths = (posixpath.normpath(posixpath.join(folders[0], name)) for name in files)
        return [Use(path, path, extent) for path in paths]
    count = max(1, job.number("nrfiles", 1))
    if count > 1:
        load.notes.append(
            f"nrfiles={count}: one target stands for all of a job's files, so the file system has "
            "fewer to open and lock."
        )
    name = (job.text("filename_format") or _OWN_NAME).replace("$jobname", job.section.name)
    extent, file_each = _extent(job, load, jobs, 1, count), "$jobnum" in name
    if file_each and extent.step and jobs > 1:
        load.notes.append("Left out offset_increment: each of the jobs has a file of its own.")
    dealt = [posixpath.normpath(folder) for folder in folders]
    shares = dict.fromkeys(dealt[:jobs], 0)
    for number, folder in enumerate(dealt[:jobs]):
        shares[folder] += len(range(number, jobs, len(dealt)))
    if not file_each and max(shares.values()) > 1:
        load.notes.append(
            f"Of numjobs={jobs}, only one job runs in each folder, as in fio: filename_format has "
            "no $jobnum, so fio gives the others no file."
        )
        shares = dict.fromkeys(shares, 1)
    return [
        Use(folder, posixpath.join(folder, name), replace(extent, jobs=share), file_each)
        for folder, share in shares.items()
    ]


def _amount(job: FioJob, name: str) -> Amount:
    share = re.fullmatch(r"([0-9]{1,3})%", job.text(name))
    if not share:
        return job.number(name)
    return f"{int(share[1])}%" if int(share[1]) not in (0, 100 if name == "size" else 0) else 0


def _extent(job: FioJob, load: DraftTest, jobs: int, named: int, own: int) -> Extent:
    """In one of the `named` files, or in a job's `own` files as if they were one."""
    offset, size = _amount(job, "offset"), _amount(job, "size")
    step = _amount(job, "offset_increment") if jobs > 1 else 0
    each_file = job.last("filesize")
    if not each_file:
        if step and not size:
            load.notes.append(_SHORTER)
        return Extent(jobs, offset, size // named if isinstance(size, int) else size, step)
    if re.search(r"[-:]", each_file.value or "") and "(" not in (each_file.value or ""):
        raise each_file.refusal("gives files random sizes, which targets don't have")
    whole = each_file.number()
    start, apart = _bytes(offset, whole), _bytes(step, whole)
    span = whole - start - apart * (jobs - 1)
    if span <= 0:
        raise each_file.refusal("leaves nothing beyond the offset")
    if isinstance(size, str):
        return Extent(jobs, start, min(span, _bytes(size, whole)) * own, apart)
    if size and size != whole * named * own:
        load.notes.append(
            f"size is taken from {each_file.text}, which is what fio ranges over; "
            f"size={job.text('size')[:80]} only bounds the amount of I/O."
        )
    if apart:
        load.notes.append(_SHORTER)
    return Extent(jobs, start, span * own, apart)


_SHORTER = (
    "In fio, each job goes from its own offset to the end. Here all have the length of the last, "
    "so the others stop short of the end."
)


def _bytes(amount: Amount, whole: int) -> int:
    """A percentage comes to whole pages, as direct I/O needs."""
    if isinstance(amount, int):
        return amount
    return whole * int(amount[:-1]) // 100 // 4096 * 4096
