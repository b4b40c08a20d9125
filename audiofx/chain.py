"""The one execution path. An array, a file and a live stream are all blocks fed to a chain."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import nullcontext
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

PIECE_SAMPLES = 1 << 18
"""Stages that work on samples see this many at once."""
FEED_SAMPLES = 1 << 21
"""A file is fed in portions long enough to fill a batch of windows."""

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
            if unit.name in self._taps:
                tap = _Tap(self._label, unit.name, partial(self._sink, unit.name, channel))
                self._taps[unit.name].append(tap)
                streams.append(tap)
        return streams

    def feed(self, blocks: list[Block], final: bool = False) -> None:
        """`blocks` are `[channels, samples]`. Every row that they settle reaches the sink."""
        if blocks and not self._channels:
            self._channels = [self._streams(channel) for channel in range(len(blocks[0]))]
        self.samples += sum(block.shape[1] for block in blocks)
        with np.errstate(all="ignore"):  # the tap reports overflow, once and by name
            for channel, streams in enumerate(self._channels):
                rows: Iterable[Block] = [block[channel] for block in blocks if block.shape[1]]
                for stream in streams:
                    rows = stream.feed(rows, final)
                deque(rows, maxlen=0)
        if final:
            self._check_counts()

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
    with nullcontext() if threads == 1 else started_workers(threads) as workers:
        chain = Chain(plan, audio.name, sink, workers)
        for portion, final in _portions(audio):
            chain.feed(portion, final)
            if progress:
                progress(sum(block.shape[1] for block in portion))
    return chain


def _portions(audio: Audio) -> Iterator[tuple[list[Block], bool]]:
    """The last portion says so, which lets a short file's frames go through in one block."""
    portion: list[Block] = []
    held = 0
    for block in audio:
        for start in range(0, block.shape[1], PIECE_SAMPLES):
            portion.append(block[:, start : start + PIECE_SAMPLES])
            held += portion[-1].size
            if held >= FEED_SAMPLES or audio.live:
                yield portion, False
                portion, held = [], 0
    yield portion, True
