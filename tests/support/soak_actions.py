"""Runs a soak of actions in waves. The next wave begins once the last has had its blows."""

import os
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.support.soak import STUCK_S
from tests.support.soak_action_plan import SHARED, START_S, Scenario
from tests.support.soak_action_witness import FAULTS, SLOW_S, ActionWitness
from tests.support.soak_cluster import Agent
from tests.support.soak_service import Service

_CAMPAIGNS = """
    SELECT c.id, c.status NOT IN ('queued', 'running') AS ended,
           (SELECT count(*) FROM steps WHERE campaign_id = c.id) AS steps,
           (SELECT min(window_start_at) FROM steps WHERE campaign_id = c.id) AS window_at,
           EXISTS (SELECT FROM assignments WHERE campaign_id = c.id AND busy_until > epoch_now())
               AS may_run
    FROM campaigns c
"""
_FRESH_S = 0.4


class Cluster:
    """One worker. Its host offers the actions or, if `apart`, a host with no workers does."""

    def __init__(self, stack, directory, service, name, *, apart):
        self.name = name
        self.witness = ActionWitness(directory / f"{name}.witness")
        target = directory / f"{name}.dat"
        target.write_bytes(os.urandom(2**20))
        loading = {"workers": [{"name": name, "targets": [{"path": target}]}]}
        acting = {"actions": self.witness.actions()}
        offers = {"a": loading, "b": acting} if apart else {"a": loading | acting}
        self.agents = [
            Agent(stack, directory, service, {"host": name + host, "cluster": name, **offer})
            for host, offer in offers.items()
        ]
        self.acting = self.agents[-1]


@dataclass
class Run:
    scenario: Scenario
    cluster: Cluster
    submitted_at: float = 0.0
    # Its own first, and then the one that followed it.
    ids: list[str] = field(default_factory=list)
    campaigns: list[dict] = field(default_factory=list)
    struck_at: float | None = None
    # Whether its cluster was held when its campaign had ended.
    held: bool = False

    def __str__(self):
        return f"{self.scenario} on {self.cluster.name}"


