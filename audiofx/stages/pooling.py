"""From a sequence to one vector."""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np

from audiofx.engine.builder import Value
from audiofx.engine.graph import Graph
from audiofx.engine.streams import Step, Stream
from audiofx.ops.moments import Moments
from audiofx.spec import Block, Spec
from audiofx.stages.base import Stage


class Pool(Stage):
    """One vector for the file or, after a `window` stage, for each window."""

    accepts = ("frames", "windows")

    mode: Literal["mean", "max", "last", "mean_std"] = "mean"
    """`last` takes each LSTM direction's own last state. `mean_std` is the means, then the
    population deviations."""

    @property
    def waits(self) -> bool:
        return self.source.form == "frames"

    def infer(self) -> Spec:
        width = self.source.shape[-1]
        spec = self.source.but(shape=(width,), timed=not self.waits)
        return spec.regrouped(2 * width) if self.mode == "mean_std" else spec.but(backward=0)

    def count(self, rows: int) -> int:
        return min(rows, 1) if self.waits else rows

    def steps(self) -> list[Step]:
        return [_Summary(self)] if self.waits else [self._inside_windows]

    def _inside_windows(self, block: Block) -> Block:
        (pooled,) = _Summary(self).feed([block.swapaxes(0, 1)], final=True)
        return np.asarray(pooled[0])

    def export(self, graph: Graph, x: Value) -> Value:
        if self.waits:
            pooled = graph.masked(self._export_sequences(graph, x), 3)  # zeros for no frames
            graph.lengths = None
            return pooled
        windows, graph.lengths = graph.lengths, None  # inside a window, every frame counts
        pooled = self._export_sequences(graph, x.reshape(-1, *self.source.shape))
        graph.lengths = windows
        return pooled.reshape(x.size(0), -1, *self.spec.shape)

    def _export_sequences(self, graph: Graph, x: Value) -> Value:
        if self.mode == "max":
            return graph.over_time("Max", x, 3)
        first = x.slice(1, 0, 1)
        if self.mode == "last":
            last = graph.rows_at(x, graph.Max(graph.lengths_of(x) - 1, 0).reshape(-1, 1))
            return graph.Where(self.ran_backward(), first, last) if self.source.backward else last
        mean = graph.over_time("Mean", x - first, 3)
        if self.mode == "mean":
            return mean + first
        centred = x - first - mean
        deviation = graph.Sqrt(graph.over_time("Mean", centred * centred, 3))
        return graph.Concat(mean + first, deviation, axis=2)

    def ran_backward(self) -> Block:
        """Which columns have their last state in the first frame."""
        return np.arange(self.source.shape[-1], 0, -1) <= self.source.backward


class _Summary(Stream):
    """Pools along the first axis as the blocks pass, so it needs no spool."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._moments = Moments()
        self._value: Block | None = None

    def feed(self, blocks: Iterable[Block], final: bool) -> Iterator[Block]:
        for block in blocks:
            self._value = self._including(block)
        if final and self._value is not None:
            yield self._value[None].astype(np.float32)

    def _including(self, block: Block) -> Block:
        mode, so_far = self._pool.mode, block[0] if self._value is None else self._value
        if mode == "max":
            return np.asarray(np.maximum(so_far, block.max(axis=0)))
        if mode == "last":
            return np.where(self._pool.ran_backward(), so_far, block[-1])
        self._moments.add(block)
        if mode == "mean":
            return self._moments.mean
        return np.concatenate([self._moments.mean, self._moments.deviation()], axis=-1)
