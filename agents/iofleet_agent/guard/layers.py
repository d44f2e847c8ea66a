"""What lies beneath and beside a target on its machine. No I/O here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from iofleet_agent.contract.messages import Place
from iofleet_agent.guard.observations import Observations, is_count


@dataclass(frozen=True)
class Layer:
    """The device `upper` is `length` bytes of `lower`, from `offset`.

    A member of a RAID or mapped volume is the exception: the volume is somewhere within it.
    """

    # partition, loop or member.
    kind: str
    upper: str
    upper_name: str
    lower: str
    offset: int
    length: int
    lower_name: str


def layers_of(machine: Observations) -> list[Layer]:
    rows = (each.split(" ", 6) for each in machine.every("layer"))
    return [
        Layer(row[0], row[1], row[2], row[3], int(row[4]), int(row[5]), row[6])
        for row in rows
        if len(row) == 7 and is_count(row[4]) and is_count(row[5])
    ]


def descend(place: Place, layers: Sequence[Layer]) -> Iterator[tuple[Layer, Place]]:
    """Each layer beneath `place`, which is named by its node, with the same bytes in its lower."""
    for layer in layers:
        if layer.upper != place.name:
            continue
        below = Place(layer.lower, 0, layer.length, exact=False)
        if layer.kind != "member":
            start, end = place.start + layer.offset, place.end + layer.offset
            below = replace(place, name=layer.lower, start=start, end=end)
        yield layer, below
        yield from descend(below, [each for each in layers if each is not layer])


def beside(node: str, size: int, layers: Sequence[Layer]) -> Iterator[tuple[Layer, Layer]]:
    """Each loop device at or beneath `node`, with each other layer that reaches the same bytes."""
    beneath = list(descend(Place(node, 0, size), layers))
    own = {layer for layer, _ in beneath}
    loops = [layer for layer, _ in beneath if layer.kind == "loop"]
    if not loops:
        return
    reached = [place for layer, place in beneath if layer.kind == "loop"]
    reached += [each for place in reached for _, each in descend(place, layers)]
    for other in layers:
        start = Place(other.lower, other.offset, other.offset + other.length)
        path = [(other, start), *descend(start, layers)]
        # What lies on the target's own devices is for the check of its family.
        if any(layer in own and layer.kind == "loop" for layer, _ in path) or other in own:
            continue
        if any(place.overlaps(each) for _, place in path for each in reached):
            yield loops[-1], other