class ActionSoak:
    def __init__(self, stack, directory):
        self._stack, self._directory = stack, directory
        self.service = Service(stack, directory)
        self.clusters, self._idle = [], deque()
        self._ending = threading.Event()
        self._reading, self._read_s, self._campaigns = threading.Lock(), 0.0, {}

    @property
    def agents(self):
        return [agent for cluster in self.clusters for agent in cluster.agents]

    def run(self, waves):
        runs, endings = [], []
        with ThreadPoolExecutor(2 * sum(map(len, waves))) as pool:
            try:
                for wave in waves:
                    own = [Run(scenario, self._cluster()) for scenario in wave]
                    self._await_agents(own)
                    if wave[0].blow in SHARED:
                        self._strike_together(own)
                    else:
                        list(pool.map(self._strike_alone, own))
                    runs += own
                    endings += [pool.submit(self._see_out, run) for run in own]
                    print(f"{time.strftime('%X')}: {len(runs)} scenarios have had their blow")
                for each in endings:
                    each.result()
            finally:
                self._ending.set()
        return runs

    def _cluster(self):
        if self._idle:
            return self._idle.popleft()
        n = len(self.clusters)
        cluster = Cluster(self._stack, self._directory, self.service, f"c{n}", apart=n % 4 == 2)
        self.clusters.append(cluster)
        return cluster

    def _await_agents(self, runs):
        hosts = {agent.host for run in runs for agent in run.cluster.agents}

        def online():
            return {each["name"] for each in self.service.get("hosts") if each["online"]}

        self._await(lambda: hosts <= online(), "the agents", every_s=0.5)

    def _submit(self, run):
        run.submitted_at = time.time()
        for n, spec in enumerate(run.scenario.specs(run.cluster.name)):
            name = f"soak-{run.scenario.number}-{n}"
            answer = self.service.ask(
                "POST", "campaigns", json=spec | {"name": name}, headers={"Idempotency-Key": name}
            )
            assert answer.is_success, f"{run}: {answer.text}"
            run.ids.append(answer.json()["id"])

    def _strike_alone(self, run):
        self._submit(run)
        self._await_moment(run)
        scenario, agent = run.scenario, run.cluster.acting
        if scenario.blow == "cancel":
            self.service.ask("POST", f"campaigns/{run.ids[0]}/cancel").raise_for_status()
            run.struck_at = time.time()
            return
        agent.process.kill()
        run.struck_at = time.time()
        agent.process.wait()
        if scenario.blow == "agent_restarted":
            time.sleep(scenario.down_s)
            agent.start()

    def _strike_together(self, runs):
        """The narrowest moment sets the time."""
        (leader,) = (run for run in runs if run.scenario.moment == "start")
        (last,) = (run for run in runs if run.scenario.moment == "before")
        for run in runs:
            if run is not last:
                self._submit(run)
        _sleep_until(self._fault_at(leader) - 2 - 3 * last.scenario.depth)
        self._submit(last)
        self._await_moment(leader)
        for run in runs:
            run.struck_at = time.time()
        if leader.scenario.blow == "postgres_killed":
            self.service.kill_postgres(leader.scenario.down_s)
        else:
            self.service.kill_orchestrators(self.service.orchestrators, leader.scenario.down_s)

    def _await_moment(self, run):
        scenario = run.scenario
        if scenario.moment == "before":
            self._await_state(run, "steps")
            time.sleep(scenario.depth * (4 if scenario.before else 2))
        elif scenario.moment == "start":
            # Mostly just ahead of it, while the record is written and the keeper waits.
            _sleep_until(self._fault_at(run) + START_S * (scenario.depth - 0.7))
        else:
            mark, from_s, to_s = {
                "do": ("do-began", START_S, SLOW_S),
                "lasting": ("do-began", START_S, SLOW_S),
                "undo": ("undo-began", 0, SLOW_S),
            }[scenario.moment]
            _sleep_until(self._await_mark(run, mark) + from_s + scenario.depth * (to_s - from_s))

    def _fault_at(self, run):
        return (self._await_state(run, "window_at") or 0.0) + run.scenario.at_s

    def _await_state(self, run, key):
        self._await(lambda: any(map(self._state(run.ids[0]).get, (key, "ended"))), f"{run}: {key}")
        return self._state(run.ids[0])[key]

    def _await_mark(self, run, mark):
        """When its fault came to the mark; 0 if its campaign ended without."""

        def times():
            faults = (each for each in run.cluster.witness.traces() if each.name in FAULTS)
            own = (each for each in faults if each.at("do-began") > run.submitted_at)
            return [each.at(mark) for each in own if each.count(mark)]

        self._await(lambda: times() or self._state(run.ids[0]).get("ended"), f"{run}: {mark}")
        return min(times(), default=0.0)

    def _see_out(self, run):
        def all_are(key, value):
            return all(self._state(each).get(key) is value for each in run.ids)

        self._await_state(run, "ended")
        run.held = any(each["campaign_id"] == run.ids[0] for each in self.service.get("holds"))
        if run.held or run.scenario.blow == "agent_gone":
            # As an operator would, who has looked at the storage.
            self.service.ask("POST", f"campaigns/{run.ids[0]}/release").raise_for_status()
        self._await(lambda: all_are("ended", True), f"the campaign after {run} to end")
        run.campaigns = [self.service.get(f"campaigns/{each}") for each in run.ids]
        if run.scenario.blow != "agent_gone":
            self._await(lambda: all_are("may_run", False), f"the lease of {run} to end")
            self._idle.append(run.cluster)

    def _state(self, campaign_id):
        """One query serves all the threads, since the machine is small."""
        with self._reading:
            if time.monotonic() > self._read_s + _FRESH_S:
                self._campaigns = {row["id"]: row for row in self.service.query(_CAMPAIGNS)}
                self._read_s = time.monotonic()
            return self._campaigns.get(campaign_id, {})

    def _await(self, condition, what, every_s=0.2):
        deadline = time.monotonic() + STUCK_S
        while not condition():
            assert time.monotonic() < deadline, f"stuck: waited {STUCK_S} s for {what}"
            assert not self._ending.wait(every_s), "the soak was called off"


def _sleep_until(at):
    time.sleep(max(0, at - time.time()))
