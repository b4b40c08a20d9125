"""The maximum over neighbouring bands, which is the `max_size` of `pcen` and `onset_strength`."""

import numpy as np

from audiofx.dsp.short_time import frames_of
from audiofx.graph import Graph, Value
from audiofx.spec import Block


def band_maximum(frames: Block, size: int) -> Block:
    """Return `[frames, bands]` with each value raised to the highest of `size` bands around it."""
    if size == 1:
        return frames
    padded = np.pad(frames, [(0, 0), _bands_below_and_above(size)], "edge")
    return np.asarray(frames_of(padded, size, 1, axis=1).max(axis=2))


def export_band_maximum(graph: Graph, frames: Value, size: int) -> Value:
    """Add `band_maximum` to a graph, for `[batch, frames, bands]`."""
    if size == 1:
        return frames
    return graph.MaxPool(frames, kernel_shape=[size], pads=list(_bands_below_and_above(size)))


def _bands_below_and_above(size: int) -> tuple[int, int]:
    return size // 2, (size - 1) // 2
