"""The table of target kinds."""

from iofleet_agent.drivers.spdk.target_kind import SpdkKind
from iofleet_agent.targets.directory import DirectoryKind
from iofleet_agent.targets.kind import TargetKind
from iofleet_agent.targets.path import PathKind
from iofleet_agent.targets.rbd.kind import RbdKind

# By the key that names one in the workers file.
KINDS: dict[str, type[TargetKind]] = {
    "path": PathKind,
    "directory": DirectoryKind,
    "rbd": RbdKind,
    "spdk": SpdkKind,
}
