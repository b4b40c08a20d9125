"""Stages that pad, filter or regroup rows along time."""

from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from audiofx.errors import UsageError
from audiofx.graph import Graph, Sequences, Value
from audiofx.ops.short_time import CACHE_VALUES, frames_of
from audiofx.spec import Block, Spec, WindowExtent
from audiofx.spec.columns import suffixed
from audiofx.spec.sliding import PadMode, Sliding
from audiofx.stages.base import SlidingStage, Stage
from audiofx.stages.inside import Inside
from audiofx.stages.keys import Number, Size, StageKeys, Width
from audiofx.streams import Slicer, Step

MAX_PADDED_VALUES = 1 << 30
MAX_INSIDE = 1 << 17
WINDOW_BATCH = 64


class Pad(Stage):
    """Pads or crops samples or frames along time, as ONNX's Pad does."""

    accepts = ("samples", "frames", "windows", "complex")

    class Keys(StageKeys):
        pads: tuple[int, int] = (0, 0)
        """Rows to add before and after. A negative number crops, and cropping comes first."""
        length: Annotated[int, Field(ge=1)] | None = None
        """Then pad or crop the end to exactly this many rows."""
        multiple_of: Size = 1
        """Or then pad the end until the number of rows is a multiple of this."""
        mode: PadMode = "constant"
        """`symmetric` repeats the edge row and `reflect` does not. `wrap` waits for the whole
        file."""
        value: Number = 0.0
        """What `constant` pads with."""
        inside: bool = False
        """Pad each row in place of the file: each frame's values, or each window's frames."""

        @model_validator(mode="after")
        def _one_end(self) -> Self:
            if self.multiple_of > 1 and (self.length or self.inside):
                raise ValueError("multiple_of does not go with length or inside. Keep one of them.")
            return self

    keys: Keys

    @cached_property
    def _slidings(self) -> list[Sliding]:
        before, after = self.keys.pads
        crop = Sliding(before=min(before, 0), after=min(after, 0))
        pad = Sliding(
            before=max(before, 0),
            after=max(after, 0),
            mode=self.keys.mode,
            value=self.keys.value,
            at_least=self.keys.length or 0,
            at_most=self.keys.length,
        )
        slidings = [sliding for sliding in (crop, pad) if sliding != Sliding()]
        if (rows := self.keys.multiple_of) > 1:  # Windows that lie end to end, the last filled up.
            slidings.append(Sliding(rows, rows, 0, rows - 1, self.keys.mode, self.keys.value))
        return slidings

    @cached_property
    def _insides(self) -> list[Inside]:
        if self.source.form not in ("frames", "windows"):
            raise UsageError(
                "inside needs frames or windows. Put it after a frame or window stage."
            )
        insides, spec = [], self.source
        for sliding in self._slidings:
            insides.append(Inside(sliding, spec))
            spec = spec.but(shape=(insides[-1].windows, *spec.shape[1:]))
        return insides

    @property
    def waits(self) -> bool:
        return not self.keys.inside and any(sliding.waits for sliding in self._slidings)

    def infer(self) -> Spec:
        rows = max(*map(abs, self.keys.pads), self.keys.length or self.keys.multiple_of)
        if self.keys.inside and rows > MAX_INSIDE:
            raise UsageError(
                f"{rows:,} is more than the {MAX_INSIDE:,} that a row may be padded by."
            )
        if rows * self.source.row_size > MAX_PADDED_VALUES:
            raise UsageError(f"{rows:,} rows pass the limit of {MAX_PADDED_VALUES:,} values.")
        if self.keys.value and self.source.form == "complex":
            raise UsageError("a complex STFT can only be padded with the value 0.")
        if not self.keys.inside:
            return Sliding(before=self.keys.pads[0]).timed(self.source)
        if not self._insides:
            return self.source
        length = self._insides[-1].windows
        if self.source.form == "windows":
            return self.source.but(shape=(length, *self.source.shape[1:]))
        return self.source.mixed(length).but(unit=self.source.unit)

    def count(self, rows: int) -> int:
        if self.keys.inside:
            return rows
        for sliding in self._slidings:
            rows = sliding.count(rows) * sliding.hop
        return rows

    def steps(self) -> list[Step]:
        if self.keys.inside:
            return [inside.padded for inside in self._insides]
        rows = CACHE_VALUES // self.source.row_size
        return [Slicer(sliding, rows // sliding.hop) for sliding in self._slidings]

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        if not self.keys.inside:
            for sliding in self._slidings:
                x = x.slide(sliding)
                if sliding.hop > 1:
                    x = x.spread(x.values, x.row_shape, sliding.hop)
            return x
        values = x.values
        for inside in self._insides:
            values = inside.export_padded(graph, values)
        return x.holding(values, self.spec.shape)


class Preemphasis(SlidingStage):
    """`x[n] - coef * x[n - 1]` over the whole signal. The first sample is kept."""

    accepts = ("samples",)

    class Keys(StageKeys):
        coef: Annotated[float, Field(ge=0, le=1)] = 0.97
        """The share of the previous sample to take off."""

    keys: Keys

    def geometry(self) -> Sliding:
        return Sliding(size=2, before=1)

    def infer(self) -> Spec:
        return self.source

    def apply(self, block: Block) -> Block:
        return np.subtract(block[1:], self.keys.coef * block[:-1])

    def export_apply(self, graph: Graph, x: Value) -> Value:
        return x.slice(1, 1) - x.slice(1, 0, -1) * self.keys.coef


class Deltas(SlidingStage):
    """Appends time derivatives, as Kaldi's add-deltas does: a regression with the ends repeated."""

    accepts = ("frames",)

    class Keys(StageKeys):
        order: Annotated[int, Field(ge=1, le=4)] = 2
        """2 appends deltas and delta-deltas."""
        width: Annotated[int, Field(ge=3, le=101)] = 5
        """Frames in each regression; odd."""

        @model_validator(mode="after")
        def _odd(self) -> Self:
            if self.width % 2 == 0:
                raise ValueError(f"width is {self.width}, but must be odd.")
            return self

    keys: Keys

    def geometry(self) -> Sliding:
        reach = self.keys.order * (self.keys.width // 2)
        return Sliding(2 * reach + 1, 1, reach, reach, "edge")

    @cached_property
    def _filters(self) -> Block:
        ramp = np.arange(self.keys.width) - self.keys.width // 2
        filters = [np.eye(self.sliding.size)[self.sliding.before]]
        for _ in range(self.keys.order):
            filters.append(np.convolve(filters[-1], ramp / (ramp @ ramp), "same"))
        return np.array(filters, np.float32)

    def infer(self) -> Spec:
        suffixes = ["", "_delta", "_delta2", "_delta3", "_delta4"][: self.keys.order + 1]
        spec = self.source.mixed(self.source.row_size * len(suffixes))
        return spec.but(columns=suffixed(self.source.columns, suffixes))

    def apply(self, block: Block) -> Block:
        filtered: Block = self._filters @ frames_of(block, self.sliding.size, 1)
        return filtered.reshape(len(filtered), -1)

    def export_apply(self, graph: Graph, x: Value) -> Value:
        windows = graph.frames(x, self.sliding.size, 1, self.source.shape)
        return (graph.constant(self._filters) @ windows).reshape(0, 0, -1)


class Window(SlidingStage):
    """Makes each row a window of frames. `lstm`, `pool` and `resize` then work inside each one."""

    accepts = ("frames",)

    class Keys(StageKeys):
        frame_length: Size = 160
        """Frames in a window."""
        hop_length: Size = Field(default_factory=lambda keys: keys["frame_length"])
        """Frames from one window to the next; `frame_length` unless given."""
        min_length: Size | None = None
        """Pad and keep a last window with this many real frames, and a file's only window with any
        number. Unless given, only whole windows are kept."""
        pad_mode: PadMode = "constant"
        """How such a window is padded; `constant` is zeros."""

        @model_validator(mode="after")
        def _fits(self) -> Self:
            if (self.min_length or 0) > self.frame_length:
                raise ValueError(f"min_length exceeds frame_length {self.frame_length}. Lower it.")
            return self

    keys: Keys

    def geometry(self) -> Sliding:
        size, hop = self.keys.frame_length, self.keys.hop_length
        if self.keys.min_length is None:
            return Sliding(size, hop)
        return Sliding(
            size, hop, after=size - self.keys.min_length, mode=self.keys.pad_mode, at_least=1
        )

    @property
    def batch(self) -> int:
        """An LSTM wants many windows at once, more than it wants the cache."""
        return min(
            WINDOW_BATCH, WINDOW_BATCH * 160 // max(self.keys.frame_length, self.keys.hop_length)
        )

    def infer(self) -> Spec:
        shape = self.keys.frame_length, *self.source.shape
        return super().infer().but(form="windows", shape=shape, window=self._extent)

    @property
    def _extent(self) -> WindowExtent:
        step = self.source.time_step
        reach, frame_step = self.source.window or (0.0, step)
        return WindowExtent(reach + (self.keys.frame_length - 1) / 2 * step, frame_step)

    def apply(self, block: Block) -> Block:
        return frames_of(block, self.keys.frame_length, self.keys.hop_length)

    def export_apply(self, graph: Graph, x: Value) -> Value:
        return graph.frames(x, self.keys.frame_length, self.keys.hop_length, self.source.shape)


class Stack(Window):
    """Joins neighbouring frames into one longer frame, usually at a lower rate."""

    class Keys(Window.Keys):
        frame_length: Width = 2
        """Frames to join."""

    keys: Keys

    @property
    def batch(self) -> int:
        return CACHE_VALUES // (
            max(self.keys.frame_length, self.keys.hop_length) * self.source.row_size
        )

    def infer(self) -> Spec:
        spec = self.sliding.timed(self.source).but(window=self.source.window and self._extent)
        return spec.regrouped(self.keys.frame_length * self.source.row_size)

    def apply(self, block: Block) -> Block:
        return super().apply(block).reshape(-1, *self.spec.shape)

    def export_apply(self, graph: Graph, x: Value) -> Value:
        return super().export_apply(graph, x).reshape(0, 0, -1)
