"""Harmless actions that write down when they run, and what their file then says."""

import math
from dataclasses import dataclass
from pathlib import Path

SLOW_S = 4
# By name, how long its `do` and its undo take.
FAULTS = {
    "quick": (0, 0),
    "slow-do": (SLOW_S, 0),
    "slow-undo": (0, SLOW_S),
    "slow-both": (SLOW_S, SLOW_S),
}
_HOOKS = {"hook": (0, 1), "slow-hook": (2, 1), "last-hook": (0, 0)}
# A command is told nothing of its order, but its keeper's last argument is the order's folder.
_SCRIPT = """
mapfile -d '' keeper < /proc/$PPID/cmdline
echo "${keeper[-1]##*/} $2 $3-began ${EPOCHREALTIME/,/.}" >> "$1"
sleep "$4"
echo "${keeper[-1]##*/} $2 $3-ended ${EPOCHREALTIME/,/.}" >> "$1"
"""
_WHOLE = ["do-began", "do-ended", "undo-began", "undo-ended"]


@dataclass(frozen=True)
class Trace:
    """What was run for one order."""

    order_id: str
    name: str
    marks: list[tuple[str, float]]

    def at(self, mark):
        return next((at for each, at in self.marks if each == mark), math.inf)

    def count(self, mark):
        return sum(each == mark for each, _ in self.marks)

    @property
    def undone(self):
        return [mark for mark, _ in self.marks[: len(_WHOLE)]] == _WHOLE

    def stands(self, at):
        return self.at("do-began") <= at < self.at("undo-ended")


class ActionWitness:
    def __init__(self, path: Path):
        self._path = path
        path.touch()

    def actions(self):
        """For a workers file."""

        def command(name, half, takes_s):
            return ["bash", "-c", _SCRIPT, "witness", str(self._path), name, half, str(takes_s)]

        return {
            name: {
                "do": command(name, "do", do_s),
                "undo": command(name, "undo", undo_s),
                "timeout": f"{2 * SLOW_S}s",
            }
            for name, (do_s, undo_s) in (FAULTS | _HOOKS).items()
        }

    def traces(self):
        """In the order in which they began."""
        found = {}
        for line in self._path.read_text().split("\n")[:-1]:
            order_id, name, mark, at = line.split()
            found.setdefault(order_id, Trace(order_id, name, [])).marks.append((mark, float(at)))
        return list(found.values())
