from __future__ import annotations

import posixpath
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from iofleet.api.context import VIEWER
from iofleet.importers.job_files.conversion import Conversion, convert
from iofleet.importers.job_files.model import Choices
from iofleet.model.values import PRINTABLE

router = APIRouter(prefix="/workloads", tags=["workloads"])

_Word = Annotated[str, Field(pattern=PRINTABLE, max_length=1000)]


class Workload(BaseModel):
    text: str = Field(
        description="fio commands, a fio job file or an Iometer .icf file.",
        examples=["[read]\nrw=randread\nbs=${BS}\nioengine=libaio\niodepth=16\nruntime=60\n"],
    )
    filename: str = Field("job", pattern=PRINTABLE, min_length=1, max_length=255)
    variables: dict[_Word, _Word] = Field(
        {}, max_length=200, description="As `--set`.", examples=[{"BS": "4k"}]
    )
    sections: list[_Word] = Field([], max_length=200, description="As `--section`.")
    ignore: list[_Word] = Field([], max_length=200, description="As `--ignore`.")
    includes: dict[_Word, str] = Field(
        {}, max_length=200, description="By relative path, the files that the text names."
    )


@router.post("", summary="Turn fio commands or a job file into a spec", dependencies=[VIEWER])
def convert_workload(workload: Workload) -> Conversion:
    def included(path: str) -> bytes:
        text = workload.includes.get(posixpath.normpath(path))
        if text is None:
            raise ValueError("was not sent with the text; send it too, or paste it in")
        return text.encode(errors="replace")

    choices = Choices(workload.variables, workload.sections, workload.ignore)
    name = posixpath.basename(workload.filename) or "job"
    return convert(workload.text.encode(errors="replace"), name, choices, included)
