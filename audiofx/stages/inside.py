"""Slides a window inside each row: along a frame's samples, or along a window's frames."""

import numpy as np

from audiofx.errors import UsageError
from audiofx.graph import Graph, Value
from audiofx.spec import Block, Spec
from audiofx.spec.sliding import Sliding


class Inside:
    """Pads each row as `sliding` would pad a whole input of that length."""

    def __init__(self, sliding: Sliding, source: Spec) -> None:
        self._sliding, self._shape = sliding, source.shape
        length = source.shape[0]
        self.windows: int = sliding.count(length)
        if not self.windows:
            kind = "frames" if source.form == "windows" else "values"
            raise UsageError(
                f"each row that it gets has {length} {kind}, which are too few. "
                "Make those rows longer."
            )
        self._start, self._stop = sliding.start(0), sliding.stop(self.windows)
        self.length = self._stop - self._start
        """The length of a padded row."""
        positions = np.arange(self._start, self._stop)
        self._sources = sliding.source_of(positions, length)
        self._is_padding = (positions < 0) | (positions >= length)

    def padded(self, block: Block) -> Block:
        """Return `[rows, length, ...]`: each row padded or cropped to what its windows cover."""
        if not self._is_padding.any():
            return block[:, self._start : self._stop]
        padded = np.empty((len(block), self.length, *block.shape[2:]), block.dtype)
        first = max(self._start, 0)
        real = block[:, first : max(self._stop, 0)]
        before = first - self._start
        padded[:, before : before + real.shape[1]] = real
        if self._sliding.mode == "constant":
            padded[:, self._is_padding] = self._sliding.value
        else:
            padded[:, self._is_padding] = block[:, self._sources[self._is_padding]]
        return padded

    def export_padded(self, graph: Graph, x: Value) -> Value:
        """Add `padded` to a graph, for `[batch, time, ...]`."""
        if not self._is_padding.any():
            return x.slice(2, self._start, self._stop)
        padded = x.take(self._sources, axis=2)
        if self._sliding.mode != "constant":
            return padded
        is_padding = self._is_padding.reshape(-1, *[1] * (len(self._shape) - 1))
        return graph.Where(is_padding, float(self._sliding.value), padded)
