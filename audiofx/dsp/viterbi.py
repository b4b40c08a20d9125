"""The best path through a grid of pitches, by the Viterbi algorithm.

A frame has two layers of states: every bin voiced, then every bin unvoiced. The unvoiced layer
remembers the pitch across a gap. Scores are logarithms, so a path's score is their sum.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from audiofx.dsp.short_time import frames_of
from audiofx.kernels import compiled
from audiofx.kernels.choice import NUMPY

Floats = NDArray[np.float32]


class Transitions(NamedTuple):
    """The scores of going from one frame's state to the next one's."""

    step: Floats
    """The score of coming from each nearby bin, the lowest first. The middle is the same bin."""
    leave: Floats
    """A further score, for each bin, of leaving it."""
    stay: float
    """A further score if the voicing stays the same."""
    change: float
    """A further score if the voicing changes."""
    jump: float
    """The score of going from any state to any other, in place of all the above."""

    @property
    def bins(self) -> int:
        return len(self.leave)


def accumulate_scores(moves: Transitions, scores: Floats, kernels: str = NUMPY) -> None:
    """Add to each state's score that of the best path to it, in place.

    `scores` is `[frames, 2 * bins]`. Each row is left with a maximum of 0, as the first must have.
    """
    if kernels != NUMPY:
        compiled.accumulate_scores(kernels, moves, scores)
        return
    reach = len(moves.step) // 2
    layers = scores.reshape(len(scores), 2, moves.bins)
    padded = np.full((2, moves.bins + 2 * reach), -np.inf, np.float32)
    # Two views of `padded`: what is written to the first shows in the second at every shift.
    departures = padded[:, reach : reach + moves.bins]
    by_step = frames_of(padded, moves.bins, hop=1, axis=1)
    for earlier, row in pairwise(layers):
        departures[:] = np.maximum(earlier + moves.stay, earlier[::-1] + moves.change) + moves.leave
        row += (by_step + moves.step[:, None]).max(axis=1, initial=moves.jump)
        row -= row.max()


def trace_back(
    moves: Transitions, scores: Floats, last_state: int, kernels: str = NUMPY
) -> NDArray[np.int64]:
    """Return each frame's state on the best path to `last_state`, given accumulated scores."""
    if kernels != NUMPY:
        return compiled.trace_back(kernels, moves, scores, last_state)
    states = [last_state]
    for earlier in scores[-2::-1]:
        states.append(_best_origin(moves, earlier, states[-1]))
    return np.array(states[::-1])


def _best_origin(moves: Transitions, earlier: Floats, state: int) -> int:
    """Return the state of the `earlier` frame from which `state` is best reached."""
    layer, target = divmod(state, moves.bins)
    reach = len(moves.step) // 2
    first, stop = max(target - reach, 0), min(target + reach + 1, moves.bins)
    from_voiced, from_unvoiced = (moves.change, moves.stay) if layer else (moves.stay, moves.change)
    of_layer = np.array([[from_voiced], [from_unvoiced]], np.float32)
    departures = earlier.reshape(2, -1)[:, first:stop] + of_layer + moves.leave[first:stop]
    arrivals = departures + moves.step[first + reach - target : stop + reach - target]
    origin_layer, offset = divmod(int(arrivals.argmax()), stop - first)
    if arrivals[origin_layer, offset] >= moves.jump:
        return origin_layer * moves.bins + first + offset
    return int(earlier.argmax())
