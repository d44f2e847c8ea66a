"""Maps a fio job's files, and the part of them that it loads, onto each of the fleet's targets."""

from __future__ import annotations

import re

from iofleet.importers.job_files.fio_settings import FioJob, JobOption
from iofleet.importers.job_files.model import DraftTest, size_text


def files_of(job: FioJob) -> list[str]:
    """A drive letter's colon parts nothing, even where it was left unescaped."""
    names = re.sub(r"(^|:)([A-Za-z]):(?=\\)", r"\1\2\\:", job.text("filename"))
    return [name.replace("\\:", ":") for name in re.split(r"(?<!\\):", names) if name]


def place_range(job: FioJob, load: DraftTest, sections: int) -> None:
    """`sections` of this job run at once on the same files, or in the same folder."""
    files, clones = files_of(job), job.number("numjobs", 1)
    jobs = load.values["numjobs"] = clones * sections
    offset, size = _offset(job), _size(job, load, files, clones)
    is_random = str(load.values["rw"]).startswith("rand")
    apart = not files
    if (increment := job.last("offset_increment")) and clones > 1 and increment.value != "0":
        if apart or sections > 1 or len(files) > 1 or not _tiles(job, increment, size, clones):
            raise increment.refusal("doesn't give the jobs adjoining regions of their size")
        apart = True
    if jobs > 1 and apart:
        whole = f"size is their sum, {jobs} × {size_text(size)}" if size else "they share a target"
        how = "each ranges over all of it" if is_random else "each has a region of it"
        load.notes.append(f"fio gives {jobs} jobs a file or region each. Here {whole}, and {how}.")
        size *= jobs
    elif jobs > 1 and not is_random:
        load.notes.append(
            f"In fio the {jobs} sequential jobs go over the same blocks. Here each has a region "
            "of its own, so that no cache serves one from another's I/O."
        )
    if len(files) > 1:
        depth = load.values["iodepth"]
        load.notes.append(
            f"In fio, {jobs} job(s) of depth {depth} go round {len(files)} files and share size "
            f"among them. Here every target gets that many jobs, and any rate, so {len(files)} "
            f"targets have {len(files)} times the load. For fio's total, replace iodepth and "
            f"numjobs with concurrency: {jobs * int(str(depth))}."
        )
    elif not files and job.number("nrfiles", 1) > 1:
        load.notes.append(
            f"nrfiles={job.number('nrfiles')}: one target stands for all of a job's files, so "
            "the file system has fewer to open and lock."
        )
    load.values |= {"offset": size_text(offset)} if offset else {}
    load.values |= {"size": size_text(size)} if size else {}


def _percent(setting: JobOption | None) -> int | None:
    match = re.fullmatch(r"([0-9]{1,3})%", setting.value or "") if setting else None
    return int(match[1]) if match else None


def _offset(job: FioJob) -> int:
    setting = job.last("offset")
    if setting and _percent(setting):
        raise setting.refusal("is a share of the device, and a spec takes bytes")
    return 0 if _percent(setting) == 0 else job.number("offset")


def _size(job: FioJob, load: DraftTest, files: list[str], clones: int) -> int:
    """What one job covers on one target, or 0 for all of it."""
    size, each_file = job.last("size"), job.last("filesize")
    if each_file:
        if re.search(r"[-:]", each_file.value or "") and "(" not in (each_file.value or ""):
            raise each_file.refusal("gives files random sizes, which targets don't have")
        if size and size.value != each_file.value:
            load.notes.append(
                f"size is taken from {each_file.text}, which is what fio ranges over; "
                f"{size.text} only bounds the amount of I/O."
            )
        span = each_file.number() - _offset(job)
        if span <= 0:
            raise each_file.refusal("leaves nothing beyond the offset")
        return span * (1 if files else job.number("nrfiles", 1))
    share = _percent(size)
    if size and share is not None:
        tiled = share * clones == 100 and _percent(job.last("offset_increment")) == share
        if share != 100 and not tiled:
            raise size.refusal("is a share of the device, and a spec takes bytes, or all of it")
        return 0
    return job.number("size") // max(1, len(files))


def _tiles(job: FioJob, increment: JobOption, size: int, clones: int) -> bool:
    share = _percent(increment)
    if share is None:
        return increment.number() == size
    return not size and share * clones == 100 and _percent(job.last("size")) == share
