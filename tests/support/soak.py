"""Runs a soak's campaigns on several clusters side by side, each with its fault."""

import contextlib
import random
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil

from harness.product import wait_for
from tests.support import soak_faults, soak_oracle
from tests.support.soak_cluster import Cluster
from tests.support.soak_plan import Trial
from tests.support.soak_service import Service
from tests.support.soak_summary import blames_itself, ending, verdicts
from tests.support.witness import Witness

# A campaign may wait out a lease, and then one more for each attempt that is lost.
STUCK_S = 600
# A cluster has got over any fault by then.
_REFUSING_S = 200
_LOADING = ("starting", "warming", "measuring")


@dataclass(frozen=True)
class Run:
    trial: Trial
    cluster: Cluster
    # Whether its fault met a running load.
    struck: bool
    campaign: dict

    def __str__(self):
        trial, cluster = self.trial, self.cluster
        traits = self.campaign["id"], cluster.name, cluster.kind, trial.shape, trial.fault
        return f"soak-{trial.number} ({', '.join(map(str, traits))})"


class Soak:
    """It goes on after a bad campaign. Each is judged as it ends, with a line in the `log` file."""

    def __init__(self, stack, directory, log, make_clusters, witness=Witness):
        self.runs, self.readings, self.problems = [], [], []
        self._log, self._began_s = stack.enter_context(log.open("a", 1)), time.monotonic()
        self._lock, self._ending, self._waiting = threading.Lock(), threading.Event(), []
        self.service = Service(stack, directory)
        self.clusters = make_clusters(stack, directory, self.service)
        self.fio_servers = [cluster.fio for cluster in self.clusters if cluster.fio]
        self.agents = [agent for cluster in self.clusters for agent in cluster.agents]
        disks = [disk for cluster in self.clusters for disk in cluster.disks.values()]
        self.witness = stack.enter_context(contextlib.closing(witness(disks, every_s=0.02)))
        workers = sum(len(cluster.disks) or 1 for cluster in self.clusters)
        wait_for(lambda: len(self.service.get("workers")) == workers, "the agents", STUCK_S)

    def say(self, text):
        with self._lock:
            print(f"{time.monotonic() - self._began_s:5.0f} s  {text}", file=self._log)

    def cpu_s(self):
        """Of the processes that are alive, each with the children that it has waited for."""

        def used(processes, own=slice(0, 2)):
            total = 0
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    total += sum(psutil.Process(process.pid).cpu_times()[own])
            return round(total, 1)

        agents, waited_for = [agent.process for agent in self.agents], slice(2, 4)
        return {
            "this test": used([psutil.Process()]),
            "orchestrators": used(each.process for each in self.service.orchestrators),
            "agents": used(agents),
            "their fio and shells": used(agents, waited_for),
            "fio servers": used((each.listener for each in self.fio_servers), slice(0, 4)),
        }

    def complain(self, text):
        self.problems.append(text)
        self.say(f"PROBLEM {text}")

    def run(self, trials):
        self._waiting = list(trials)
        lanes = len(self.clusters)
        with ThreadPoolExecutor(lanes) as self._judges, ThreadPoolExecutor(lanes) as pool:
            try:
                list(pool.map(self._work, self.clusters))
            finally:
                self._ending.set()
        for trial in self._waiting:
            self.complain(f"soak-{trial.number} found no cluster left to run on")

    def _work(self, cluster):
        failures, trial, queued_id = 0, self._take(cluster), None
        while trial and not self._ending.is_set():
            campaign_id, queued_id, following = queued_id, None, None
            try:
                campaign_id = campaign_id or self._submit(cluster, trial)
                self._await_moment(cluster, trial, campaign_id)
                following = self._take(cluster, only_eager=True)
                queued_id = following and self._offer(cluster, following)[0]
                struck = self._strike(cluster, trial, campaign_id)
                self._await(lambda own=campaign_id: self._phase(own) == "done", "its end")
                run = Run(trial, cluster, struck, self.service.get(f"campaigns/{campaign_id}"))
                self.runs.append(run)
                self._judges.submit(self._judge, run, len(self.runs))
                failures = 0
            except Exception:
                failures += 1
                which = f"soak-{trial.number} ({campaign_id}, {cluster.name}, {trial.fault})"
                self.complain(f"{which}: {traceback.format_exc(-2)}")
                with contextlib.suppress(Exception):
                    self.service.ask("POST", f"campaigns/{campaign_id}/cancel")
            trial = following or (self._take(cluster) if failures < 2 else None)
        if failures >= 2:
            self.complain(f"{cluster.name} is given up")

    def _take(self, cluster, *, only_eager=False):
        with self._lock:
            trial = next((each for each in self._waiting if each.suits(cluster)), None)
            if trial is None or (only_eager and not trial.eager):
                return None
            self._waiting.remove(trial)
            return trial

    def _judge(self, run, count):
        try:
            readings = soak_oracle.readings(self, run)
        except Exception:
            self.complain(f"{run} can't be judged: {traceback.format_exc(-2)}")
            return
        self.readings += readings
        errors = [each.off_kernel for each in readings if each.off_kernel is not None]
        checks = (check for step in run.campaign["steps"] for check in step["checks"])
        notes = sorted({c["name"] for c in checks if c["outcome"] != "pass" and _counts(c)})
        notes += ["off by", *(f"{each:.2%}" for each in errors)] if errors else []
        ended = f"{ending(run)} [{verdicts(run.campaign['steps'])}]"
        self.say(f"{count:4} {run} {ended} {' '.join(notes)} {run.campaign['error'] or ''}")
        for reading in readings:
            for complaint in reading.complaints:
                self.complain(complaint)
            if reading.explanation:
                self.say(f"EXPLAINED {reading.explanation}")
        if blames_itself(run.campaign):
            self.complain(f"{run} met a fault of iofleet's own")

    def _offer(self, cluster, trial):
        """The campaign's id, or None and why: the cluster may have yet to get over a fault."""
        soak_faults.prepare(trial.fault, cluster, random.Random(trial.seed))
        key = {"Idempotency-Key": f"soak-{trial.number}"}
        # The answer waits for an inspection, and each further request would begin another.
        request = {"json": trial.spec(cluster), "headers": key, "timeout": 90}
        answer = self.service.ask("POST", "campaigns", **request)
        return answer.json().get("id"), answer.json().get("detail")

    def _submit(self, cluster, trial):
        deadline = time.monotonic() + _REFUSING_S
        while not (answer := self._offer(cluster, trial))[0]:
            assert time.monotonic() < deadline, f"it is still refused: {answer[1]}"
            self.say(f"{cluster.name} refuses soak-{trial.number}: {answer[1]}")
            assert not self._ending.wait(5), "the soak was called off"
        return answer[0]

    def _await_moment(self, cluster, trial, campaign_id):
        disks = cluster.disks.values()

        def has_come():
            phase = self._phase(campaign_id)
            if trial.early:
                return phase != "waiting"
            return phase == "done" or (phase in _LOADING and self.witness.loaded(disks))

        if trial.fault:
            self._await(has_come, "its beginning", 0.5)
            time.sleep(trial.delay_s)

    def _strike(self, cluster, trial, campaign_id):
        dice = random.Random(trial.seed)
        scene = soak_faults.Scene(
            self.service, self.clusters, self.witness, cluster, campaign_id, dice
        )
        if trial.fault is None:
            return False
        began_s, struck = time.monotonic(), getattr(soak_faults, trial.fault)(scene)
        # A fault of the service hits every cluster's campaign.
        self.say(
            f"     {trial.fault} of soak-{trial.number} took {time.monotonic() - began_s:.0f} s"
        )
        return struck

    def _phase(self, campaign_id):
        return self.service.get(f"campaigns/{campaign_id}/progress")["phase"]

    def _await(self, condition, what, every_s=1.5):
        deadline = time.monotonic() + STUCK_S
        while not (result := condition()):
            assert time.monotonic() < deadline, f"stuck: waited {STUCK_S} s for {what}"
            assert not self._ending.wait(every_s), "the soak was called off"
        return result


def _counts(check):
    return check["outcome"] != "skipped" and not check.get("waived")
