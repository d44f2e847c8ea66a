"""The kinds of back end, by their names in a workers file."""

from __future__ import annotations

from iofleet_agent.back_ends.ceph import Ceph
from iofleet_agent.back_ends.kind import BackEnd
from iofleet_agent.back_ends.md import Md

BACK_ENDS: dict[str, type[BackEnd]] = {
    "ceph": Ceph,
    "md": Md,
}
