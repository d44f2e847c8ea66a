"""The messages between an agent and the orchestrator, all under /api/v1/agent.

    POST /register   Registration -> 204
    GET  /clock                   -> Clock
    POST /poll       Poll         -> Orders    (the heartbeat; held for POLL_S, or 3 s more)
                                  -> 204       (it named assignments, and the last Orders stand)
    POST /report     Report       -> 204, or Pace  (idempotent)
    POST /leave      Farewell     -> 204

Times that end in `_at` are seconds since the epoch on the orchestrator's clock. A reader ignores
fields that it doesn't know, so a new field needs a default and no new protocol version.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Optional

from iofleet_agent.contract.actions import ActionFacts, ActionOrder, ActionResult
from iofleet_agent.contract.capabilities import Driver
from iofleet_agent.contract.drivers import driver_for
from iofleet_agent.contract.hosts import HostSnapshot
from iofleet_agent.contract.options import Value

PROTOCOL = 2
POLL_S = 5.0
# The longest time between a host's turns to report. A report that comes up to EARLY_S before its
# turn stands for it, so a `Pace` may be longer by that much.
RAREST_REPORTS_S, EARLY_S = 15.0, 2.0
# No fill job runs for longer than this, and an agent begins none unless the orchestrator has
# answered within as long. So a fill ends at most twice this after the agent was last heard.
FILL_CHUNK_S = 30
# The jobs that only time fio's snapshots read this. It is no target.
IDLE_FILE = "/dev/zero"
# A pod's worker has this label, with the name of the machine that it runs on.
NODE_LABEL = "node"
# Only such an identity shows by itself that two machines have the same device.
WORLD_WIDE = ("naa.", "eui.", "uuid.")


@dataclass(frozen=True)
class Place:
    """Bytes of a device or file, under a name that every worker would give it."""

    name: str
    start: int
    end: int
    # False for a volume that lies somewhere within these bytes, perhaps beside others.
    exact: bool = True

    def overlaps(self, other: Place) -> bool:
        meet = self.name == other.name and self.start < other.end and other.start < self.end
        return meet and (self.exact or other.exact)


@dataclass(frozen=True)
class Space:
    # The same for every worker that has this file system.
    file_system: str
    free_bytes: int
    # What the fill of one file will take.
    needed_bytes: int

    def holds(self, needed_bytes: int) -> bool:
        """With some to spare for markers, and for the file system's records of the files."""
        return needed_bytes + needed_bytes // 1000 + 2**20 <= self.free_bytes


@dataclass(frozen=True)
class TargetFacts:
    """A target as its owner offered it, and as it was last found."""

    path: str
    writable: bool
    # "unknown": not inspected yet, or that failed. The last two are not the kernel's.
    kind: Literal["block", "file", "missing", "unknown", "spdk", "rbd"] = "unknown"
    # The bytes that a load may use. For a missing file, the size that it will be made with.
    size_bytes: Optional[int] = None
    sector_bytes: Optional[int] = None
    # The device's serial or WWID.
    identity: Optional[str] = None
    # Whether it opens with O_DIRECT; for a missing file, whether its file system allows that.
    direct: Optional[bool] = None
    # A file or image that iofleet made.
    ours: bool = False
    # iofleet wrote it in full, and nothing suggests that this was undone.
    filled: bool = False
    # Why no load at all can use it, and the fix.
    problem: Optional[str] = None
    # Why it must not be written though it is offered as writable, and the fix.
    write_refusal: Optional[str] = None
    # Of the drive behind the device or file.
    numa_node: Optional[int] = None
    # Whether a purge can work on it.
    discards: Optional[bool] = None
    # MAJOR:MINOR, on the worker's machine, of the device or of the file's file system.
    device: Optional[str] = None
    # Of a file's offered bytes, those proven to be holes or unwritten extents; None if not known.
    unwritten_bytes: Optional[int] = None
    # How many blocks were sampled evenly over it, and how many of those held only zeros.
    sampled_blocks: int = 0
    blank_blocks: int = 0
    # Its owner lets other workers write to the same bytes.
    shared: bool = False
    # Where its offered bytes are, by each name that is known for them.
    places: list[Place] = field(default_factory=list)
    # Set if a fill will take space from its file system.
    space: Optional[Space] = None
    # "host-managed" or "host-aware", for a zoned device.
    zoned: Optional[str] = None
    # A device that must be read in full, and found blank, before the first write to it.
    needs_scan: bool = False
    # "memory": it lies in RAM, perhaps by way of loop devices, as on tmpfs or a RAM disk.
    # "indirect": a loop device, a zvol or FUSE stands between it and whatever stores it.
    medium: Optional[str] = None
    # The back end's pool that holds it, if that is known.
    pool: Optional[str] = None
    # Jobs that write to it would take turns, as on an image with exclusive-lock.
    one_writer: bool = False

    def overlaps(self, other: TargetFacts) -> bool:
        return any(mine.overlaps(theirs) for mine in self.places for theirs in other.places)


