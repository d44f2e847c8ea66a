"""File systems in memory that a test can fill to the last byte."""

import contextlib
import errno
from dataclasses import dataclass
from pathlib import Path

from tests.support.disks import require_root, run


@dataclass(frozen=True)
class SmallDisk:
    folder: Path

    def fill(self):
        """It may be called again, to take what has been freed since."""
        with (self.folder / "ballast").open("ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(2**20))
            except OSError as problem:
                if problem.errno != errno.ENOSPC:
                    raise

    def make_room(self):
        (self.folder / "ballast").unlink()


@contextlib.contextmanager
def small_disk(folder, size_mib):
    require_root()
    folder.mkdir()
    run("mount", "-t", "tmpfs", "-o", f"size={size_mib}m,mode=755", "iofleet-test", folder)
    try:
        yield SmallDisk(folder)
    finally:
        run("umount", "--lazy", folder)
