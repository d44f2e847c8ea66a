"""Simulated workers with a set rate that feel a fault, for the pages and the dashboards."""

import base64
import math
from dataclasses import replace

import numpy as np

from iofleet.analysis import histograms
from iofleet.engine.ingest import ingest
from iofleet_agent.contract.histogram import BUCKETS
from iofleet_agent.contract.messages import Flow, Outcome, Report, Sample
from tests.engine.test_lifecycle import Agent
from tests.support import blocks
from tests.support.acting import Acting

RATE = 1000


class Paced(Agent):
    """After each fault it stalls for the next of `stalls_s`, and is slower until the undo."""

    stalls_s, failing = (3,), 0

    def work_a_second(self, db, end_at):
        orders, report, samples = self.orders(db), Report(self.host), []
        for each in orders.assignments:
            if each.action != "load":
                report.outcomes.append(Outcome(each.id, "finished", facts=self.facts))
            elif sample := self._sample(each.id, end_at):
                samples.append(sample)
        for key in orders.stopped:
            report.outcomes.append(Outcome(key, "stopped", samples=self.sent.get(key, 0)))
        ingest(db, [(self.token_id, replace(report, block=blocks.text(samples)))])

    def _sample(self, key, end_at):
        if key not in self.sent:
            self.sent[key], self.last_at, self.owed = 0, end_at - 1, 0
        begun = [at for command, name, _, at in self.log if command == "do" and name == self.felt]
        undone = [
            at for command, name, _, at in self.log if command == "undo" and name == self.felt
        ]
        stall_s = self.stalls_s[(len(begun) - 1) % len(self.stalls_s)]
        if 0 < end_at - max(begun, default=-math.inf) < stall_s:
            return None
        length_s, rng = end_at - self.last_at, np.random.default_rng(int(end_at))
        self.owed += round(RATE * length_s)
        stalled = length_s > 1.5
        ios = 4 if stalled else min(self.owed, round(1.5 * RATE))
        usual_us = 2500 if self.owed > RATE else 900 if len(begun) > len(undone) else 500
        latencies_us = usual_us * rng.lognormal(0, rng.uniform(0.3, 0.4), ios)
        latencies_us = np.full(ios, length_s * 1e6) if stalled else latencies_us
        counts = np.bincount(histograms.buckets_of(latencies_us), minlength=BUCKETS)
        packed = base64.b64encode(histograms.pack(counts.astype(np.uint64))).decode()
        flow = Flow(ios, ios * 4096, int(latencies_us.sum() * 1000), packed)
        times = self.last_at, end_at, length_s
        sample = Sample(key, self.sent[key], *times, 1, flow, None, errors=self.failing * stalled)
        self.sent[key], self.last_at, self.owed = self.sent[key] + 1, end_at, self.owed - ios
        return sample


class Client(Acting, Paced):
    def __init__(self, db, host, log, felt):
        self.felt = felt
        super().__init__(db, host, log, [])


def failing_over(cluster, offers, heals_in_s=8):
    """Two clients, and a node whose back end is degraded by the first of its `offers`."""
    db, log, felt = cluster.db, [], offers[0].name
    db.execute("TRUNCATE hosts CASCADE")
    cluster.node = Acting(db, "node2", log, offers, workers=False)
    cluster.clients = [Client(db, host, log, felt) for host in ("a", "b")]
    cluster.agents, cluster.log = [*cluster.clients, cluster.node], log

    def conditions(at):
        past = [(command, when) for command, name, _, when in log if name == felt and when <= at]
        command, when = past[-1] if past else ("undo", -math.inf)
        if command == "do":
            return ["degraded"]
        return ["degraded", "recovering"] * (at < when + heals_in_s)

    cluster.node.back_end = conditions
    return cluster
