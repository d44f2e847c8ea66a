"""One pass of the guard for all the loads that a worker runs at once.

To the guard, a load that is running is a use of its targets, and to the kernel so is its exclusive
open. So the first load to touch a target clears it for all, and the last one to end lets it go.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

from iofleet_agent.guard.exclusive import ExclusiveOpens
from iofleet_agent.guard.inspection import TargetState


@dataclass(eq=False)
class Clearance:
    """Targets that passed the guard for writing, and have been held since."""

    states: list[TargetState]
    opens: ExclusiveOpens
    # The assignments that use it.
    users: set[int] = field(default_factory=set)
    # The end of some load's I/O was not seen.
    unsettled: bool = False


class Clearances:
    """Of one worker. Hold `lock` for each call, and until what follows from it is done."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._open: list[Clearance] = []

    def add(self, user: int, states: list[TargetState], opens: ExclusiveOpens) -> None:
        self._open.append(Clearance(states, opens, {user}))

    def join(self, user: int, paths: Iterable[str]) -> list[TargetState]:
        """Those of the targets that are cleared already."""
        wanted, joined = set(paths), []
        for clearance in self._open:
            if own := [each for each in clearance.states if each.facts.path in wanted]:
                clearance.users.add(user)
                joined += own
        return joined

    def leave(self, user: int, *, settled: bool) -> list[TargetState]:
        """Lets go of what no other load uses. Returns those of which all I/O is surely over."""
        over = []
        for clearance in [each for each in self._open if user in each.users]:
            clearance.users.remove(user)
            clearance.unsettled |= not settled
            if not clearance.users:
                self._open.remove(clearance)
                clearance.opens.release()
                over += [] if clearance.unsettled else clearance.states
        return over
