"""What another account of this machine can do to the servers that a test started."""

import os
import pwd
import warnings

from iofleet_agent.drivers.wire import payloads
from iofleet_agent.drivers.wire.client import exchange
from tests.support.disks import require_root


def as_nobody(function, *arguments):
    """Calls it in a child without privileges. Gives "done", or else its error in words."""
    require_root()
    nobody = pwd.getpwnam("nobody")
    # The checkout may be out of that account's reach.
    payloads.layouts()
    "".encode("idna")
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            os.setgroups([])
            os.setgid(nobody.pw_gid)
            os.setuid(nobody.pw_uid)
            try:
                function(*arguments)
                os.write(writing, b"done")
            except Exception as error:
                os.write(writing, str(error).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as answer:
        said = answer.read()
    os.waitpid(child, 0)
    return said


def overwrite(address, path):
    """Has the fio server write over the start of the file."""
    exchange(address, f"[write]\nfilename={path}\nrw=write\nbs=8\nsize=8\n", [], 60)
