"""Draws which stage feeds which, in the margin of a list of the stages."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

AUDIO = "audio"


def draw_branches(inputs: Mapping[str, Sequence[str]]) -> list[str]:
    """Return a margin for the audio's line, and one for each stage's. A plain chain has none.

    Rows that a later stage takes run down a lane of their own. `●` is where they start, and a
    stage takes the lanes that turn towards it.
    """
    names = [AUDIO, *inputs]
    if all(list(inputs[name]) == [before] for before, name in pairwise(names)):
        return [""] * len(names)
    last_consumer = {source: name for name, sources in inputs.items() for source in sources}
    lanes: list[str | None] = []
    margins = []
    for name in names:
        sources = inputs.get(name, ())
        taken = [lanes.index(source) for source in sources]
        cells = ["│" if lane else " " for lane in lanes]
        for lane, source in zip(taken, sources, strict=True):
            ends = last_consumer[source] == name
            cells[lane] = "└" if ends else "├"
            lanes[lane] = None if ends else source
        own = _own_lane(lanes, taken)
        cells += [" "] * (len(lanes) - len(cells))
        cells[own], lanes[own] = "●", name if name in last_consumer else None
        margins.append(_connected(cells, min([*taken, own]), own))
    width = max(len(margin.rstrip()) for margin in margins) + 1
    return [margin.rstrip().ljust(width) for margin in margins]


def _own_lane(lanes: list[str | None], taken: list[int]) -> int:
    """Return the first free lane from the rightmost that is taken, adding one if need be."""
    start = max(taken, default=0)
    if None not in lanes[start:]:
        lanes.append(None)
    return lanes.index(None, start)


def _connected(cells: list[str], first: int, last: int) -> str:
    """Join the cells, with a line across from the lane `first` to the lane `last`."""
    crossed = {" ": "─", "└": "┴", "├": "┼"}
    margin = ""
    for lane, cell in enumerate(cells):
        margin += crossed.get(cell, cell) if first < lane < last else cell
        margin += "─" if first <= lane < last else " "
    return margin
