"""What fio said, and what went wrong in plain words."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Sequence

from iofleet_agent.drivers.base import Exit, JobStats

MAX_MESSAGES = 50
MAX_MESSAGE_CHARACTERS = 400

# fio lets the other jobs run on when one fails to start, and its statistics may not show it.
_FATAL = re.compile(
    r"io_u error|err=\s*[1-9]|you need to specify|blocksize is larger than|creation disallowed"
    r"|refusing extend|end_fsync failed|failed to start|startup hung|pthread_create|got signal"
    r"|appears mounted|smalloc: OOM|forcibly exiting|failed to create dir|failed allocating"
)
# Such as "fio: pid=7, err=2/file:filesetup.c:805, func=open(/a), error=No such", cut at 128 bytes.
_JOB_ERROR = re.compile(r"err=\s*([0-9]{1,4})/.*?func=(.*?)(?:, error=.*)?$")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")

SHRUNK = "the target is shorter than it was: restore it, or correct its size in the workers file"
NO_OFFSETS = (
    "fio ends a job that finds no offset to use, so try a larger size, or leave out blockalign, "
    "bssplit or random_distribution"
)

# The first pattern that matches what fio said gives the remedy.
_REMEDIES = (
    ("rbd_open failed|rados_ioctx_create", "the image or its pool is gone, or closed to this user"),
    ("rados_\\w+ failed", "check the cluster, and conf and user under back_end"),
    ("No space left|quota exceeded", "free some space, or make the target smaller"),
    ("Too many open files", "lower numjobs, or raise fio's limit on open files (LimitNOFILE)"),
    (
        "does not support direct=1",
        "its file system lacks O_DIRECT: move the target, or set direct: false",
    ),
    (
        "first direct IO errored|io_u error.*Invalid argument",
        "with O_DIRECT, bs and offset must be multiples of the target's sector size",
    ),
    ("io_u error.*not supported", "if hipri is set, the target has no poll queues: leave it out"),
    (
        "io_queue_init: Operation not permitted",
        "io_uring is forbidden there, as is Red Hat's default: use ioengine libaio, or set the "
        "sysctl kernel.io_uring_disabled to 0 (in a container, allow it in the seccomp profile)",
    ),
    (
        "doesn't support io_uring",
        "its kernel or its container has no io_uring: use ioengine libaio",
    ),
    ("io_queue_init|io_setup", "lower iodepth or numjobs, or raise the sysctl fs.aio-max-nr"),
    ("engine libaio not loadable", "install fio's libaio engine (fio-engine-libaio on Red Hat)"),
    ("not loadable|failed to load engine", "choose another ioengine, or install a fio that has it"),
    ("No such file|creation disallowed", "the target is gone: check its path"),
    (
        "full resid|moved less data|No data available|valid offset",
        SHRUNK,
    ),
    ("blocksize is larger than|size too small", "use a smaller bs, or a larger target"),
    ("Permission denied|not permitted|Read-only", "give fio's user access to the target"),
    ("appears mounted", "unmount the target, or choose another"),
    ("stat_sem|deadlock", "one job's I/O stalled for more than 5 s: check the storage"),
    ("pthread_create|allocat|OOM", "lower numjobs, iodepth or bs, or add memory"),
    ("Input/output error", "check the target and the worker's kernel log"),
    ("terminating on signal", "something else on its machine ended it: find out what"),
    ("Bad option|dropped|failed parsing", "change the option, or install a fio that supports it"),
)


class Log:
    """fio's messages, line by line. Repeats are dropped, and so is all that exceeds the limits."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._partial = ""
        self._dropped = 0
        # The first line that means that a job has failed.
        self.fatal: str | None = None

    def add(self, text: str) -> None:
        *whole, partial = (self._partial + text).split("\n")
        self._partial = partial[:MAX_MESSAGE_CHARACTERS]
        for line in whole:
            self._keep(clean(line))

    def end(self) -> None:
        self.add("\n")

    @property
    def lines(self) -> list[str]:
        return self._lines + ([f"... and {self._dropped:,} more"] if self._dropped else [])

    def _keep(self, line: str) -> None:
        if self.fatal is None and _FATAL.search(line):
            self.fatal = line
        if line and line not in self._lines:
            if len(self._lines) < MAX_MESSAGES - 1:
                self._lines.append(line)
            else:
                self._dropped += 1


