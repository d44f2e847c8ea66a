"""What a seed makes of a soak: each campaign's spec, and the fault that it meets."""

import random
from dataclasses import dataclass

# Of 200 campaigns, how many meet each fault.
SHARES = {
    None: 70,
    "orchestrators_killed": 3,
    "one_orchestrator_killed": 4,
    "one_orchestrator_frozen": 4,
    "postgres_killed": 4,
    "agent_cut_off": 18,
    "agent_given_up": 3,
    "agent_killed": 12,
    "clock_wrong": 12,
    "clock_stepped": 16,
    "spool_full": 10,
    "fio_killed": 6,
    "fio_frozen": 12,
    "fio_garbage": 6,
    "cancel": 20,
}
FAULTS = [name for name in SHARES if name]
# After these a cluster may stay leased for up to 140 s, so none is left until the end.
_LINGERING = {"agent_given_up", "agent_killed", "fio_killed", "fio_frozen", "fio_garbage"}
_EARLY_SHARE = 0.2


@dataclass(frozen=True)
class Trial:
    number: int
    fault: str | None
    # The fault comes this long after the load begins or, if early, after the campaign's turn does.
    delay_s: float
    early: bool
    # Whether it joins the queue while the campaign before it still runs.
    eager: bool
    block_bytes: int
    rate_iops: int
    warmup_s: int
    duration_s: int
    repeats: int
    retries: int
    # For the fault's own choices.
    seed: int

    def spec(self, cluster):
        test = {"rw": "randread", "bs": self.block_bytes, "rate_iops": self.rate_iops}
        return {
            "name": f"soak-{self.number}",
            "workers": {"cluster": cluster},
            "warmup": f"{self.warmup_s}s",
            "duration": f"{self.duration_s}s",
            "repeats": self.repeats,
            "retries": self.retries,
            # With these two nothing would be valid, and no number would be put to the test.
            "waive": {"active_set": "the disks are tiny", "generator_cpu": "the machine is shared"},
            "tests": [test],
        }


def trials(seed, count):
    """However few they are, each fault comes at least once while a load runs."""
    dice = random.Random(seed)
    whole = sum(SHARES.values())
    deck = [
        (fault, "early" if dice.random() < _EARLY_SHARE else "any") if nth else (fault, "at once")
        for fault in FAULTS
        for nth in range(max(1, SHARES[fault] * count // whole))
    ]
    assert count > len(deck), f"{count} campaigns are too few for every fault; run {len(deck) + 1}"
    deck += [(None, "at once")] * (count - len(deck))
    deck.sort(key=lambda card: dice.uniform(0, 0.6 if card[0] in _LINGERING else 1))
    return [_trial(dice, number, *card) for number, card in enumerate(deck, 1)]


def _trial(dice, number, fault, moment):
    warmup_s, duration_s = dice.randint(0, 1), dice.randint(3, 5)
    return Trial(
        number=number,
        fault=fault,
        delay_s=dice.uniform(0, {"at once": 0, "early": 4, "any": warmup_s + duration_s}[moment]),
        early=moment == "early",
        eager=dice.random() < 0.3,
        block_bytes=dice.choice([8, 16, 32, 64]) * 1024,
        rate_iops=dice.randrange(50, 150),
        warmup_s=warmup_s,
        duration_s=duration_s,
        repeats=dice.choice([1, 1, 1, 2]),
        retries=dice.choice([0, 1, 2]),
        seed=dice.getrandbits(32),
    )
