"""The part of a step before its first fault, which is what the checks can judge.

From then on the load dips, the back end recovers and hosts fall silent, all as was asked for.
"""

from __future__ import annotations

from dataclasses import replace

from iofleet.analysis.conclusion import UNHEARD_S, WorkerRun, conclude_load, hosts_failed_by
from iofleet.checks.evidence import Evidence, HostEvidence, WorkerEvidence
from iofleet.model.actions import first_fault_at
from iofleet.model.step import Window
from iofleet_agent.contract.messages import Outcome


def fault_at(evidence: Evidence) -> float | None:
    """When the first fault began. None if none did while the load was measured."""
    at = first_fault_at(evidence.actions)
    measured_until = max(worker.counted.end_at for worker in evidence.workers)
    return at if at is not None and at < measured_until else None


def before_faults(evidence: Evidence) -> Evidence | None:
    """As if the step had ended with its last whole samples before the first fault.

    None if some worker has no such sample in the window.
    """
    at = fault_at(evidence)
    if at is None:
        return evidence
    # Its figures are totals, which can't be cut.
    if evidence.plan.self_timed:
        return None
    until_at = _heard_until(evidence, at)
    earlier = [each.intervals.where(each.intervals.end_at <= until_at) for each in evidence.workers]
    start_at = evidence.window.start_at
    if not all(own and own.start_at[-1] >= start_at for own in earlier):
        return None
    window = Window(start_at, min(evidence.window.end_at, *(own.span.end_at for own in earlier)))
    stopped = Outcome(0, "stopped")
    runs = [
        WorkerRun(w.member, own, len(own), True, stopped, w.group, stalls=w.stalls, jobs=w.jobs)
        for w, own in zip(evidence.workers, earlier, strict=True)
    ]
    workers: list[WorkerEvidence] = []
    conclusion = conclude_load(
        runs,
        window,
        cancelled=False,
        failed_hosts={},
        each_counted=lambda *measured: workers.append(WorkerEvidence.of(*measured)),
    )
    summary = replace(conclusion.summary, settling=evidence.conclusion.summary.settling)
    return replace(
        evidence,
        conclusion=replace(conclusion, summary=summary),
        window=window,
        workers=workers,
        hosts=[_host(host, at) for host in evidence.hosts],
        actions=[],
    )


def _heard_until(evidence: Evidence, at: float) -> float:
    """A host that goes down takes its last counters with it."""
    failed = hosts_failed_by(evidence.actions)
    ends = (
        max((sample.end_at for sample in host.samples if sample.start_at < at), default=at)
        for host in evidence.hosts
        if host.name in failed
    )
    return min([at, *(end_at for end_at in ends if end_at >= at - UNHEARD_S)])


def _host(host: HostEvidence, at: float) -> HostEvidence:
    """A later reading may show the fault, so only its news of scrubs is kept."""
    samples = [
        replace(
            sample,
            back_end=[
                state if state.at <= at else replace(state, conditions={}, problem=None)
                for state in sample.back_end
                if state.at <= at or state.scrubs
            ],
        )
        for sample in host.samples
    ]
    return replace(host, samples=samples)
