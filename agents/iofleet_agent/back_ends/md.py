"""Linux software RAID, through sysfs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from iofleet_agent.back_ends.kind import BackEnd, Discovery
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState, Pool
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import WorkerFacts
from iofleet_agent.host.drives import device_of, disk_of, runs_here
from iofleet_agent.host.files import names, number, text

_SETTINGS = (
    "level",
    "raid_disks",
    "chunk_size",
    "layout",
    "consistency_policy",
    "bitmap/location",
    "stripe_cache_size",
    "group_thread_cnt",
)
_PARITY = {"raid4": 1, "raid5": 1, "raid6": 2}
_ACTIONS = {
    "resync": "recovering",
    "recover": "recovering",
    "reshape": "recovering",
    "check": "scrubbing",
    "repair": "scrubbing",
}


class Md(BackEnd):
    keys = ("pool",)
    processes = ("md*_raid*",)
    period_s = 1.0
    _arrays: Sequence[Path] = ()

    def describe(self, workers: Sequence[WorkerFacts]) -> Discovery:
        local = [worker for worker in workers if runs_here(self.root, worker)]
        tops = {
            target.path: _topmost(self.root / "sys/dev/block" / (device_of(worker, target) or "-"))
            for worker in local
            for target in worker.targets
        }
        used = {array for arrays in tops.values() for array in arrays}
        # Nothing shows which array holds a guest's disk, or a file system that spans devices.
        guests = len(local) < len(workers)
        assumed = self._assumed(required=not used) if guests or not used else []
        if tops and not (used or guests or self.settings.pool):
            raise IofleetError(
                "no target lies on an MD array, as far as sysfs shows; name theirs as `pool` "
                "under `back_end`, or remove `back_end`"
            )
        self._arrays = _with_nested(sorted(used | set(assumed)))
        facts = BackEndFacts(
            "md",
            id=text(self.root / "proc/sys/kernel/random/boot_id"),
            version=text(self.root / "proc/sys/kernel/osrelease"),
            pools=[
                _pool(array, [path for path in tops if array in tops[path]])
                for array in sorted(used | set(assumed))
            ],
            settings={
                f"{array.name} {name}": value
                for array in self._arrays
                for name in _SETTINGS
                if (value := text(array / "md" / name))
            },
            default_pool=assumed[0].name if len(assumed) == 1 and not used else None,
        )
        if not all(tops.values()) and used:
            return Discovery(facts)
        return Discovery(facts, {array.name: _members(array) for array in self._arrays})

    def read(self, *, after_load: bool) -> BackEndState:
        found: dict[str, list[str]] = {}
        recovery_bytes_per_s = scrubbing = 0
        for array in self._arrays:
            md = array / "md"
            if missing := number(md / "degraded"):
                lack = f"{array.name} lacks {missing} of its {_disks(array)} drives"
                found.setdefault("degraded", []).append(lack)
            action = text(md / "sync_action") or ""
            if condition := _ACTIONS.get(action):
                found.setdefault(condition, []).append(f"{array.name} runs a {action}")
                scrubbing += condition == "scrubbing"
                if condition == "recovering":
                    recovery_bytes_per_s += 1024 * (number(md / "sync_speed") or 0)
            if (state := text(md / "array_state") or "gone") in ("broken", "suspended", "gone"):
                found.setdefault("unhealthy", []).append(f"{array.name} is {state}")
        at = self.now()
        return BackEndState(
            at,
            {condition: ", ".join(words) for condition, words in found.items()},
            {"recovery_bytes_per_s": recovery_bytes_per_s, "scrubbing_parts": scrubbing},
            complete_until_at=at,
        )

    def _assumed(self, *, required: bool) -> list[Path]:
        block = self.root / "sys/block"
        every = [array for name in names(block) if _is_array(array := (block / name).resolve())]
        if pool := self.settings.pool:
            named = [array for array in every if array.name == pool]
            if not named:
                raise IofleetError(f"the host has no array {pool}; correct `pool` under `back_end`")
            return named
        if required and not every:
            raise IofleetError("the host has no MD array; assemble it, or remove `back_end`")
        nested = {lower for array in every for lower in _below(array)}
        return [array for array in every if array not in nested]


def _is_array(disk: Path) -> bool:
    return text(disk / "md/level") is not None


def _topmost(device: Path) -> list[Path]:
    """The device if it is an array, or else the first arrays beneath it."""
    disk = disk_of(device.resolve())
    return [disk] if _is_array(disk) else _below(disk)


def _below(disk: Path) -> list[Path]:
    return [array for name in names(disk / "slaves") for array in _topmost(disk / "slaves" / name)]


def _with_nested(arrays: Sequence[Path]) -> list[Path]:
    lower = [nested for array in arrays for nested in _with_nested(_below(array))]
    return list(dict.fromkeys([*arrays, *lower]))


def _members(array: Path) -> list[str]:
    """Without spares and failed ones, which are idle."""
    members = []
    for name in names(array / "slaves"):
        state = (text(array / "md" / f"dev-{name}" / "state") or "").split(",")
        placed = text(array / "md" / f"dev-{name}" / "slot") != "none" or "journal" in state
        if placed and "faulty" not in state and (dev := text(array / "slaves" / name / "dev")):
            members.append(dev)
    return members


def _disks(array: Path) -> int:
    """During a reshape the file reads "4 (3)"."""
    return int((text(array / "md/raid_disks") or "0").split()[0])


def _pool(array: Path, targets: list[str]) -> Pool:
    level, disks = text(array / "md/level") or "", _disks(array)
    layout = number(array / "md/layout")
    # The copies of an array of arrays are not those of its own level.
    if _below(array):
        return Pool(array.name, targets=targets)
    if parity := _PARITY.get(level):
        return Pool(array.name, erasure_coding=[disks - parity, parity], targets=targets)
    near_and_far = layout and (layout & 0xFF) * (layout >> 8 & 0xFF)
    copies = {"raid0": 1, "linear": 1, "raid1": disks, "raid10": near_and_far}.get(level)
    return Pool(array.name, copies or None, targets=targets)