class EndedJobs:
    """Notices that some jobs of a timed load have ended while the rest run on.

    fio reports no error for a job that finds no more offsets to use. But from then on the sum of
    the jobs' runtimes falls behind, by one second a second for each job that is gone.
    """

    def __init__(self, threads: int, runtime_s: int) -> None:
        self._threads = threads
        self._runtime_ms = runtime_s * 1000
        self._last: JobStats | None = None
        self._gone = self._behind_ms = self._intervals = 0

    def __call__(self, jobs: Sequence[JobStats]) -> str | None:
        group, last = jobs[0] if jobs else None, self._last
        if group is None or not 0 < group.runtime_ms < self._runtime_ms:
            return None
        self._last = group
        if last is None or (passed_ms := group.runtime_ms - last.runtime_ms) <= 0:
            return None
        behind_ms = self._threads * passed_ms - (group.thread_ms - last.thread_ms)
        gone = round(behind_ms / passed_ms)
        if gone != self._gone:
            self._gone, self._behind_ms, self._intervals = gone, 0, 0
        self._behind_ms += behind_ms
        self._intervals += 1
        # Each job's runtime is rounded to a millisecond, and one snapshot may be torn.
        if gone < 1 or self._intervals < 2 or self._behind_ms < 1500 + 2 * self._threads:
            return None
        return f"{gone:,} of its {self._threads:,} jobs ended early; {NO_OFFSETS}"


class EmptyIos:
    """Notices I/Os that moved no data.

    With libaio, fio counts a read beyond the end of its target as one more, very fast, I/O, and
    not as a short one. Only its bytes tell, and in a snapshot those trail the I/Os.
    """

    def __init__(self, smallest_block_bytes: int) -> None:
        self._block_bytes = smallest_block_bytes
        self._earlier_ios = 0
        self.found = False

    def __call__(self, jobs: Sequence[JobStats]) -> str | None:
        ios, self._earlier_ios = self._earlier_ios, sum(job.ios for job in jobs)
        # fio notes no bytes until it notes a runtime.
        return self._judge(jobs, ios) if any(job.runtime_ms for job in jobs) else None

    def at_the_end(self, jobs: Sequence[JobStats]) -> str | None:
        return self._judge(jobs, sum(job.ios for job in jobs))

    def _judge(self, jobs: Sequence[JobStats], ios: int) -> str | None:
        if sum(way.bytes for job in jobs for way in job.directions) >= ios * self._block_bytes:
            return None
        self.found = True
        return f"its I/Os moved less data than they asked for; {SHRUNK}"


def clean(text: str, limit: int = MAX_MESSAGE_CHARACTERS) -> str:
    return _CONTROL.sub("", text[:limit]).strip()


def has_failed(jobs: Sequence[JobStats], log: Log) -> bool:
    return log.fatal is not None or any(map(_is_broken, jobs)) or bool(_short_ios(jobs))


def _is_broken(job: JobStats) -> bool:
    """A job that counts errors shows the first as its own. If one ends it, fio's log says so."""
    return bool(job.error) and not job.errors


def _short_ios(jobs: Sequence[JobStats]) -> int:
    """fio counts each fdatasync as a short read, so beside writes it is `EmptyIos` that tells.

    An I/O that fails halfway is a short one, and then its rest is an error.
    """
    sound = (job for job in jobs if not job.errors)
    return sum(job.write.short if job.write.issued else job.read.short for job in sound)


def diagnose(name: str, jobs: Sequence[JobStats], log: Log, end: Exit | None) -> str | None:
    """The fault that fio reported, if it reported any."""
    broken = next((job for job in jobs if _is_broken(job)), None)
    if log.fatal is not None:
        parts = _JOB_ERROR.search(log.fatal)
        cause = f"{parts[2]}: {os.strerror(int(parts[1]))}" if parts else log.fatal
    elif broken is not None:
        cause = broken.error_text or os.strerror(broken.error & 0xFFFF)
    elif short := _short_ios(jobs):
        cause = f"{short:,} I/Os moved less data than they asked for"
    elif end is not None and end.status:
        cause = " / ".join(log.lines[-3:]) or f"exit status {end.status}"
    else:
        return None
    # Our own signal, sent because of the fault, explains nothing.
    said = "\n".join([cause, *(line for line in log.lines if "terminating on" not in line)])
    remedy = next(
        (remedy for pattern, remedy in _REMEDIES if re.search(pattern, said)),
        "see fio's messages, which are kept with the step",
    )
    return f"{name} failed ({cause.removeprefix('fio: ')}); {remedy}"


def explain_signal(name: str, number: int) -> str:
    if number == signal.SIGSEGV:
        return (
            f"{name} crashed with signal 11; a server does that once jobs whose client vanished "
            "have used up its memory, so restart `fio --server` there (if iofleet set it up: "
            "`systemctl restart iofleet-fio-server`)"
        )
    return (
        f"{name} was killed by signal {number}; look in that machine's log for the cause, such as "
        "a lack of memory"
    )
