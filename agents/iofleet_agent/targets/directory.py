"""A directory, perhaps on a mount that many workers share, where each makes a file of its own."""

from __future__ import annotations

from pathlib import Path

from iofleet_agent.config import Target, Worker, scratch_path
from iofleet_agent.contract.document import Node
from iofleet_agent.targets.kind import flag, parse_target_size
from iofleet_agent.targets.path import PathKind, parse_path


class DirectoryKind(PathKind):
    """Once it is named, the file is a path like any other."""

    @staticmethod
    def read(node: Node, worker: Worker, folder: Path) -> Target:
        entries = node.mapping(("directory", "size", "writable", "destroy_existing_data"))
        if "size" not in entries:
            raise node.error("a directory needs the size of the file to make there; add size: 4GiB")
        if not flag(entries, "writable"):
            raise node.error(
                'iofleet makes a file in a directory, which needs "writable: true"; add that, or '
                "name an existing file with path:"
            )
        start = None if worker.server else folder
        directory = entries["directory"].parse(lambda text: _parse_directory(text, start))
        return Target(
            # HostConfig adds the cluster, which a worker doesn't know.
            scratch_path(directory, "", worker.host, worker.name),
            writable=True,
            size_bytes=entries["size"].parse(parse_target_size),
            destroy_existing_data=flag(entries, "destroy_existing_data"),
            directory=directory,
        )


def _parse_directory(text: str, start: Path | None) -> str:
    if not text:
        raise ValueError("is empty; name one, as in /mnt/bench")
    return parse_path(f"{text}/file", start).removesuffix("/file")
