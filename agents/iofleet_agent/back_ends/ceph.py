"""Ceph as a back end: its state, pools, scrubs and drives.

Scrubs are found by their stamps, since polls miss short ones. On harness/ceph_bed (Ceph 16.2.15, 33
placement groups, two AMD EPYC cores), a reading with its stamps takes about 6 ms of CPU, or 180 ms
through a wrapper, and the session 33 MB.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import socket
import stat
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from iofleet_agent.back_ends.ceph_commands import Shell
from iofleet_agent.back_ends.kind import BackEnd, Discovery
from iofleet_agent.config import BackEndSettings
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState, Pool, Scrub
from iofleet_agent.contract.messages import WorkerFacts
from iofleet_agent.host.files import names, text

# The longer one is for large clusters, where many hosts ask the same monitors.
PERIOD_S, LONGEST_PERIOD_S, OSDS_PER_S = 2.0, 5.0, 50
# The map changes all through a recovery.
DESCRIBE_EVERY_S = 10
# A placement group's record has 2 KB. In a larger cluster each host lists only its own OSDs'.
PGS_PER_S, MOST_PGS = 50, 1024
MOST_SCRUBS = 64

_SETTINGS = re.compile(
    r"osd_(memory_target|op_queue|mclock_profile|op_num_(shards|threads_per_shard)(_ssd|_hdd)?|"
    r"max_backfills|recovery_(max_active|sleep)|max_scrubs)|ms_(type|cluster_mode|service_mode)|"
    r"bluestore_(cache_autotune|cache_size|compression_mode|csum_type|prefer_deferred_size_ssd)"
)
_POOL_SETTINGS = ("size", "min_size", "pg_num", "crush_rule")
_FLAGS = ("noscrub", "nodeep-scrub", "noout", "norecover", "nobackfill", "norebalance")
# The health checks that bear on speed. Any other counts only as an error.
_SLOWING = re.compile(
    r"SLOW_OPS|REQUEST_(SLOW|STUCK)|OSD_SLOW_PING_TIME_.*|OSD_UNREACHABLE|(OSD|POOL)_.*FULL|"
    r"PG_.*_FULL|CACHE_POOL_NEAR_FULL|BLUEFS_SPILLOVER|OBJECT_UNFOUND|MDS_SLOW_.*|FS_DEGRADED"
)
_HARMLESS_ERRORS = ("MGR_MODULE_ERROR",)
_PG_CONDITIONS = {
    "recovering": ("recovering", "recovery_wait", "backfilling", "backfill_wait"),
    "degraded": ("degraded", "undersized", "stale", "inactive"),
    "scrubbing": ("scrubbing",),
    "unhealthy": ("snaptrim", "laggy"),
}
_FIGURES = {
    "degraded_objects": "degraded_objects",
    "misplaced_objects": "misplaced_objects",
    "recovery_bytes_per_s": "recovering_bytes_per_sec",
    "recovery_objects_per_s": "recovering_objects_per_sec",
    "read_iops": "read_op_per_sec",
    "write_iops": "write_op_per_sec",
}


class Ceph(BackEnd):
    keys = ("conf", "user", "pool")
    processes = ("ceph-osd",)
    period_s = PERIOD_S

    def __init__(self, settings: BackEndSettings, root: Path, now: Callable[[], float]) -> None:
        super().__init__(settings, root, now)
        self._shell = Shell(settings)
        self._map: Any = None
        self._mapped_at, self._epoch = -math.inf, 0
        # The running settings of one OSD, and what it says of itself.
        self._config: dict[str, str] = {}
        self._version: str | None = None
        self._own: dict[int, list[str]] = {}
        # By placement group: the stamps of its last scrub, and of its last deep one.
        self._stamps: dict[str, tuple[str, str]] = {}
        self._stamped_at, self._stamps_due_at = -math.inf, -math.inf

    def likely_devices(self) -> dict[str, list[str]]:
        conf = text(Path(self.settings.conf or os.environ.get("CEPH_CONF", "/etc/ceph/ceph.conf")))
        fsid = re.search(r"^\s*fsid\s*=\s*([0-9a-f-]+)", conf or "", re.M)
        running = _running_osds(self.root, fsid[1]) if fsid else {}
        return {f"osd.{osd}": devices for osd, devices in running.items() if devices}

    def describe(self, workers: Sequence[WorkerFacts]) -> Discovery:
        if self._map is None or (
            self._epoch > self._map["epoch"] and self.now() > self._mapped_at + DESCRIBE_EVERY_S
        ):
            self._learn(self._shell.ask("osd dump"))
        osd_map, up = self._map, _up(self._map)
        pools = {pool["pool_name"]: pool for pool in osd_map["pools"]}
        holding = [name for name, pool in pools.items() if _holds_data(pool)]
        default = self.settings.pool or (holding[0] if len(holding) == 1 else None)
        named = {target.pool or default for worker in workers for target in worker.targets}
        used = [pools[name] for name in pools if name in (named or {default})]
        settings = {key: value for key, value in self._config.items() if _SETTINGS.fullmatch(key)}
        settings["osds"] = str(len(osd_map["osds"]))
        flags = [flag for flag in _FLAGS if flag in osd_map["flags"].split(",")]
        settings["flags"] = ",".join(flags) or "none"
        for pool in used:
            own = {key: pool[key] for key in _POOL_SETTINGS} | pool.get("options", {})
            settings |= {f"{pool['pool_name']} {key}": str(value) for key, value in own.items()}
        unknown = f"Ceph has no pool {default}; correct `pool` under `back_end`"
        facts = BackEndFacts(
            "ceph",
            osd_map["fsid"],
            self._version,
            [_pool(pool, osd_map) for pool in used],
            settings,
            len(up) * _cache_bytes(self._config) or None,
            problem=unknown if default and default not in pools else None,
            default_pool=default,
            stores=[f"osd.{osd}" for osd in up],
        )
        return Discovery(facts, {f"osd.{osd}": devices for osd, devices in self._own.items()})

    def read(self, *, after_load: bool) -> BackEndState:
        status = self._shell.ask("status")
        # An OSD reports to the manager, and that to the monitors, each at its own pace.
        report_s = float(self._config.get("mgr_stats_period", 5))
        lag_s = report_s + float(self._config.get("mgr_tick_period", 2))
        state = replace(state_of(status, self.now()), lag_s=lag_s)
        osds = _osd_counts(status)
        self._epoch = osds["epoch"]
        paced_s = osds["num_osds"] / OSDS_PER_S if self._shell.cheap else math.inf
        self.period_s = min(max(PERIOD_S, paced_s), LONGEST_PERIOD_S)
        if not (after_load or state.at >= self._stamps_due_at):
            return state
        state = replace(state, complete_until_at=state.at - lag_s)
        # Without a manager, its commands wait for ever.
        if not status["mgrmap"]["available"]:
            return state
        if not (scrubs := self._ended_scrubs(status["pgmap"]["num_pgs"], report_s)):
            return state
        ended = {"scrubbing": f"{len(scrubs)} placement groups were scrubbed"}
        kept = scrubs[:: math.ceil(len(scrubs) / MOST_SCRUBS)]
        return replace(state, conditions=ended | state.conditions, scrubs=kept)

    def close(self) -> None:
        self._shell.close()

    def _learn(self, osd_map: Any) -> None:
        """An OSD that goes down keeps its drives. Those of one that is down may be renamed."""
        up, ask = _up(osd_map), self._shell.ask
        if up and not self._config:
            # The same OSD on every host, so that they agree.
            release = ask("osd metadata", id=up[0]).get("ceph_version", "").split()
            self._version = release[2] if len(release) > 2 else None
            shown = ask("config show-with-defaults", who=f"osd.{up[0]}")
            self._config = {each["name"]: str(each["value"]) for each in shown}
        host = socket.gethostname().partition(".")[0]
        by_host = ask("node ls", type="osd")
        here = {osd for name in by_host if name.partition(".")[0] == host for osd in by_host[name]}
        # In a container, an OSD may have a host name of its own.
        here |= _running_osds(self.root, osd_map["fsid"]).keys()
        for osd in sorted(here.intersection(up) - self._own.keys()):
            self._own[osd] = _devices(self.root, ask("osd metadata", id=osd))
        self._map, self._mapped_at = osd_map, self.now()

    def _ended_scrubs(self, pgs: int, report_s: float) -> list[Scrub]:
        if pgs <= MOST_PGS:
            answers = [self._shell.ask("pg ls")]
        else:
            answers = [self._shell.ask("pg ls-by-primary", osd=osd) for osd in self._own]
        listed = [pg for answer in answers for pg in answer.get("pg_stats", [])]
        at, scrubs = self.now(), []
        for pg in listed:
            stamps = pg["last_scrub_stamp"], pg["last_deep_scrub_stamp"]
            before, self._stamps[pg["pgid"]] = self._stamps.get(pg["pgid"], stamps), stamps
            if stamps != before and pg["stat_sum"]["num_objects"]:
                # The stamp is on its OSD's clock, which may be off.
                end_at = min(at, max(at - _age_s(stamps[0]), self._stamped_at - report_s))
                # Older releases keep no length. A longer one would have shown in a reading.
                length_s = float(pg.get("scrub_duration") or report_s + self.period_s)
                scrubs.append(Scrub(pg["pgid"], stamps[1] != before[1], end_at - length_s, end_at))
        self._stamped_at, self._stamps_due_at = at, at + len(listed) / PGS_PER_S
        return sorted(scrubs, key=lambda scrub: scrub.end_at)


def state_of(status: Any, at: float) -> BackEndState:
    """From the answer to `ceph status`, which leaves out each figure that is 0."""
    pg_map, osds = status["pgmap"], _osd_counts(status)
    figures = {name: float(pg_map.get(key, 0)) for name, key in _FIGURES.items()}
    found: dict[str, list[str]] = {condition: [] for condition in _PG_CONDITIONS}
    checks = {code: c for code, c in status["health"]["checks"].items() if not c.get("muted")}
    if down := checks.get("OSD_DOWN", {}).get("summary", {}).get("message"):
        found["degraded"].append(down)
    elif (missing := osds["num_in_osds"] - osds["num_up_osds"]) > 0:
        found["degraded"].append(f"{missing} osds down")
    pgs: Counter[str] = Counter()
    for each in pg_map.get("pgs_by_state", []):
        states = each["state_name"].split("+")
        states += ["inactive"] * ("active" not in states)
        for condition, telling in _PG_CONDITIONS.items():
            pgs[condition] += each["count"] * any(state in telling for state in states)
    for condition, count in (+pgs).items():
        what = "trimming snapshots or lagging" if condition == "unhealthy" else condition
        found[condition].append(f"{count} of {pg_map['num_pgs']} placement groups {what}")
    for code, check in checks.items():
        message = check["summary"]["message"]
        error = check["severity"] == "HEALTH_ERR" and code not in _HARMLESS_ERRORS
        if error or _SLOWING.fullmatch(code) or (code == "OSDMAP_FLAGS" and "pause" in message):
            found["unhealthy"].append(f"{code}: {message}")
    if not status["mgrmap"]["available"]:
        found["unhealthy"].append("no manager runs, so the placement groups' states are not known")
    conditions = {condition: ", ".join(words) for condition, words in found.items() if words}
    return BackEndState(at, conditions, figures | {"scrubbing_parts": pgs["scrubbing"]})


def _osd_counts(status: Any) -> Any:
    """Before Octopus they lie one level deeper."""
    return status["osdmap"].get("osdmap", status["osdmap"])


def _up(osd_map: Any) -> list[int]:
    """One that is out holds no data, or soon won't."""
    return [osd["osd"] for osd in osd_map["osds"] if osd["up"] and osd["in"]]


