"""What a seed makes of a soak of actions: each scenario's spec, its blow, and the blow's moment."""

import itertools
import math
import random
from dataclasses import dataclass

from tests.support.soak_action_witness import SLOW_S

# Those that keep a cluster busy for over a minute come first.
BLOWS = ("agent_gone", "agent_restarted", "cancel", "orchestrators_killed", "postgres_killed")
# One of these is dealt to a whole wave at once.
SHARED = ("orchestrators_killed", "postgres_killed")
MOMENTS = ("before", "start", "do", "lasting", "undo")
# So near to the fault's time, on either side, a blow counts as at its start.
START_S = 1
# A shared blow comes this far into the windows, and each fault is timed to meet it at its moment.
_SHARED_AT_S = 5
_OWN_WAVE = 15


@dataclass(frozen=True)
class Scenario:
    number: int
    blow: str
    moment: str
    # From 0 to 1: how far into its moment the blow comes.
    depth: float
    # How long what was killed stays down, if it comes back.
    down_s: float
    action: str
    at_s: float
    for_s: float
    before: list[str]
    after: list[str]
    retries: int
    # Whether a second campaign with a fault waits for the same cluster.
    followed: bool

    def __str__(self):
        return f"scenario {self.number} ({self.blow}, {self.moment})"

    def specs(self, cluster):
        hooks = {key: own for key, own in (("before", self.before), ("after", self.after)) if own}
        own = _spec(cluster, self.action, self.at_s, self.for_s, hooks) | {"retries": self.retries}
        return [own, _spec(cluster, "quick", 0, 1, {})] if self.followed else [own]


def _spec(cluster, action, at_s, for_s, hooks):
    fault = {"action": action, "at": f"{at_s:g}s", "for": f"{for_s:g}s"}
    return {
        "workers": {"cluster": cluster},
        "allow_faults": True,
        "warmup": "2s",
        "duration": f"{math.ceil(at_s + for_s) + 1}s",
        "tests": [{"rw": "randread", "rate_iops": 20, "faults": [fault], **hooks}],
    }


def waves(seed, count):
    """Lists of scenarios that begin together. Each 25 have every blow at every moment."""
    rounds, rest = divmod(count, len(BLOWS) * len(MOMENTS))
    assert rounds > 0 == rest, f"{count} scenarios can't cover all evenly; run a multiple of 25"
    dice, numbers = random.Random(seed), itertools.count(1)
    rows = [
        [_scenario(dice, next(numbers), blow, moment) for moment in MOMENTS]
        for blow in BLOWS
        for _ in range(rounds)
    ]
    own = [each for row in rows for each in row if each.blow not in SHARED]
    shared = [row for row in rows if row[0].blow in SHARED]
    dice.shuffle(shared)
    return [own[n : n + _OWN_WAVE] for n in range(0, len(own), _OWN_WAVE)] + shared


def _scenario(dice, number, blow, moment):
    actions = {
        "do": ["slow-do", "slow-both"],
        "lasting": ["quick", "slow-undo"],
        "undo": ["slow-undo"],
    }.get(moment, ["quick", "slow-do", "slow-undo", "slow-both"])
    # Some are due while their slow `do` still runs.
    for_s = {"lasting": 2 * SLOW_S, "undo": 2}.get(moment, dice.randint(2, 6))
    if blow == "cancel" and moment != "undo":
        # Or an undo that came at its time would pass for one that the cancel brought.
        for_s = 30
    if blow == "agent_restarted" and moment == "lasting":
        # The next agent cuts it short, however slow its start, so that the step is run again.
        for_s = 30
    ahead_s = {"do": (START_S + SLOW_S) / 2, "lasting": for_s / 2, "undo": for_s + SLOW_S / 2}
    at_s = _SHARED_AT_S - ahead_s.get(moment, 0) if blow in SHARED else dice.randint(1, 3)
    # With no agent, a hook's deadline is over ten minutes away.
    hooked = blow != "agent_gone" and (moment == "before" or dice.random() < 0.5)
    # Nor is there a point in waiting minutes for more steps that can't begin.
    futile = (blow, moment) == ("agent_gone", "before")
    return Scenario(
        number=number,
        blow=blow,
        moment=moment,
        depth=dice.random(),
        down_s=dice.uniform(0, 6),
        action=dice.choice(actions),
        at_s=at_s,
        for_s=for_s,
        before=["slow-hook" if moment == "before" else "hook"] * hooked,
        after=["last-hook"] * (hooked and dice.random() < 0.5),
        retries=0 if futile else 1,
        followed=dice.random() < 0.3 and not futile,
    )
