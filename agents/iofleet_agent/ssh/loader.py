"""The first code that runs on a host. It is sent as text, and takes in the one-file agent.

The agent's file has no name on the host, so it goes with the process, however that ends.
"""

import gc
import importlib.util
import json
import os
import signal
import sys
import zipimport
from typing import IO, Any

# Whatever the login shell's start-up files print comes before it.
GREETING = b"iofleet-agent-greets "
# Nothing else would end this process if the connection died during the copy.
_COPY_S = 300


class _Importer(zipimport.zipimporter):
    def get_filename(self, fullname: str) -> str:
        """zipimport's own compiles the module to find its name, which doubles the start's cost."""
        stem = f"{self.archive}/{self.prefix}{fullname.rpartition('.')[2]}"
        return f"{stem}/__init__.py" if self.is_package(fullname) else f"{stem}.py"


def _machine() -> list[object]:
    """Containers share a boot id, but not their namespaces."""
    with open("/proc/sys/kernel/random/boot_id") as boot:  # noqa: PTH123 (pathlib loads slowly)
        spaces = (os.stat(f"/proc/self/ns/{kind}").st_ino for kind in ("mnt", "net"))  # noqa: PTH116
        return [boot.read(), *spaces]


def _nameless_file() -> IO[bytes]:
    try:
        return os.fdopen(os.memfd_create("iofleet-agent"), "wb")
    except (AttributeError, OSError):
        import tempfile

        return tempfile.TemporaryFile()


def main() -> None:
    if sys.platform != "linux":
        sys.exit(f"iofleet's agent needs Linux, and this is {sys.platform}")
    # No child, and no stray print, may touch the connection.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.alarm(_COPY_S)
    facts = {"machine": _machine(), "bytecode": importlib.util.MAGIC_NUMBER.hex()}
    outgoing.write(b"\n" + GREETING + json.dumps(facts).encode() + b"\n")
    outgoing.flush()
    start: dict[str, Any] = {"kind": "ping"}
    while start["kind"] == "ping":
        start = json.loads(incoming.readline() or '{"kind": "end"}')
    if start["kind"] != "start" or len(packed := incoming.read(start["size"])) != start["size"]:
        return
    signal.alarm(0)
    with _nameless_file() as file:
        file.write(packed)
        file.flush()
        # Not /proc/self: an action's keeper is another process, and imports from here too.
        sys.path.insert(0, f"/proc/{os.getpid()}/fd/{file.fileno()}")
        sys.path_hooks.insert(0, _Importer)
        # Modules live to the end, so a search for garbage among them is wasted.
        gc.disable()
        from iofleet_agent.ssh.session import serve

        gc.freeze()
        gc.enable()
        # Threads still wait on the connection, which an orderly exit would trip over.
        os._exit(serve(start, incoming, outgoing))


if __name__ == "__main__":
    main()
