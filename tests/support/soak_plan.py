"""What a seed makes of a soak: each campaign's spec, and the fault that it meets."""

import random
from dataclasses import dataclass

# Of 200 campaigns, how many meet each fault.
SHARES = {
    None: 68,
    "orchestrators_killed": 2,
    "one_orchestrator_killed": 3,
    "one_orchestrator_frozen": 3,
    "postgres_killed": 2,
    "agent_cut_off": 18,
    "agent_given_up": 2,
    "agent_killed": 8,
    "clock_wrong": 10,
    "clock_stepped": 14,
    "spool_full": 10,
    "fio_killed": 5,
    "fio_frozen": 14,
    "fio_garbage": 5,
    "disk_stalled": 18,
    "cancel": 18,
}
FAULTS = [name for name in SHARES if name]
# And how many have each shape.
SHAPES = {"plain": 130, "sweep": 14, "fill": 20, "hooks": 16, "action": 16, "search": 4}
# After these a cluster may stay leased for up to 140 s, so none is left until the end.
_LINGERING = {"agent_given_up", "agent_killed", "fio_killed", "fio_frozen", "fio_garbage"}
NEED_A_SERVER = {"fio_killed", "fio_frozen", "fio_garbage"}
_NEED_FIO = {*NEED_A_SERVER, "disk_stalled", "action", "search", "sweep"}
_EARLY_SHARE = 0.2


@dataclass(frozen=True)
class Trial:
    number: int
    fault: str | None
    shape: str
    # The fault comes this long after the load begins or, if early, after the campaign's turn does.
    delay_s: float
    early: bool
    # Whether it joins the queue while the campaign before it still runs.
    eager: bool
    # Where its targets are writable.
    rw: str
    block_bytes: int
    rate_iops: int
    warmup_s: int
    duration_s: int
    repeats: int
    retries: int
    # For the fault's own choices.
    seed: int

    @property
    def fills(self):
        return self.shape == "fill"

    def suits(self, cluster):
        if cluster.kind == "spdk":
            return not {self.fault, self.shape} & _NEED_FIO
        return cluster.writable or not self.fills

    def spec(self, cluster):
        test = {"rw": self.rw if cluster.writable else "randread", "bs": self.block_bytes}
        if cluster.kind == "spdk":
            test = {"rw": "randread", "iodepth": 32}
        elif self.shape == "search":
            test |= {"latency_limit": {"mean": "3ms"}, "probe_duration": "2s", "max_depth": 2}
        else:
            test["rate_iops"] = self.rate_iops
        test |= {
            "sweep": {"bs": [self.block_bytes, 24 * 1024]},
            "hooks": {"before": ["mark"]},
            "action": {"faults": [{"at": "3s", "action": "throttle", "for": "1s"}]},
        }.get(self.shape, {})
        return {
            "name": f"soak-{self.number}",
            "workers": {"cluster": cluster.name},
            "allow_writes": self.fills or test["rw"] != "randread",
            "allow_faults": self.shape in ("hooks", "action"),
            "warmup": f"{self.warmup_s}s",
            "duration": f"{6 if self.shape == 'action' else self.duration_s}s",
            "repeats": self.repeats if self.shape == "plain" else 1,
            "retries": self.retries,
            # With these nothing would be valid, and no number would be put to the test.
            "waive": {
                "active_set": "the disks are tiny",
                "generator_cpu": "the machine is shared",
                "durable_writes": "loop devices have a cache",
                **({"prefilled": "the stand-in stores nothing"} if cluster.kind == "spdk" else {}),
            },
            "tests": [test],
            **({"precondition": "fill"} if self.fills else {}),
        }


def trials(seed, count, without=()):
    """As far as there are enough, each shape comes once, and each fault once while a load runs."""
    dice = random.Random(seed)

    def moment(at_once):
        return "at once" if at_once else "early" if dice.random() < _EARLY_SHARE else "any"

    shares = {fault: share for fault, share in SHARES.items() if fault not in without}
    deck = [(fault, moment(first or not fault)) for fault, first in _dealt(dice, shares, count)]
    deck.sort(key=lambda card: dice.uniform(0, 0.6 if card[0] in _LINGERING else 1))
    shapes = [shape for shape, _ in _dealt(dice, SHAPES, count)]
    dice.shuffle(shapes)
    cards = enumerate(zip(deck, shapes, strict=True), 1)
    return [_trial(dice, number, *card, shape) for number, (card, shape) in cards]


def _dealt(dice, shares, count):
    """Each with whether it is the first of its kind."""
    firsts = dice.sample(list(shares), min(count, len(shares)))
    rest = dice.choices(list(shares), list(shares.values()), k=count - len(firsts))
    return [(each, True) for each in firsts] + [(each, False) for each in rest]


def _trial(dice, number, fault, moment, shape):
    warmup_s, duration_s = dice.randint(0, 1), dice.randint(3, 5)
    return Trial(
        number=number,
        fault=fault,
        shape=shape,
        delay_s=dice.uniform(0, {"at once": 0, "early": 4, "any": warmup_s + duration_s}[moment]),
        early=moment == "early",
        eager=dice.random() < 0.3,
        rw=dice.choice(["randread", "randwrite", "randwrite", "write", "randrw"]),
        block_bytes=dice.choice([8, 16, 32, 64]) * 1024,
        rate_iops=dice.randrange(40, 80),
        warmup_s=warmup_s,
        duration_s=duration_s,
        repeats=dice.choice([1, 1, 1, 1, 1, 2]),
        retries=dice.choice([0, 1, 2]),
        seed=dice.getrandbits(32),
    )
