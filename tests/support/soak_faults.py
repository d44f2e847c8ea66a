"""The soak's faults. Each mends what it broke, and returns whether it struck a running load."""

import contextlib
import random
import signal
import time
from dataclasses import dataclass

from tests.support.soak_cluster import Cluster
from tests.support.soak_service import Service
from tests.support.witness import Witness


@dataclass(frozen=True)
class Scene:
    service: Service
    clusters: list[Cluster]
    witness: Witness
    cluster: Cluster
    campaign_id: str
    dice: random.Random

    def loaded(self):
        return self.witness.loaded(self.cluster.disks.values())

    def agent(self):
        return self.dice.choice(self.cluster.agents)

    def pause(self, least_s, most_s):
        time.sleep(self.dice.uniform(least_s, most_s))

    @contextlib.contextmanager
    def service_to_itself(self):
        """Yields whether any cluster is under load. Just after another outage, none may be."""
        with self.service.turn:
            disks = [each.disks.values() for each in self.clusters if each.disks]
            yield _comes_true(lambda: any(map(self.witness.loaded, disks)), 20)


def orchestrators_killed(scene):
    return _kill_orchestrators(scene, scene.service.orchestrators)


def one_orchestrator_killed(scene):
    return _kill_orchestrators(scene, [scene.dice.choice(scene.service.orchestrators)])


def _kill_orchestrators(scene, victims):
    with scene.service_to_itself() as struck:
        scene.service.kill_orchestrators(victims, scene.dice.uniform(1, 10))
    return struck


def one_orchestrator_frozen(scene):
    victim = scene.dice.choice(scene.service.orchestrators)
    with scene.service_to_itself() as struck:
        victim.process.send_signal(signal.SIGSTOP)
        victim.healthy = False
        # The longest outlasts the time for which it may hold a transaction open.
        time.sleep(scene.dice.choice([3, 12, 35]))
        victim.process.send_signal(signal.SIGCONT)
        victim.healthy = True
    return struck


def postgres_killed(scene):
    with scene.service_to_itself() as struck:
        scene.service.kill_postgres(scene.dice.uniform(0, 10))
    return struck


def agent_cut_off(scene):
    struck = scene.loaded()
    scene.agent().link.stall(scene.dice.choice([1, 2, 4, 8, 15, 30]))
    return struck


def agent_given_up(scene):
    """Cut off for longer than the orchestrator waits."""
    struck = scene.loaded()
    scene.agent().link.stall(scene.dice.uniform(68, 80))
    return struck


def agent_killed(scene):
    agent, struck = scene.agent(), scene.loaded()
    agent.process.kill()
    agent.process.wait()
    scene.pause(0, 5)
    agent.start()
    return struck


def clock_wrong(scene):
    """By minutes, from before the campaign until further notice; see `prepare`."""
    struck = scene.loaded()
    return struck and all(_clock_is_as_set(scene.service, each) for each in scene.cluster.agents)


def clock_stepped(scene):
    agent, struck = scene.agent(), scene.loaded()
    agent.set_clock(agent.ahead_s + scene.dice.choice([-3600, -90, -3, 3, 90, 3600]))
    return struck and _clock_is_as_set(scene.service, agent)


def _clock_is_as_set(service, agent):
    """By the agent's own account, which shows that libfaketime has a hold on it."""
    query = "SELECT FROM hosts WHERE name = %s AND abs(clock_ahead_s - %s) < 1"
    return _comes_true(lambda: service.query(query, agent.host, agent.ahead_s), 60)


def _comes_true(condition, within_s):
    deadline = time.monotonic() + within_s
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return bool(result)


def spool_full(scene):
    agent, struck = scene.agent(), scene.loaded()
    ballast, said = agent.data_dir / "ballast", len(agent.commands[-1].stderr)
    until = time.monotonic() + scene.dice.uniform(2, 5)
    with ballast.open("wb", buffering=0) as file:
        # Again and again, since the agent makes room with each segment that it has sent.
        while time.monotonic() < until:
            try:
                file.write(bytes(2**20))
            except OSError:
                time.sleep(0.02)
    ballast.unlink()
    return struck and "can't write its spool" in agent.commands[-1].stderr[said:]


def fio_killed(scene):
    struck = scene.loaded()
    scene.cluster.fio.kill()
    scene.pause(0, 5)
    scene.cluster.start_fio()
    return struck


def fio_frozen(scene):
    struck = scene.loaded()
    scene.cluster.fio.freeze()
    # From a hiccup to longer than the agent waits.
    time.sleep(scene.dice.choice([0.3, 0.7, 1.5, 3, 6, 25]))
    scene.cluster.fio.thaw()
    return struck


def fio_garbage(scene):
    struck = scene.loaded()
    taken = scene.cluster.fio_port.garble(scene.dice.uniform(2, 4), scene.dice.random())
    return struck and taken > 0


def disk_stalled(scene):
    """A load at a set rate falls behind, and then catches up."""
    struck = scene.loaded()
    with scene.cluster.stalled(scene.dice):
        time.sleep(scene.dice.choice([0.2, 0.4, 0.8, 1.5, 3, 6]))
    return struck


def cancel(scene):
    struck = scene.loaded()
    return scene.service.ask("POST", f"campaigns/{scene.campaign_id}/cancel").is_success and struck


def prepare(fault, cluster, dice):
    """What has to be so before the campaign is submitted."""
    if fault == "clock_wrong":
        for agent in cluster.agents:
            agent.set_clock(dice.choice([-1, 1]) * dice.randint(120, 1200))
