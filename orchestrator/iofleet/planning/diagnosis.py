"""What is wrong with a fleet, and how to mend it. It does no I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from iofleet.model import wording
from iofleet.model.grouping import grouped
from iofleet.model.members import FleetHost, Member, listing
from iofleet_agent.contract import VERSION

# Results never rest on a host's own clock, but its logs and node_exporter's graphs do.
CLOCK_AHEAD_S = 2.0
# A window is placed on each host to within this.
CLOCK_ERROR_S = 0.1


@dataclass(frozen=True)
class Fault:
    check: Literal["reachability", "versions", "clocks", "targets"]
    # With "fail", a campaign would be refused.
    outcome: Literal["warn", "fail"]
    subject: str
    # What is wrong, and the fix.
    detail: str


def faults_of(hosts: Sequence[FleetHost], members: Sequence[Member], now_at: float) -> list[Fault]:
    """`members` are the workers of the hosts that are online."""
    faults = [fault for host in hosts for fault in _of_host(host, now_at)]
    faults += [fault for member in members for fault in _of_worker(member)]
    faults += _among_workers(members)
    if not members and all(host.online for host in hosts):
        fix = "it has no workers; start `iofleet agent --workers FILE`, or `iofleet provision`"
        faults.append(Fault("reachability", "fail", "the fleet", fix))
    return sorted(faults, key=lambda fault: fault.outcome != "fail")


def _of_host(host: FleetHost, now_at: float) -> Iterator[Fault]:
    if not host.online:
        yield Fault(
            "reachability",
            "fail",
            host.name,
            f"its agent was last heard {wording.duration(now_at - host.seen_at)} ago; start it "
            f"(`systemctl status iofleet-agent` there), or `iofleet retire {host.name}`",
        )
        return
    if host.agent_version != VERSION:
        detail = f"its agent is {host.agent_version}, and the orchestrator {VERSION}"
        yield Fault("versions", "warn", host.name, f"{detail}; run `iofleet provision agent` again")
    error_s = host.clock_error_s or 0.0
    if abs(ahead_s := host.clock_ahead_s or 0.0) > CLOCK_AHEAD_S + error_s:
        way = "ahead of" if ahead_s > 0 else "behind"
        yield Fault(
            "clocks",
            "warn",
            host.name,
            f"its clock is {wording.duration(abs(ahead_s))} {way} the database's. That changes no "
            "result, but its logs won't line up; turn on NTP (`timedatectl set-ntp true`) on both",
        )
    if error_s > CLOCK_ERROR_S:
        yield Fault(
            "clocks",
            "warn",
            host.name,
            f"round trips are so slow that its samples are timed only to ±{error_s:.2f} s; "
            "look at its network, and at the orchestrator's load",
        )


def _of_worker(member: Member) -> Iterator[Fault]:
    subject = f"{member.host}/{member.facts.name}"
    if member.facts.problem:
        yield Fault("reachability", "fail", subject, member.facts.problem)
        return
    needs_libaio = member.facts.fio_version and not member.facts.driver.engine
    if needs_libaio and member.facts.engines and "libaio" not in member.facts.engines:
        fix = "its fio lacks libaio, the default engine; install it (fio-engine-libaio on Red Hat)"
        yield Fault("versions", "warn", subject, fix)
    for target in member.facts.targets:
        if target.problem:
            yield Fault("targets", "fail", subject, target.problem)
        elif target.writable and target.write_refusal:
            yield Fault("targets", "fail", subject, target.write_refusal)
        elif target.direct is False:
            fix = "has no O_DIRECT, so a load would measure memory; move it to another file system"
            yield Fault("targets", "fail", subject, f"{target.path} {fix}")
        elif not target.writable and (target.unwritten_bytes or target.blank_blocks):
            yield Fault(
                "targets",
                "warn",
                subject,
                f"{target.path} seems partly unwritten, and such blocks are read from memory; "
                "set `writable: true` so that a campaign can fill it",
            )


def _among_workers(members: Sequence[Member]) -> Iterator[Fault]:
    for cluster, own in grouped(members, lambda member: member.cluster).items():
        versions = Counter(member.facts.fio_version for member in own if member.facts.fio_version)
        if len(versions) > 1:
            found = listing(f"{version} on {count}" for version, count in versions.most_common())
            detail = f"its workers run {found}. That works, but releases differ in speed; use one"
            yield Fault("versions", "warn", f"cluster {cluster}", detail)
