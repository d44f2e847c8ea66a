"""Runs a soak's campaigns on several clusters side by side, each with its fault."""

import contextlib
import random
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness.product import wait_for
from tests.support import soak_faults
from tests.support.soak_cluster import Cluster
from tests.support.soak_plan import Trial
from tests.support.soak_service import Service
from tests.support.witness import Witness

# A campaign may wait out a lease, and then one more for each attempt that is lost.
STUCK_S = 600
_LOADING = ("starting", "warming", "measuring")


@dataclass(frozen=True)
class Run:
    trial: Trial
    cluster: Cluster
    # Whether its fault met a running load.
    struck: bool
    campaign: dict

    def __str__(self):
        trial = self.trial
        return f"soak-{trial.number} ({self.campaign['id']}, {self.cluster.name}, {trial.fault})"


class Soak:
    def __init__(self, stack, directory, clusters):
        self.service = Service(stack, directory)
        self.clusters = [
            Cluster(stack, directory, self.service, f"c{n}", two_hosts=n % 3 == 0)
            for n in range(clusters)
        ]
        self.agents = [agent for cluster in self.clusters for agent in cluster.agents]
        disks = [disk for cluster in self.clusters for disk in cluster.disks.values()]
        self.witness = stack.enter_context(contextlib.closing(Witness(disks)))
        wait_for(lambda: len(self.service.get("workers")) == len(disks), "the agents", STUCK_S)
        self._ending = threading.Event()

    def run(self, trials):
        waiting = deque(trials)
        with ThreadPoolExecutor(len(self.clusters)) as pool:
            try:
                lanes = pool.map(lambda cluster: self._work(cluster, waiting), self.clusters)
                runs = [run for lane in lanes for run in lane]
            finally:
                self._ending.set()
        return sorted(runs, key=lambda run: run.trial.number)

    def _work(self, cluster, waiting):
        try:
            return list(self._one_after_another(cluster, waiting))
        except Exception:
            # The other clusters finish what they have begun.
            waiting.clear()
            raise

    def _one_after_another(self, cluster, waiting):
        trial, queued_id = _take(waiting), None
        while trial:
            campaign_id = queued_id or self._submit(cluster, trial)
            self._await_moment(cluster, trial, campaign_id)
            following = _take(waiting) if waiting and waiting[0].eager else None
            queued_id = following and self._offer(cluster, following)
            struck = self._strike(cluster, trial, campaign_id)
            yield Run(trial, cluster, struck, self._await_end(trial, campaign_id))
            trial = following or _take(waiting)

    def _offer(self, cluster, trial):
        """The campaign's id; None while the cluster has yet to get over a fault."""
        soak_faults.prepare(trial.fault, cluster, random.Random(trial.seed))
        key = {"Idempotency-Key": f"soak-{trial.number}"}
        answer = self.service.ask("POST", "campaigns", json=trial.spec(cluster.name), headers=key)
        if answer.is_success:
            return answer.json()["id"]
        print(f"{cluster.name} refuses soak-{trial.number}: {answer.json()['detail']}")
        return None

    def _submit(self, cluster, trial):
        what = f"{cluster.name} to take soak-{trial.number}"
        return self._await(lambda: self._offer(cluster, trial), what, every_s=3)

    def _await_moment(self, cluster, trial, campaign_id):
        disks = cluster.disks.values()

        def has_come():
            phase = self._phase(campaign_id)
            if trial.early:
                return phase != "waiting"
            return phase == "done" or (phase in _LOADING and self.witness.loaded(disks))

        self._await(has_come, f"soak-{trial.number} ({campaign_id}) to begin")
        time.sleep(trial.delay_s)

    def _strike(self, cluster, trial, campaign_id):
        dice = random.Random(trial.seed)
        scene = soak_faults.Scene(
            self.service, self.clusters, self.witness, cluster, campaign_id, dice
        )
        return trial.fault is not None and getattr(soak_faults, trial.fault)(scene)

    def _await_end(self, trial, campaign_id):
        what = f"soak-{trial.number} ({campaign_id}, {trial.fault}) to end"
        self._await(lambda: self._phase(campaign_id) == "done", what)
        return self.service.get(f"campaigns/{campaign_id}")

    def _phase(self, campaign_id):
        return self.service.get(f"campaigns/{campaign_id}/progress")["phase"]

    def _await(self, condition, what, every_s=0.5):
        deadline = time.monotonic() + STUCK_S
        while not (result := condition()):
            assert time.monotonic() < deadline, f"stuck: waited {STUCK_S} s for {what}"
            assert not self._ending.wait(every_s), "the soak was called off"
        return result


def _take(waiting):
    with contextlib.suppress(IndexError):
        return waiting.popleft()
    return None