def read_only_refusal(target: TargetFacts, worker: str, offer: TargetFacts) -> str:
    return (
        f"{target.path} shares its bytes with {offer.path}, which {worker} offers read-only; "
        "correct the path that is wrong, or remove one of the two offers"
    )


@dataclass(frozen=True)
class Core:
    """A CPU that a worker's fio may run on."""

    cpu: int
    # 0 without NUMA.
    node: int
    # A second hardware thread of a core that is listed before it.
    sibling: bool


@dataclass(frozen=True)
class WorkerFacts:
    name: str
    # HOST:PORT or sock:PATH of its fio server, or None for the agent's own machine.
    server: Optional[str]
    labels: dict[str, str]
    targets: list[TargetFacts]
    fio_version: Optional[str] = None
    cpus: Optional[int] = None
    memory_bytes: Optional[int] = None
    # The I/O engines that its fio has; empty if unknown.
    engines: list[str] = field(default_factory=list)
    # Why it can't take a load, and the fix.
    problem: Optional[str] = None
    # Those that are online and within its affinity; empty if unknown.
    cores: list[Core] = field(default_factory=list)
    # The kernel's boot id. Workers that have the same one share their CPUs.
    machine: Optional[str] = None
    # The engine of its driver; None for stock fio. Read it through `driver`.
    spdk: Optional[str] = None

    @property
    def driver(self) -> Driver:
        return driver_for(self.spdk)


@dataclass(frozen=True)
class Registration:
    protocol: int
    version: str
    host: str
    cluster: str
    # Random for each agent process. A newer instance displaces an older one.
    instance: str
    workers: list[WorkerFacts]
    # The agent lives for one command, and its workers leave the fleet with it.
    transient: bool = False
    # HOST:PORT or [IPV6]:PORT, for Prometheus to discover.
    node_exporter: Optional[str] = None
    actions: list[ActionFacts] = field(default_factory=list)
    # The kind of back end that its workers file names.
    back_end: Optional[str] = None


@dataclass(frozen=True)
class Clock:
    now_at: float


@dataclass(frozen=True)
class Job:
    """One section of a job file. Its I/Os go round its targets."""

    # These select among the worker's targets; the agent refuses any other path.
    targets: list[str]
    options: dict[str, Value]


@dataclass(frozen=True)
class Assignment:
    """One piece of work for one worker.

    inspect: examine the worker and its targets, and run the guard; write nothing.
    scan:    read those of `targets` that need it in full, and refuse if they hold somebody's data.
    fill:    write each of `targets` in full, making the files that are missing.
    purge:   discard all that is offered of each of `targets`, skipping the files that are missing.
    verify:  read all of each of `targets` back, and compare each block with its checksum.
    load:    run `jobs` until told to stop, or for `runtime_s`.
    """

    id: int
    worker: str
    action: Literal["inspect", "scan", "fill", "purge", "load", "verify"]
    # The campaign's consent. Without it, only a file that iofleet makes or made may be filled.
    allow_writes: bool = False
    targets: list[str] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    runtime_s: int = 0
    # fio must not be started after this time: the lease on the cluster reckons with it.
    start_by_at: float = 0.0
    # A fill's block size, if it matters.
    block_bytes: Optional[int] = None
    # A fill or load puts a checksum and its offset into every block that it writes.
    checksums: bool = False
    # For a driver that times its own window. Each of `jobs` is then one process.
    warmup_s: int = 0
    duration_s: int = 0
    # A load goes on after I/O errors, and its samples count them.
    count_errors: bool = False
    # The jobs of the other loads that the worker runs at the same time, each in its own assignment.
    beside: list[Job] = field(default_factory=list)


