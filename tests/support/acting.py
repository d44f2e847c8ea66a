"""An agent that offers actions and reads a back end, for the engine's tests. It runs no command."""

from dataclasses import replace

from iofleet.engine import agents
from iofleet.engine.ingest import ingest
from iofleet_agent.contract.actions import ActionFacts, ActionResult, CommandResult
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState
from iofleet_agent.contract.hosts import HostFacts, HostSample, HostSnapshot
from iofleet_agent.contract.messages import PROTOCOL, Poll, Registration, Report
from tests.engine.test_lifecycle import Agent
from tests.support.counters import carried


def action(name, *, undo=True, affects=()):
    return ActionFacts(name, undo, 5.0, list(affects))


class Acting(Agent):
    """Commands take no time. `log` is shared, and gets (command, action, host, time)."""

    def __init__(self, db, host, log, offers, *, workers=True):
        self.log, self.offers, self.workers = log, {each.name: each for each in offers}, workers
        # By command and action, the error that it ends in.
        self.errors = {}
        # What outlives a restart: by id, the order and its result.
        self.records = {}
        # From the time, the conditions that its back end had then; or None if it names none.
        self.back_end, self.lag_s, self.sequence = None, 0, 0
        self.kind = None
        super().__init__(db, host, 100)

    def register(self, db, instance):
        self.instance = instance
        facts = [self.facts] * self.workers
        told = Registration(PROTOCOL, "0", self.host, "lab", instance, facts)
        offers = list(self.offers.values())
        agents.register(db, self.token_id, replace(told, actions=offers, back_end=self.kind))

    def restart(self, db, now_at):
        self.register(db, f"restarted at {now_at}")
        for key in self.records:
            self._undo(key, now_at)

    def orders(self, db):
        poll = Poll(self.host, self.instance, [], [])
        return agents.orders_for(db, [agents.OrdersRequest(self.token_id, poll)])[0]

    def send(self, db, *results):
        ingest(db, [(self.token_id, Report(self.host, actions=list(results)))])

    def work_a_second(self, db, end_at):
        super().work_a_second(db, end_at)
        orders = self.orders(db)
        for order in orders.actions:
            self._follow(order, end_at)
        self.send(db, *(result for _, result in self.records.values()))
        if orders.recording:
            self._record(db, orders.recording, end_at)

    def _follow(self, order, now_at):
        if order.id not in self.records:
            if order.called_off or now_at > order.start_by_at:
                self.records[order.id] = order, ActionResult(order.id, 1, "too late", settled=True)
            elif now_at >= order.start_at:
                do, final = self._run("do", order, now_at), not self.offers[order.name].has_undo
                self.records[order.id] = order, ActionResult(order.id, 1, do=do, settled=final)
            return
        result = self.records[order.id][1]
        if result.do and (
            order.called_off or result.do.error or now_at >= result.do.start_at + order.hold_s
        ):
            self._undo(order.id, now_at)

    def _undo(self, key, now_at):
        order, result = self.records[key]
        if not result.settled:
            undo = self._run("undo", order, now_at)
            result = replace(
                result, revision=result.revision + 1, undo=undo, settled=undo.succeeded
            )
            self.records[key] = order, result

    def _run(self, command, order, now_at):
        self.log.append((command, order.name, self.host, now_at))
        error = self.errors.get((command, order.name))
        return CommandResult(now_at, now_at, error, f"{command} {order.name}\n")

    def _record(self, db, recording, end_at):
        states, facts = [], HostFacts()
        if self.back_end:
            facts, shown_at = HostFacts(back_end=BackEndFacts("ceph", "fsid")), end_at - self.lag_s
            if (names := self.back_end(shown_at)) is not None:
                known = {"lag_s": self.lag_s, "complete_until_at": shown_at}
                states = [BackEndState(end_at, dict.fromkeys(names, "1 osds down"), **known)]
        self.sequence += 1
        sample = HostSample(
            recording, self.sequence, end_at - 1, end_at, {}, [], {}, [], [], None, {}, states
        )
        snapshots = [HostSnapshot(recording, "before", facts)]
        ingest(
            db,
            [
                (
                    self.token_id,
                    Report(self.host, host_counters=carried(sample), snapshots=snapshots),
                )
            ],
        )
