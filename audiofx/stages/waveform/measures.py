"""Stages that measure frames of samples, with no spectrum."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from audiofx.errors import InputError
from audiofx.graph import Graph, Sequences, Value
from audiofx.ops.short_time import frames_of
from audiofx.spec import Block, Spec
from audiofx.spec.sliding import PadMode, Sliding
from audiofx.stages.base import SlidingStage, Stage
from audiofx.stages.keys import NotNegative, Size, StageConfig, StageKeys
from audiofx.storage.spool import Spool
from audiofx.streams import Clock, Measured, Meeting, Step

BLOCK_SAMPLES = 1 << 17


class FrameMeasure(SlidingStage):
    """Gives one value for each frame of samples."""

    accepts = ("samples",)

    class Keys(StageKeys):
        frame_length: Size = 2048
        """Samples in a frame."""
        hop_length: Size = 512
        """Samples from one frame to the next."""
        center: bool = True
        """Pad half a frame at each end, so that frame `t` is centred on sample `t * hop_length`."""
        pad_mode: PadMode = "constant"
        """How `center` pads; `constant` is zeros."""

    keys: Keys

    def geometry(self) -> Sliding:
        keys = self.keys
        if not keys.center:
            return Sliding(keys.frame_length, keys.hop_length)
        half = keys.frame_length // 2
        return Sliding(keys.frame_length, keys.hop_length, half, half, keys.pad_mode)

    @property
    def batch(self) -> int:
        """The frames are never laid out, so their overlap takes no room."""
        return BLOCK_SAMPLES // self.keys.hop_length

    def infer(self) -> Spec:
        return super().infer().but(form="frames", shape=(1,), unit="value")


class Rms(FrameMeasure):
    """The root of the mean square of each frame's samples."""

    def infer(self) -> Spec:
        return super().infer().but(unit="magnitude")

    def apply(self, block: Block) -> Block:
        frames = frames_of(np.ascontiguousarray(block), self.sliding.size, self.sliding.hop)
        return np.asarray(np.sqrt(np.vecdot(frames, frames)[:, None] / self.sliding.size))

    def export_apply(self, graph: Graph, x: Value) -> Value:
        squares = graph.frames(x * x, self.sliding.size, self.sliding.hop)
        return graph.Sqrt(graph.reduce("Mean", squares, [2]))


class ZeroCrossingRate(FrameMeasure):
    """The share of each frame's samples at which the sign changes."""

    class Keys(FrameMeasure.Keys):
        frame_length: Annotated[Size, Field(ge=2)] = 2048
        """Samples in a frame."""
        pad_mode: PadMode = "edge"
        """How `center` pads; `edge` adds no crossing."""
        threshold: NotNegative = 1e-10
        """A sample no further than this from 0 counts as positive."""

    keys: Keys

    def apply(self, block: Block) -> Block:
        is_negative = block < -self.keys.threshold
        crossings = (is_negative[1:] != is_negative[:-1]).astype(np.float32)
        frames = frames_of(crossings, self.sliding.size - 1, self.sliding.hop)
        counts = np.vecdot(frames, frames)  # Of zeros and ones it is the sum, and faster.
        return np.asarray(counts[:, None] / self.sliding.size)

    def export_apply(self, graph: Graph, x: Value) -> Value:
        is_negative = (x < -self.keys.threshold).astype(np.float32)
        crossings = graph.Abs(is_negative.slice(1, 1) - is_negative.slice(1, 0, -1))
        frames = graph.frames(crossings, self.sliding.size - 1, self.sliding.hop)
        return graph.reduce("Sum", frames, [2]) / self.sliding.size


class Trim(Stage):
    """Cuts the silence off both ends of a recording, as `librosa.effects.trim` does.

    All channels are cut alike. A recording that is silent throughout is kept whole.
    """

    accepts = ("samples",)
    LEAST_RMS = 1e-5

    class Keys(StageKeys):
        top_db: Annotated[float, Field(ge=0.01, le=200)] = 60.0
        """A frame is silent if its RMS lies this far below the loudest frame's."""
        frame_length: Annotated[Size, Field(ge=2)] = 2048
        """Samples in a frame."""
        hop_length: Size = 512
        """Samples from one frame to the next."""

    keys: Keys

    @cached_property
    def _rms(self) -> Rms:
        keys = Rms.Keys(frame_length=self.keys.frame_length, hop_length=self.keys.hop_length)
        return Rms(StageConfig("rms", keys), self.source)

    @property
    def _least_share(self) -> float:
        return float(10 ** (-self.keys.top_db / 20))

    @property
    def drops_rows(self) -> bool:
        return True

    @property
    def waits(self) -> bool:
        return True

    def infer(self) -> Spec:
        return self.source.but(retimed_by=(*self.source.retimed_by, self.name))

    def steps(self) -> list[Step]:
        return [Measured([*self._rms.steps(), Meeting(), self._loudest_channel], self._cut)]

    def _loudest_channel(self, rms: Block) -> Block:
        return np.asarray(rms.max(axis=1, initial=self.LEAST_RMS))

    def _cut(self, samples: Spool, rms: Spool) -> tuple[Iterable[Block], Clock]:
        threshold = max(block.max() for block in rms) * self._least_share
        if not np.isfinite(threshold):
            raise InputError(f"The values before stage '{self.name}' overflow float32.")
        start = _leading_frames_up_to(threshold, rms) * self.keys.hop_length
        stop = (len(rms) - _leading_frames_up_to(threshold, reversed(rms))) * self.keys.hop_length
        seconds = start * self.source.time_step
        return samples.blocks(start, stop), Clock(lambda times: times + seconds)

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        rms = self._rms.export(graph, x)
        rms = rms.holding(graph.Squeeze(rms.values, [2]).at_least(self.LEAST_RMS), ())
        is_sound = rms.masked() > rms.max() * self._least_share
        frames, samples = rms.values.size(1), x.values.size(1)
        numbers, hop = graph.arange(0, frames), self.keys.hop_length
        start = graph.reduce("Min", graph.Where(is_sound, numbers, frames), [1]) * hop
        stop = graph.reduce("Max", graph.Where(is_sound, numbers + 1, 0), [1]) * hop
        lengths = (stop.reshape(-1).at_most(x.real_rows()) - start.reshape(-1)).at_least(0)
        longest = graph.longest(lengths, samples)
        kept = graph.rows_at(x.values, (start + graph.arange(0, longest)).at_most(samples - 1))
        return x.holding(kept).with_lengths(lengths)


def _leading_frames_up_to(threshold: float, blocks: Iterable[Block]) -> int:
    frames = 0
    for block in blocks:
        if (is_sound := block > threshold).any():
            return frames + int(is_sound.argmax())
        frames += len(block)
    return frames
