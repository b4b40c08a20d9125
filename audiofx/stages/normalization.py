"""Stages that bring levels to a standard: over the file, by fixed figures, or within each row."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from audiofx import ops
from audiofx.engine.builder import Value
from audiofx.engine.graph import Graph
from audiofx.engine.streams import Replay, Step
from audiofx.errors import UsageError
from audiofx.ops.moments import Moments
from audiofx.spec import Block, Spec
from audiofx.stages.base import FEATURES, File, FrameStage, Number, Positive, Stage
from audiofx.storage.spool import Spool
from audiofx.weights import layer_norm_weights

SILENCE = 1e-12
"""A level at or below this is no sound at all, and is not raised."""
ROUNDING = 1e-4
"""A file whose every deviation is under this share of its largest mean is constant. What varies
in the cepstrum of silence is rounding, and must not be scaled up."""


class Level(Stage):
    """Scales a whole recording, or its spectrum, to a level. Digital silence stays as it is."""

    accepts = ("samples", "frames")

    dbfs: Annotated[float, Field(ge=-200, le=200)] = -30.0
    """The level to reach; 0 is an amplitude of 1. The amplitude of a power is its root."""
    measure: Literal["rms", "peak", "mean"] = "rms"
    """Of the amplitudes. `mean` is the least swayed by a few loud ones."""
    increase_only: bool = False
    """Leave a louder recording alone."""

    @property
    def waits(self) -> bool:
        return True

    @property
    def _target(self) -> float:
        return float(10 ** (self.dbfs / 20))

    @property
    def _is_power(self) -> bool:
        return self.source.unit == "power"

    def infer(self) -> Spec:
        if self.source.unit in ("log", "db", "value"):
            raise UsageError("it takes samples, power or magnitude. Put it before the logarithm.")
        return self.source

    def steps(self) -> list[Step]:
        return [Replay(self._replay)]

    def _replay(self, spool: Spool) -> Iterator[Block]:
        amplitudes = map(np.sqrt if self._is_power else np.abs, spool)
        values = len(spool) * self.source.row_size
        if self.measure == "peak":
            level = max(block.max() for block in amplitudes)
        elif self.measure == "mean":
            level = sum(block.sum(dtype=np.float64) for block in amplitudes) / values
        else:
            level = (sum(np.square(x, dtype=np.float64).sum() for x in amplitudes) / values) ** 0.5
        gain = self._target / float(level) if level > SILENCE else 1.0
        gain = max(gain, 1.0) if self.increase_only else gain
        return (block * (gain * gain if self._is_power else gain) for block in spool)

    def export(self, graph: Graph, x: Value) -> Value:
        amplitude, axes = graph.Sqrt(x) if self._is_power else graph.Abs(x), range(2, self.rank)
        if self.measure == "rms":
            level = graph.Sqrt(graph.over_time("Mean", amplitude * amplitude, self.rank, axes))
        else:
            kind = "Max" if self.measure == "peak" else "Mean"
            level = graph.over_time(kind, amplitude, self.rank, axes)
        gain = graph.Where(level > SILENCE, self._target / graph.Max(level, SILENCE), 1.0)
        gain = graph.Max(gain, 1.0) if self.increase_only else gain
        return x * (gain * gain if self._is_power else gain)


class Normalize(Stage):
    """`(x - mean) / std`, by fixed figures, a corpus's, or else each file's own."""

    weights_key = "stats"

    mean: Number | tuple[Number, ...] | None = None
    """A fixed mean: one number, or one a bin."""
    std: Positive | tuple[Positive, ...] | None = None
    """A fixed deviation: one number, or one a bin."""
    stats: File | None = None
    """A file from `audiofx stats`."""
    variance: bool = True
    """False only takes off the mean."""
    per_bin: bool = True
    """False measures a file over all its bins together."""
    ddof: Annotated[int, Field(ge=0, le=1)] = 0
    """1 for a file's sample deviation, 0 for its population deviation."""
    epsilon: Positive = 1e-5
    """Added to a file's own deviation. A corpus's deviation is raised to it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.stats and (self.mean is not None or self.std is not None):
            raise ValueError("give either stats, or mean and std.")
        return self

    @property
    def waits(self) -> bool:
        return self.mean is None and self.std is None and self.stats is None

    @cached_property
    def _fixed(self) -> tuple[Block, Block]:
        mean = np.asarray(0 if self.mean is None else self.mean, np.float32)
        std = np.asarray(1 if self.std is None else self.std, np.float32)
        if self.stats:
            mean = self.loaded.tensor("mean")
            std = np.maximum(self.loaded.tensor("std"), self.epsilon)
        for name, figures in (("mean", mean), ("std", std)):
            if figures.shape not in ((), (1,), self.source.shape[-1:], self.source.shape):
                raise UsageError(
                    f"{name} has {figures.size} values, but the rows have {self.source.row_size}."
                )
        return mean, std if self.variance else np.ones((), np.float32)

    def infer(self) -> Spec:
        if not self.waits:
            _ = self._fixed
        elif self.per_bin and self.source.form == "pooled":
            raise UsageError("one pooled vector has no deviation. Use l2_norm, or give stats.")
        return self.source.but(unit="value" if self.source.shape else "samples")

    def steps(self) -> list[Step]:
        return [Replay(self._replay)] if self.waits else [self._apply]

    def _apply(self, block: Block) -> Block:
        mean, std = self._fixed
        result: Block = block - mean
        result /= std
        return result

    def _replay(self, spool: Spool) -> Iterator[Block]:
        moments = Moments()
        for block in spool:
            moments.add(block if self.per_bin else block.reshape(-1))
        mean, varies = moments.mean, moments.deviation().max() > ROUNDING * abs(moments.mean).max()
        scale = varies / (moments.deviation(self.ddof) + self.epsilon if self.variance else 1.0)
        return (((block - mean) * scale).astype(np.float32) for block in spool)

    def export(self, graph: Graph, x: Value) -> Value:
        if not self.waits:
            return (x - self._fixed[0]) / self._fixed[1]
        axes = range(0) if self.per_bin else range(2, self.rank)
        # Without its first value a constant band is exactly 0, whatever the rounding of a mean.
        first = x.slice(1, 0, 1)
        first = graph.reduce("Max", first, axes) if axes else first
        mean = first + graph.over_time("Mean", x - first, self.rank, axes)
        x = x - mean
        # A long float32 sum leaves an offset, which would show in the lowest bins of quiet frames.
        x = x - graph.over_time("Mean", x, self.rank, axes)
        variance = graph.over_time("Mean", x * x, self.rank, axes)
        widest, largest = (
            graph.reduce("Max", figures, range(1, self.rank))
            for figures in (graph.Sqrt(variance), graph.Abs(mean))
        )
        varies = (widest > largest * ROUNDING).astype(np.float32)
        if not self.variance:
            return x * varies
        if self.ddof:
            count = graph.count(x, self.rank) * (1 if self.per_bin else self.source.row_size)
            variance = variance * (count / graph.Max(count - 1, 1.0))
        return x * (varies / (graph.Sqrt(variance) + self.epsilon))


class LayerNorm(FrameStage):
    """ONNX's LayerNormalization over each frame's bins."""

    accepts = FEATURES
    weights_key = "weights"

    weights: File | None = None
    """A learned scale and bias; none unless given."""
    prefix: str | None = None
    """Which layer of the file, if it holds several."""
    epsilon: Positive = 1e-5
    """Added to the variance."""

    @cached_property
    def _affine(self) -> tuple[Block, Block | None]:
        size = self.source.shape[-1]
        if self.weights:
            return layer_norm_weights(self.loaded, self.prefix, size)
        return np.ones(size, np.float32), None

    def infer(self) -> Spec:
        _ = self._affine
        return self.source.but(unit="value")

    def apply(self, block: Block) -> Block:
        # Without its first value a constant row, such as silence, is exactly 0.
        shifted = block - block[..., :1]
        return ops.layer_normalization(shifted, *self._affine, epsilon=self.epsilon)[0]

    def export(self, graph: Graph, x: Value) -> Value:
        x = x - x.slice(-1, 0, 1)
        x = x - graph.reduce("Mean", x, [-1])  # older onnxruntimes square before they centre
        scale, bias = self._affine
        bias = np.zeros_like(scale) if bias is None else bias
        return graph.LayerNormalization(x, scale, bias, epsilon=self.epsilon)


class L2Norm(FrameStage):
    """Scales each vector to length 1. A vector of zeros stays zeros."""

    accepts = FEATURES

    def infer(self) -> Spec:
        return self.source.but(unit="value")

    def apply(self, block: Block) -> Block:
        lengths: Block = np.linalg.norm(block, axis=-1, keepdims=True)
        return np.asarray(block / np.maximum(lengths, SILENCE))

    def export(self, graph: Graph, x: Value) -> Value:
        return x / graph.Max(graph.Sqrt(graph.reduce("Sum", x * x, [-1])), SILENCE)
