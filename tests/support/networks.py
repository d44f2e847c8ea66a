"""Two network namespaces with a cable between them. The machine's own is never changed."""

import contextlib
import ctypes
import os
import uuid
from dataclasses import dataclass
from pathlib import Path

from tests.support.disks import require_root, run, system_program

_CLONE_NEWNET = 0x40000000
_DROP_ALL = (
    "add table inet cut; "
    "add chain inet cut in { type filter hook input priority 0; }; "
    "add chain inet cut out { type filter hook output priority 0; }; "
    "add rule inet cut in iifname cable drop; add rule inet cut out oifname cable drop"
)


@dataclass(frozen=True)
class Machine:
    namespace: str
    address: str

    @contextlib.contextmanager
    def entered(self):
        """This thread's new sockets and processes belong to it."""
        with Path("/proc/thread-self/ns/net").open() as home:
            with Path("/run/netns", self.namespace).open() as away:
                _join(away)
            try:
                yield
            finally:
                _join(home)

    @contextlib.contextmanager
    def cut_off(self):
        """Packets vanish, so neither end gets an error."""
        nft = ("ip", "netns", "exec", self.namespace, system_program("nft"))
        run(*nft, _DROP_ALL)
        try:
            yield
        finally:
            run(*nft, "delete table inet cut")


def _join(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def two_machines():
    require_root()
    pair = [Machine(f"iofleet-test-{uuid.uuid4().hex[:8]}", f"192.0.2.{n}") for n in (1, 2)]
    with contextlib.ExitStack() as stack:
        for machine in pair:
            run("ip", "netns", "add", machine.namespace)
            stack.callback(run, "ip", "netns", "delete", machine.namespace)
        peer = ("peer", "name", "cable", "netns", pair[1].namespace)
        run("ip", "-n", pair[0].namespace, "link", "add", "cable", "type", "veth", *peer)
        for machine in pair:
            ip = ("ip", "-n", machine.namespace)
            run(*ip, "address", "add", f"{machine.address}/24", "dev", "cable")
            for interface in ("lo", "cable"):
                run(*ip, "link", "set", interface, "up")
        yield pair
