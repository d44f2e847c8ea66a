"""The zip file: its manifest, its checksums and its limits."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import NoReturn, TypeVar, cast

from pydantic import BaseModel, ValidationError

from iofleet.errors import InputError
from iofleet_agent.contract import VERSION

FORMAT = "iofleet-archive"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
MAX_MEMBERS = 100_000
MAX_UNPACKED_BYTES = 4 * 2**30
# Of what is parsed in one piece: a JSON file, or a line of a JSON Lines file.
MAX_DOCUMENT_BYTES = 64 * 2**20
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)
M = TypeVar("M", bound=BaseModel)


class Label(BaseModel):
    """The part of a manifest that no version may change."""

    format: str
    version: int
    iofleet_version: str = "unknown"


class Manifest(Label):
    campaign_id: str
    sha256: dict[str, str]


class Writer:
    def __init__(self, campaign_id: str) -> None:
        self._buffer = io.BytesIO()
        self._zip = zipfile.ZipFile(self._buffer, "w")
        self._manifest = Manifest(
            format=FORMAT,
            version=FORMAT_VERSION,
            iofleet_version=VERSION,
            campaign_id=campaign_id,
            sha256={},
        )

    def text(self, name: str, parts: Iterable[str]) -> None:
        # Undated, so that the same campaign gives the same bytes.
        member, digest = zipfile.ZipInfo(name), hashlib.sha256()
        member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o100644 << 16
        with self._zip.open(member, "w") as file:
            for part in parts:
                data = part.encode(errors="replace")
                digest.update(data)
                file.write(data)
        self._manifest.sha256[name] = digest.hexdigest()

    def document(self, name: str, value: object) -> None:
        self.text(name, [json.dumps(value, indent=1), "\n"])

    def lines(self, name: str, records: Iterable[BaseModel]) -> None:
        self.text(name, (json.dumps(each.model_dump()) + "\n" for each in records))

    def finish(self) -> bytes:
        self.document(MANIFEST, self._manifest.model_dump())
        self._zip.close()
        return self._buffer.getvalue()


class Reader:
    """Once it is made, the limits hold and every member matches its checksum."""

    def __init__(self, data: bytes, source: str) -> None:
        self.source = source
        with self._unpacking("its directory"):
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._check_limits()
        self.manifest = self._read_manifest()
        for name, digest in self.manifest.sha256.items():
            with self._unpacking(name), self._zip.open(self._member(name)) as file:
                found = hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256")
            if found.hexdigest() != digest:
                self.refuse(f"{name} doesn't match its checksum")

    def refuse(self, reason: str) -> NoReturn:
        raise InputError(
            f"{self.source}: the archive is damaged or was edited ({reason}); export it again"
        ) from None

    def document(self, name: str, shape: type[M]) -> M:
        return self._parse(self._whole(self._listed(name)), name, shape)

    def lines(self, name: str, shape: type[M]) -> Iterator[M]:
        with self._unpacking(name), self._zip.open(self._listed(name)) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_DOCUMENT_BYTES), b""), 1):
                yield self._parse(line, f"{name}:{number}", shape)

    def _check_limits(self) -> None:
        """zipfile never unpacks more of a member than the directory declares."""
        members = self._zip.infolist()
        if len(members) > MAX_MEMBERS:
            raise InputError(
                f"{self.source}: it has {len(members):,} members; the limit is {MAX_MEMBERS:,}"
            )
        if (size := sum(member.file_size for member in members)) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{self.source}: it unpacks to {size:,} bytes; the limit is "
                f"{MAX_UNPACKED_BYTES >> 30} GiB"
            )
        if len(set(self._zip.namelist())) < len(members):
            self.refuse("two members have one name")

    def _read_manifest(self) -> Manifest:
        stranger = InputError(
            f"{self.source}: this zip file is not an iofleet archive; unpack it and import the "
            "results in it"
        )
        if MANIFEST not in self._zip.namelist():
            raise stranger
        data = self._whole(MANIFEST)
        if FORMAT.encode() not in data:
            raise stranger
        label = self._parse(data, MANIFEST, Label)
        if label.version > FORMAT_VERSION:
            raise InputError(
                f"{self.source}: archive version {label.version}, from iofleet "
                f"{label.iofleet_version[:40]}, is newer than iofleet {VERSION} reads (version "
                f"{FORMAT_VERSION}); upgrade iofleet"
            )
        if label.format != FORMAT or label.version < 1:
            self.refuse(f"{MANIFEST} names no known format")
        return self._parse(data, MANIFEST, Manifest)

    def _listed(self, name: str) -> str:
        if name not in self.manifest.sha256:
            self.refuse(f"the manifest lacks {name}")
        return name

    def _member(self, name: str) -> zipfile.ZipInfo:
        try:
            member = self._zip.getinfo(name)
        except KeyError:
            self.refuse(f"{name} is missing")
        # zipfile puts no bound on what one read of the other methods unpacks.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            self.refuse(f"{name} is neither stored nor deflated")
        return member

    def _whole(self, name: str) -> bytes:
        member = self._member(name)
        if member.file_size > MAX_DOCUMENT_BYTES:
            self.refuse(f"{name} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
        with self._unpacking(name), self._zip.open(member) as file:
            return file.read(MAX_DOCUMENT_BYTES)

    def _parse(self, data: bytes, where: str, shape: type[M]) -> M:
        try:
            return shape.model_validate(json.loads(data))
        except ValidationError as problem:
            self.refuse(f"{where}: {first_fault(problem)}")
        except (ValueError, RecursionError):
            self.refuse(f"{where} is not JSON, or is nested too deeply")

    @contextlib.contextmanager
    def _unpacking(self, what: str) -> Iterator[None]:
        try:
            yield
        except _ZIP_FAULTS:
            self.refuse(f"{what} can't be unpacked")


def first_fault(problem: ValidationError) -> str:
    first = problem.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