@dataclass(frozen=True)
class Poll:
    host: str
    instance: str
    # The ids in the last Orders. The answer comes as soon as either set differs.
    assignments: list[int]
    stopped: list[int]
    recording: Optional[int] = None
    # The host's wall clock less the orchestrator's, and how exactly the agent knows the latter.
    clock_ahead_s: Optional[float] = None
    clock_error_s: Optional[float] = None
    # The ids of the last Orders' actions, and of those among them that were called off.
    actions: list[str] = field(default_factory=list)
    called_off: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Orders:
    """All that should be running. The agent starts what is new and stops what is absent.

    `stopped` are those that were called off and still lack an Outcome: the agent answers one that
    it never began with an Outcome "stopped".
    """

    assignments: list[Assignment]
    stopped: list[int]
    # While this is set the agent records its host under that id: a snapshot "before", a sample
    # each second and, once it changes, a snapshot "after".
    recording: Optional[int] = None
    actions: list[ActionOrder] = field(default_factory=list)


@dataclass(frozen=True)
class Flow:
    """The I/Os of one direction that completed in one interval."""

    ios: int
    bytes: int
    latency_sum_ns: int
    # Total latency, packed (see histogram.py), in base64.
    histogram: str


@dataclass(frozen=True)
class Sample:
    """What one worker did in one interval. In a load, each begins where the last one ended.

    Those of a driver without histograms have no latency, and hold all of a mix under `read`.
    """

    assignment: int
    # From 0, without gaps.
    sequence: int
    start_at: float
    end_at: float
    # The interval's length by fio's own clock. It only serves to spot snapshots that came late.
    own_s: float
    # User and system time of fio's jobs.
    cpu_ms: int
    read: Optional[Flow]
    write: Optional[Flow]
    # Some of the load's jobs may not have begun by `start_at`, so it must not be measured.
    ramping: bool = False
    # I/Os that ended in an error. They are in no flow.
    errors: int = 0
    trim: Optional[Flow] = None
    # Calls of fsync or fdatasync. They move no bytes.
    flush: Optional[Flow] = None


@dataclass(frozen=True)
class ReadBack:
    checked_bytes: int
    # The first few, such as "/dev/vdb at byte 4,096: wrong checksum". Empty if all was intact.
    mismatches: list[str]


@dataclass(frozen=True)
class ProcessTotals:
    """What one self-timed process did in its own window, reads and writes together."""

    start_at: float
    # By its own clock.
    seconds: float
    flow: Flow


@dataclass(frozen=True)
class Outcome:
    """The end of an assignment. It is sent after all of its samples.

    finished: it ran to its own end.          stopped: it ended because it was told to.
    refused:  no load began; see `error`.     failed:  fio reported an error.
    lost:     fio vanished or stopped answering, or a self-timed process gave no whole run.
    """

    assignment: int
    status: Literal["finished", "stopped", "refused", "failed", "lost"]
    error: Optional[str] = None
    # How many samples were sent.
    samples: int = 0
    # The end of its I/O was not seen, so the cluster stays leased until the job's runtime is up.
    may_still_run: bool = False
    job_file: str = ""
    messages: list[str] = field(default_factory=list)
    # After inspect, fill and purge.
    facts: Optional[WorkerFacts] = None
    # After a verify, which is "finished" whether or not the data was intact.
    read_back: Optional[ReadBack] = None
    # After a self-timed load has "finished". Its figures come from these, not from samples.
    totals: list[ProcessTotals] = field(default_factory=list)
    # A load was stopped while fio, though alive, waited for its storage. That is its last sample.
    stalled: bool = False
    # A load failed, and no fault excuses that: its last samples hold I/Os that moved no data, or
    # the agent couldn't keep them.
    unsound: bool = False


@dataclass(frozen=True)
class Report:
    host: str
    # Its workers' samples (see blocks.py), in base64.
    block: str = ""
    outcomes: list[Outcome] = field(default_factory=list)
    # Workers whose facts changed between assignments.
    facts: list[WorkerFacts] = field(default_factory=list)
    # A block of the host's samples (see counters.py), in base64.
    host_counters: str = ""
    snapshots: list[HostSnapshot] = field(default_factory=list)
    actions: list[ActionResult] = field(default_factory=list)
    # Only an agent of protocol 1 sends this, and is told to upgrade.
    samples: Optional[list[object]] = None


@dataclass(frozen=True)
class Pace:
    """Until the next answer, samples are gathered for so long. Other news goes at once."""

    every_s: float


@dataclass(frozen=True)
class Farewell:
    host: str
    instance: str
    # The host will not come back, so it leaves the fleet, whichever instance says so.
    for_good: bool = False