def _holds_data(pool: Any) -> bool:
    uses = pool.get("application_metadata", {})
    return "rbd" in uses or "data" in uses.get("cephfs", {})


def _pool(pool: Any, osd_map: Any) -> Pool:
    if not pool.get("erasure_code_profile") or pool["type"] == 1:
        return Pool(pool["pool_name"], pool["size"])
    # Some codes have more blocks than k + m.
    data = int(osd_map["erasure_code_profiles"][pool["erasure_code_profile"]]["k"])
    return Pool(pool["pool_name"], erasure_coding=[data, pool["size"] - data])


def _cache_bytes(config: dict[str, str]) -> int:
    """The most that one OSD may keep."""
    sized = [f"bluestore_cache_size{kind}" for kind in ("", "_ssd")]
    keys = sized if config.get("bluestore_cache_autotune") == "false" else ["osd_memory_target"]
    return next(filter(None, (int(config.get(key, 0)) for key in keys)), 0)


def _age_s(stamp: str) -> float:
    try:
        return time.time() - datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
    except ValueError:
        return 0.0


def _devices(root: Path, metadata: Any) -> list[str]:
    """Its data, and its database and log where they lie apart."""
    paths = [
        root / metadata[key].lstrip("/")
        for part in ("bluestore_bdev", "bluefs_db", "bluefs_wal")
        if (key := f"{part}_partition_path") in metadata
    ]
    found = [text(root / "sys/class/block" / path.resolve().name / "dev") for path in paths]
    return sorted(set(filter(None, found))) if all(found) else []


def _running_osds(root: Path, fsid: str) -> dict[int, list[str]]:
    """That cluster's OSDs on this kernel, with the devices that each has open. It needs root."""
    found = {}
    for pid in filter(str.isdecimal, names(root / "proc")):
        process = root / "proc" / pid
        if text(process / "comm") != "ceph-osd":
            continue
        devices, osd = set(), None
        for link in (process / "fd" / name for name in names(process / "fd")):
            with contextlib.suppress(OSError):
                path = link.readlink()
                if path.name == "fsid":
                    folder = process / "root" / path.parent.relative_to("/")
                    osd = text(folder / "whoami") if text(folder / "ceph_fsid") == fsid else None
                elif path.is_relative_to("/dev") and stat.S_ISBLK((held := link.stat()).st_mode):
                    devices.add(f"{os.major(held.st_rdev)}:{os.minor(held.st_rdev)}")
        if osd and osd.isdecimal():
            found[int(osd)] = sorted(devices)
    return found
