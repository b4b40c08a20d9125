"""The graph that stages export into. It knows about time: lengths, padding and streaming state.

Values are `[batch, time, ...]`, and complex ones have a last axis of 2. A stage that looks along
time does so through these helpers, and so works in all three kinds of model: plain, with a length
for each row of the batch, and streaming.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from audiofx.engine.builder import Builder, Value, larger, smaller
from audiofx.engine.sliding import Sliding

DftForm = Literal["auto", "factored", "conv", "native"]


class Carried(NamedTuple):
    """A streaming model's state: an input that starts as zeros, and the output that replaces it."""

    before: Value
    after: Value
    shape: tuple[int | str, ...]


SUM_RUN = 1024


class Graph(Builder):
    def __init__(self, opset: int, dft: DftForm, streaming: bool) -> None:
        super().__init__(opset)
        self.dft = dft
        self.streaming = streaming
        self.lengths: Value | None = None
        """How many time steps of the latest value are real: `[batch]`, or `[1]` when streaming.
        None means all. The steps beyond hold finite values of no meaning."""
        self.carried: list[Carried] = []
        self.last_chunk = Value(self, "last", np.dtype(bool))

    def lengths_of(self, x: Value) -> Value:
        return self.lengths or x.size(1)

    def count(self, x: Value, rank: int) -> Value:
        """The lengths as float32, shaped to divide a sum over time."""
        return self.Max(self.lengths_of(x), 1).astype(np.float32).reshape(-1, *[1] * (rank - 1))

    def masked(self, x: Value, rank: int, fill: float = 0.0) -> Value:
        """`x` with `fill` in the steps past each row's length."""
        if self.lengths is None:
            return x
        real = self.arange(0, x.size(1)) < self.lengths.reshape(-1, 1)
        return self.Where(real.reshape(0, 0, *[1] * (rank - 2)), x, self.constant(fill, x.dtype))

    def over_time(self, kind: str, x: Value, rank: int, axes: Sequence[int] = ()) -> Value:
        """The Mean or Max of each row's real steps, and over `axes` too."""
        if kind == "Max":
            lowest = float(np.finfo(np.float32).min)
            peak = self.reduce("Max", self.masked(x, rank, lowest), [1, *axes])
            return self.masked(peak, rank)  # a row with no real step stays finite
        terms = self.masked(x, rank)
        if rank == 2:  # A runtime's one long float32 sum of samples would lose several digits.
            padded = self._pad_time(terms, 0, SUM_RUN - x.size(1) % SUM_RUN, rank)
            terms = self.reduce("Sum", padded.reshape(0, -1, SUM_RUN), [2], keep=False)
        mean = self.reduce("Sum", terms, [1]) / self.count(x, rank)
        return self.reduce("Mean", mean, axes) if axes else mean

    def rows_at(self, x: Value, indices: Value) -> Value:
        """`x[b, indices[b]]` for each row `b` of the batch; one row of indices serves all."""
        indices = self.Expand(indices, self.integers(x.size(0), 1))
        return self.GatherND(x, self.Unsqueeze(indices, [2]), batch_dims=1)

    def frames(self, x: Value, size: int, hop: int, shape: tuple[int, ...] = ()) -> Value:
        """What `slide` returned, as `[batch, windows, size, *shape]`."""
        depth = -(-size // hop)  # gathering whole hops is far faster than gathering each row
        if spare := depth * hop - size:
            x = self._pad_time(x, 0, spare, len(shape) + 2)
        hops = x.reshape(0, -1, hop, *shape)
        indices = self.arange(0, hops.size(1) - (depth - 1)).reshape(-1, 1) + np.arange(depth)
        windows = hops.take(indices, axis=1).reshape(0, -1, depth * hop, *shape)
        return windows.slice(2, 0, size) if spare else windows

    def slide(self, x: Value, sliding: Sliding, shape: tuple[int, ...] = ()) -> Value:
        """The padded rows that the windows cover, exactly. `shape` is that of one row."""
        if sliding == Sliding():
            return x
        if self.streaming:
            return self._slide_chunk(x, sliding, shape)
        windows = sliding.count(x.size(1))
        if self.lengths is not None:  # every row may be too short, and empty tensors fail
            windows = larger(windows, 1)
        start, stop = sliding.start(0), sliding.stop(windows)
        if self.lengths is None and not sliding.pads:
            covered = x.slice(1, start, stop)
        elif self.lengths is None or sliding.mode == "constant":
            padded = self._padded(x, sliding, larger(stop - x.size(1), 1), len(shape) + 2)
            covered = padded.slice(1, max(start, 0), stop + max(-start, 0))
        else:
            rows = larger(self.lengths, 1).reshape(-1, 1)
            covered = self.rows_at(x, sliding.source_of(self.arange(start, stop), rows))
        if self.lengths is not None:
            self.lengths = sliding.count(self.lengths)
        return covered

    def _padded(self, x: Value, sliding: Sliding, after: Value, rank: int) -> Value:
        before, rows = max(sliding.before, 0), x.size(1)
        if sliding.mode == "constant":
            x = self.masked(x, rank, sliding.value)
            return self._pad_time(x, before, after, rank, sliding.value)

        def edge(start: int | Value, stop: int | Value) -> Value:
            return x.take(sliding.source_of(self.arange(start, stop), rows), axis=1)

        head = [edge(-before, 0)] if before else []
        return self.Concat(*head, x, edge(rows, rows + after), axis=1)

    def _pad_time(
        self, x: Value, before: int, after: int | Value, rank: int, value: float = 0
    ) -> Value:
        rest = [0] * (rank - 2)
        return self.Pad(x, self.integers(0, before, *rest, 0, after, *rest), float(value))

    def _slide_chunk(self, x: Value, sliding: Sliding, shape: tuple[int, ...]) -> Value:
        """Always covers one window at least, as runtimes refuse empty tensors."""
        history, keep = self.state("rows", ("batch", sliding.history, *shape))
        seen, count = self.state("count", (1,), np.int64)
        fresh = self.lengths_of(x)
        rows, total = self.Concat(history, x, axis=1), seen + fresh
        keep(rows.slice(1, fresh, fresh + sliding.history))
        count(total)

        done, ready = sliding.ready(seen), sliding.ready(total)
        if sliding.after > 0 or sliding.at_least or sliding.mode == "symmetric":
            ready = self.Where(self.last_chunk, sliding.count(total), ready)
        self.lengths = ready - done
        positions = self.arange(sliding.start(done), sliding.stop(larger(ready, done + 1)))
        indices = sliding.source_of(positions, larger(total, 1)) - (seen - sliding.history)
        covered = rows.take(smaller(larger(indices, 0), rows.size(1) - 1), axis=1)
        if sliding.mode == "constant" and sliding.pads:
            inside = ((positions >= 0) & (positions < total)).reshape(1, -1, *[1] * len(shape))
            return self.Where(inside, covered, float(sliding.value))
        return covered

    def state(
        self, label: str, shape: tuple[int | str, ...], dtype: DTypeLike = np.float32
    ) -> tuple[Value, Callable[[Value], Any]]:
        """A value carried over from the last chunk, and a function that sets the next one's."""
        before = Value(self, f"state_{self.scope}_{label}_{len(self.carried)}", np.dtype(dtype))
        return before, lambda after: self.carried.append(Carried(before, after, shape))
