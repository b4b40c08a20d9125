"""The steps that remember something between blocks. One of each exists for each running stream."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from audiofx.engine.sliding import Sliding
from audiofx.spec import Block
from audiofx.storage.spool import Spool

State = TypeVar("State")


class Clock(NamedTuple):
    """How times in a stage's output relate to times in its input."""

    source_times: Callable[[NDArray[np.float64]], NDArray[np.float64]]
    stretch: float = 1.0
    """Seconds of the input in a second of the output, between any gaps."""


class Stream:
    clock: Clock | None = None
    """Set by a stream that drops or stretches rows, once it knows how."""

    @abstractmethod
    def feed(self, blocks: Iterable[Block], final: bool) -> Iterator[Block]:
        """Take some blocks and yield every row that they settle. No block is ever empty."""


Step = Stream | Callable[[Block], Block]
"""A plain function has no state, so it may run on any thread."""


class Slicer(Stream):
    """Yields padded runs of rows that each hold a whole number of windows, `batch` at most."""

    def __init__(self, sliding: Sliding, batch: int) -> None:
        self._sliding = sliding
        self._batch = max(1, batch)
        self._rows = Spool() if sliding.waits else _Recent()
        self._done = 0

    def feed(self, blocks: Iterable[Block], final: bool) -> Iterator[Block]:
        for block in blocks:
            self._rows.append(block)
            if len(self._rows) >= self._sliding.stop(self._done + self._batch):
                ready = self._ready()
                spare = 0 if ready == self._sliding.at_most else (ready - self._done) % self._batch
                yield from self._cut(ready - spare)
            self._forget()
        if final:
            yield from self._cut(self._sliding.count(len(self._rows)))
        else:
            yield from self._cut(self._ready())
            self._forget()

    def _ready(self) -> int:
        return 0 if self._sliding.waits else self._sliding.ready(len(self._rows))

    def _cut(self, windows: int) -> Iterator[Block]:
        sliding = self._sliding
        while self._done < windows:
            start = sliding.start(self._done)
            self._done = min(windows, self._done + self._batch)
            yield self._read(start, sliding.stop(self._done))

    def _forget(self) -> None:
        if isinstance(self._rows, _Recent):
            sliding = self._sliding
            needed = len(self._rows) if self._done == sliding.at_most else sliding.start(self._done)
            self._rows.forget(min(needed, len(self._rows) - sliding.history))

    def _read(self, start: int, stop: int) -> Block:
        rows = len(self._rows)
        parts = []
        if start < 0:
            parts.append(self._padding(start, min(stop, 0)))
        if start < rows and stop > 0:
            parts.append(self._rows.read(max(start, 0), min(stop, rows)))
        if stop > rows:
            parts.append(self._padding(max(start, rows), stop))
        return join(parts)

    def _padding(self, start: int, stop: int) -> Block:
        rows = len(self._rows)
        if self._sliding.mode == "constant":
            last = self._rows.read(rows - 1, rows)
            return np.full((stop - start, *last.shape[1:]), self._sliding.value, last.dtype)
        near, far = self._sliding.source_of(start, rows), self._sliding.source_of(stop - 1, rows)
        if near - far == stop - 1 - start and self._sliding.mode != "wrap":  # one mirror image
            return self._rows.read(far, near + 1)[::-1]
        sources = self._sliding.source_of(np.arange(start, stop), rows)
        first = int(sources.min())
        padding: Block = self._rows.read(first, int(sources.max()) + 1)[sources - first]
        return padding


class _Recent:
    """The latest blocks, addressed by their rows' positions in the whole stream."""

    def __init__(self) -> None:
        self._blocks: deque[Block] = deque()
        self._first = self._rows = 0

    def __len__(self) -> int:
        return self._rows

    def append(self, block: Block) -> None:
        self._blocks.append(block)
        self._rows += len(block)

    def read(self, start: int, stop: int) -> Block:
        parts, first = [], self._first
        for block in self._blocks:
            if first < stop and first + len(block) > start:
                parts.append(block[max(start - first, 0) : stop - first])
            first += len(block)
        return join(parts)

    def forget(self, before: int) -> None:
        while self._blocks and self._first + len(self._blocks[0]) <= before:
            self._first += len(self._blocks.popleft())


class Scan(Stream, Generic[State]):
    """Passes a state from each block to the next: `advance(block, state) -> (rows, state)`."""

    def __init__(self, advance: Callable[[Block, State], tuple[Block, State]], state: State):
        self._advance = advance
        self._state = state

    def feed(self, blocks: Iterable[Block], final: bool) -> Iterator[Block]:
        for block in blocks:
            rows, self._state = self._advance(block, self._state)
            yield rows


class Replay(Stream):
    """Spools the whole input, then lets `replay` pass over it as often as it needs."""

    def __init__(self, replay: Callable[[Spool], Iterable[Block]]) -> None:
        self._replay = replay
        self._spool = Spool()

    def feed(self, blocks: Iterable[Block], final: bool) -> Iterator[Block]:
        for block in blocks:
            self._spool.append(block)
        if final and len(self._spool):
            yield from self._replay(self._spool)
            self._spool.close()


class Retime(Replay):
    """A replay that moves rows in time, and so also returns a clock."""

    def __init__(self, retime: Callable[[Spool], tuple[Iterable[Block], Clock]]) -> None:
        def replay(spool: Spool) -> Iterable[Block]:
            blocks, self.clock = retime(spool)
            return blocks

        super().__init__(replay)


def join(blocks: list[Block]) -> Block:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
