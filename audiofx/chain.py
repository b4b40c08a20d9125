"""The one execution path. An array, a file and a live stream are all blocks fed to a chain."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial

import numpy as np

from audiofx.audio import Audio
from audiofx.engine.streams import Clock, Stream
from audiofx.engine.threads import Workers, started_workers
from audiofx.errors import InputError
from audiofx.ops.finite import all_finite
from audiofx.plan import Plan
from audiofx.spec import Block, Timing

Sink = Callable[[str, int, Block], None]
"""Takes an output's name, the channel, and some rows."""

PIECE_SAMPLES = 1 << 19
"""Stages that work on samples see this many at once."""
FEED_SAMPLES = 1 << 21
"""Channels take turns, in portions long enough to fill a batch of windows."""

# glibc hands freed memory back to the system, and faults it in again for the next block, until it
# has once freed something larger. That would triple the time of an STFT.
np.empty(8 << 20, np.uint8)


class _Map(Stream):
    """A run of stateless steps. A block goes through all of them while it is in the cache."""

    def __init__(self, workers: Workers | None) -> None:
        self.functions: list[Callable[[Block], Block]] = []
        self._workers = workers

    def _apply(self, block: Block) -> Block:
        for function in self.functions:
            block = function(block)
        return block

    def feed(self, blocks: Iterable[Block], final: bool) -> Iterator[Block]:
        if self._workers:
            return self._on_threads(blocks, self._workers)
        return map(self._apply, blocks)

    def _on_threads(self, blocks: Iterable[Block], workers: Workers) -> Iterator[Block]:
        running: deque[Future[Block]] = deque()
        for block in blocks:
            running.append(workers.pool.submit(copy_context().run, self._apply, block))
            if len(running) > 2 * workers.threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class _Tap(Stream):
    """Hands an output's rows to the sink as they pass."""

    def __init__(self, label: str, name: str, deliver: Callable[[Block], None]) -> None:
        self.rows = 0
        self._label, self._name, self._deliver = label, name, deliver

    def feed(self, blocks: Iterable[Block], final: bool) -> Iterator[Block]:
        for block in blocks:
            if not all_finite(block):
                raise InputError(
                    f"{self._label}: the values of stage '{self._name}' overflow float32. "
                    "Check that the samples lie in [-1, 1], and any gain or weights."
                )
            self.rows += len(block)
            self._deliver(block)
            yield block


class Chain:
    """The state of one recording on its way through a plan: a list of streams for each channel."""

    def __init__(self, plan: Plan, label: str, sink: Sink, workers: Workers | None = None) -> None:
        self.samples = 0
        self._plan, self._label, self._sink, self._workers = plan, label, sink, workers
        self._channels: list[list[Stream]] = []
        self._taps: dict[str, list[_Tap]] = {name: [] for name in plan.outputs}

    def _streams(self, channel: int) -> list[Stream]:
        streams: list[Stream] = []
        for unit in self._plan.units:
            for step in unit.steps():
                if isinstance(step, Stream):
                    streams.append(step)
                    continue
                if not (streams and isinstance(run := streams[-1], _Map)):
                    streams.append(run := _Map(self._workers))
                run.functions.append(step)
            if (name := unit.name) in self._taps:
                tap = _Tap(self._label, name, partial(self._sink, name, channel))
                self._taps[name].append(tap)
                streams.append(tap)
        return streams

    def feed(self, blocks: list[Block], final: bool = False) -> None:
        """Take blocks of `[channels, samples]`. Every row that they settle reaches the sink."""
        for channel in range(len(blocks[0]) if blocks else len(self._channels)):
            self._feed_channel(channel, blocks, final)
        if final:
            self._check_counts()

    def feed_all(self, blocks: Iterable[Block]) -> None:
        """Take a whole recording of one channel, reading each block only when it is needed."""
        self._feed_channel(0, blocks, final=True)
        self._check_counts()

    def _feed_channel(self, channel: int, blocks: Iterable[Block], final: bool) -> None:
        if channel == len(self._channels):
            self._channels.append(self._streams(channel))
        rows: Iterable[Block] = self._pieces(channel, blocks)
        with np.errstate(all="ignore"):  # the tap reports overflow, once and by name
            for stream in self._channels[channel]:
                rows = stream.feed(rows, final)
            deque(rows, maxlen=0)

    def _pieces(self, channel: int, blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            length = block.shape[1]
            if channel == 0:
                self.samples += length
            for start in range(0, length, PIECE_SAMPLES):
                yield block[channel, start : start + PIECE_SAMPLES]

    def _check_counts(self) -> None:
        for name, taps in self._taps.items():
            counts = {tap.rows for tap in taps} or {0}
            if 0 in counts and not self._plan.rows(name, self.samples):
                raise InputError(
                    f"{self._label} is too short: {self.samples} samples at "
                    f"{self._plan.sample_rate} Hz, and this pipeline needs "
                    f"{self._plan.min_samples}. Use shorter frames, or start with a pad stage."
                )
            if 0 in counts:
                where = " in one of its channels" * (len(counts) > 1)
                raise InputError(f"{self._label} has no sound{where}, or too little to use.")
            if len(counts) > 1:
                raise InputError(
                    f"{self._label}: its channels keep different numbers of frames after the "
                    "gate. Take one at a time, with channels: 0."
                )

    def timing(self, name: str, start: float) -> Timing | None:
        """Once the last block was fed. `start` is the first sample's time."""
        spec, tap = self._plan.outputs[name], self._taps[name][0]
        if not spec.timed:
            return None
        if not spec.retimed:
            return Timing(start + spec.time_offset, spec.time_step)
        streams = self._channels[0]
        clocks: list[Clock] = [s.clock for s in streams[: streams.index(tap)] if s.clock]
        times = spec.time_offset + spec.time_step * np.arange(tap.rows, dtype=np.float64)
        step = spec.time_step
        for clock in reversed(clocks):
            times, step = clock.source_times(times), step * clock.stretch
        regular = np.allclose(np.diff(times), step, rtol=1e-6, atol=1e-9)
        return Timing(start + float(times[0]), step, None if regular else start + times)


def extract(
    plan: Plan,
    audio: Audio,
    sink: Sink,
    threads: int = 1,
    progress: Callable[[int], None] | None = None,
) -> Chain:
    """Run a whole recording through a plan."""
    if threads == 1:
        return _run(Chain(plan, audio.name, sink), audio, progress)
    with started_workers(threads) as workers:
        return _run(Chain(plan, audio.name, sink, workers), audio, progress)


def _run(chain: Chain, audio: Audio, progress: Callable[[int], None] | None) -> Chain:
    with audio:
        blocks = _with_progress(audio.blocks, progress) if progress else audio.blocks
        if audio.channels == 1 and not audio.live:
            # In one pass, threads go on working while the next block is decoded.
            chain.feed_all(blocks)
            return chain
        for portion, is_last in _portions(blocks, 1 if audio.live else FEED_SAMPLES):
            chain.feed(portion, is_last)
    return chain


def _with_progress(blocks: Iterable[Block], progress: Callable[[int], None]) -> Iterator[Block]:
    for block in blocks:
        yield block
        progress(block.shape[1])


def _portions(blocks: Iterable[Block], samples: int) -> Iterator[tuple[list[Block], bool]]:
    """Yield `(blocks, is_last)`, about `samples` at a time."""
    portion: list[Block] = []
    held = 0
    for block in blocks:
        portion.append(block)
        held += block.size
        if held >= samples:
            yield portion, False
            portion, held = [], 0
    yield portion, True
