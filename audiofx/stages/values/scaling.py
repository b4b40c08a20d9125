"""Stages that change each value's scale: gain, logarithms, clamps and quantization."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from math import e, inf, log, log10
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from audiofx import ops
from audiofx.errors import InputError, UsageError, warn
from audiofx.graph import Graph, Sequences, Value
from audiofx.spec import Block, Spec
from audiofx.stages.base import FEATURES, FrameStage
from audiofx.stages.keys import NotNegative, Number, Positive, StageKeys
from audiofx.storage.spool import Spool
from audiofx.streams import Step, Stream


class Gain(FrameStage):
    """Multiplies by a constant."""

    class Keys(StageKeys):
        factor: Number = 1.0
        """32768 gives the 16-bit range that Kaldi expects."""
        db: Annotated[float, Field(ge=-300, le=300)] = 0.0
        """A further gain, in decibels of amplitude."""

    keys: Keys

    @property
    def multiplier(self) -> float:
        return float(self.keys.factor * 10 ** (self.keys.db / 20))

    def apply(self, block: Block) -> Block:
        return block * self.multiplier

    def export_apply(self, graph: Graph, x: Value) -> Value:
        return x * self.multiplier


class Logarithm(NamedTuple):
    """`factor * ln(max(x + offset, floor)) + shift`: the one kernel under every log and decibel."""

    offset: float
    floor: float
    factor: float
    shift: float = 0.0

    def apply(self, block: Block) -> Block:
        block = block + self.offset if self.offset else block
        result: Block = block.clip(self.floor, np.inf)  # twice as fast as np.maximum
        np.log(result, out=result)
        if self.factor != 1:
            result *= float(self.factor)
        if self.shift:
            result += self.shift
        return result

    def export(self, graph: Graph, x: Value) -> Value:
        x = x + self.offset if self.offset else x
        # Floored afterwards, silence is one value: a runtime's Log rounds differently by position.
        x = graph.Max(graph.Log(graph.Max(x, self.floor / 2)), log(self.floor))
        x = x * self.factor if self.factor != 1 else x
        return x + self.shift if self.shift else x


def _check_logarithm_input(source: Spec) -> None:
    if source.unit in ("db", "frames"):
        gets = "decibels" if source.unit == "db" else "frames of samples"
        raise UsageError(f"it gets {gets}, which are often negative. Give it spectrum: power.")
    if source.unit == "log":
        warn(
            "A log or db stage gets logarithms already, and floors every negative one. "
            "Keep one of the two stages."
        )


class Log(FrameStage):
    """The logarithm, floored so that silence stays finite."""

    accepts = FEATURES

    class Keys(StageKeys):
        floor: Positive = 1e-10
        """Smaller values are raised to it first."""
        offset: NotNegative = 0.0
        """Added before the floor."""
        base: Literal["e"] | Annotated[float, Field(gt=1)] = "e"
        """10 and 2 are the usual others."""

    keys: Keys

    @cached_property
    def logarithm(self) -> Logarithm:
        return Logarithm(
            self.keys.offset,
            self.keys.floor,
            1 / log(e if self.keys.base == "e" else self.keys.base),
        )

    def infer(self) -> Spec:
        _check_logarithm_input(self.source)
        return self.source.but(unit="log")

    def apply(self, block: Block) -> Block:
        return self.logarithm.apply(block)

    def export_apply(self, graph: Graph, x: Value) -> Value:
        return self.logarithm.export(graph, x)


class NearPeak(Stream):
    """Raises whatever lies more than `depth` below the maximum of all rows."""

    def __init__(self, depth: float, apart: int | None = None, from_peak: bool = False) -> None:
        """Each position along the axis `apart`, counted from the end, has its own maximum.

        With `from_peak`, the maximum is also taken off.
        """
        self._depth, self._apart, self._from_peak = depth, apart, from_peak
        self._peak: Block = np.array(-np.inf, np.float32)
        self._spool = Spool()

    def feed(self, blocks: Iterable[Block], final: bool) -> Iterator[Block]:
        for block in blocks:
            axes = tuple(axis for axis in range(-block.ndim, 0) if axis != self._apart)
            self._peak = np.maximum(self._peak, block.max(axis=axes, keepdims=True))
            self._spool.append(block)
        if final:
            lowest = self._peak - self._depth
            for block in self._spool:
                block.clip(lowest, np.inf, out=block)
                yield block - self._peak if self._from_peak else block
            self._spool.close()


def export_near_peak(x: Sequences, depth: float) -> Sequences:
    return x.holding(x.values.at_least(x.max(x.row_axes) - depth))


class Db(FrameStage):
    """Decibels: `10 log10` of a power, `20 log10` of a magnitude."""

    accepts = FEATURES

    class Keys(StageKeys):
        ref_value: Positive | Literal["max"] = 1.0
        """The input value that becomes 0 dB. `max` is the file's maximum, as librosa's
        `ref=np.max`, and waits for the whole file."""
        amin: Positive = 1e-10
        """The floor, as a power."""
        top_db: NotNegative | None = None
        """Raise whatever is further than this below the file's maximum. Waits for the whole
        file."""

    keys: Keys

    @cached_property
    def logarithm(self) -> Logarithm:
        exponent = 2 if self.source.unit == "magnitude" else 1
        floor = self.keys.amin ** (1 / exponent)
        shift = -10 * exponent * log10(max(self.fixed_reference, floor))
        return Logarithm(0.0, floor, 10 * exponent / log(10), shift)

    @property
    def fixed_reference(self) -> float:
        """The value that the logarithm takes to 0 dB. The maximum is taken off after that."""
        return 1.0 if self.keys.ref_value == "max" else self.keys.ref_value

    @property
    def waits(self) -> bool:
        return self.keys.top_db is not None or self.keys.ref_value == "max"

    def infer(self) -> Spec:
        _check_logarithm_input(self.source)
        return self.source.but(unit="db")

    def apply(self, block: Block) -> Block:
        return self.logarithm.apply(block)

    def steps(self) -> list[Step]:
        return [self.apply, *self.steps_after_logarithm()]

    def steps_after_logarithm(self) -> list[Step]:
        depth = inf if self.keys.top_db is None else self.keys.top_db
        return [NearPeak(depth, from_peak=self.keys.ref_value == "max")] if self.waits else []

    def export_apply(self, graph: Graph, x: Value) -> Value:
        return self.logarithm.export(graph, x)

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        x = super().export(graph, x)
        if self.keys.ref_value == "max":
            x = x.holding(x.values - x.max(x.row_axes))
        return x if self.keys.top_db is None else export_near_peak(x, self.keys.top_db)


class Clamp(FrameStage):
    """Limits the values to a range."""

    class Keys(StageKeys):
        min: Number | None = None
        """The lowest value."""
        max: Number | None = None
        """The highest value."""
        below_max: NotNegative | None = None
        """Then raise whatever is further than this below the file's maximum. Waits for the whole
        file."""

        @model_validator(mode="after")
        def _ordered(self) -> Self:
            if self.min is None and self.max is None and self.below_max is None:
                raise ValueError("give min, max or below_max.")
            if self.min is not None and self.max is not None and self.min > self.max:
                raise ValueError(f"min {self.min:g} is above max {self.max:g}.")
            return self

    keys: Keys

    @property
    def _fixed(self) -> bool:
        return self.keys.min is not None or self.keys.max is not None

    @property
    def waits(self) -> bool:
        return self.keys.below_max is not None

    def apply(self, block: Block) -> Block:
        return np.clip(block, self.keys.min, self.keys.max)

    def steps(self) -> list[Step]:
        steps: list[Step] = [self.apply] if self._fixed else []
        if self.keys.below_max is None:
            return steps
        return [*steps, NearPeak(self.keys.below_max)]

    def export_apply(self, graph: Graph, x: Value) -> Value:
        return graph.Clip(x, self.keys.min, self.keys.max) if self._fixed else x

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        x = super().export(graph, x)
        return x if self.keys.below_max is None else export_near_peak(x, self.keys.below_max)


class Quantize(FrameStage):
    """ONNX's QuantizeLinear: a quarter of the storage. `FeatureSet` restores the values."""

    class Keys(StageKeys):
        dtype: Literal["int8", "uint8"] = "int8"
        """The stored type."""
        scale: Positive = 1 / 16
        """The step between stored values. The default spans -8 to 8, for normalised features."""
        zero_point: int = Field(default_factory=lambda keys: 128 if keys["dtype"] == "uint8" else 0)
        """The integer that stands for 0; the middle of the type unless given."""

        @model_validator(mode="after")
        def _fits(self) -> Self:
            limits = np.iinfo(self.dtype)
            if not limits.min <= self.zero_point <= limits.max:
                raise ValueError(f"zero_point {self.zero_point} does not fit in {self.dtype}.")
            return self

    keys: Keys

    @cached_property
    def _parameters(self) -> tuple[Block, Block]:
        return np.array(self.keys.scale, np.float32), np.array(
            self.keys.zero_point, self.keys.dtype
        )

    def infer(self) -> Spec:
        quantization = self.keys.scale, self.keys.zero_point
        return self.source.but(
            form="integers", dtype=np.dtype(self.keys.dtype), quantization=quantization
        )

    def apply(self, block: Block) -> Block:
        limits = np.iinfo(self.keys.dtype)
        low, high = (
            (end - self.keys.zero_point) * self.keys.scale for end in (limits.min, limits.max)
        )
        if not (block.min() >= low - self.keys.scale and block.max() <= high + self.keys.scale):
            if not np.isfinite(block).all():  # integers would hide it
                raise InputError(f"The values before stage '{self.name}' overflow float32.")
            warn(
                f"Stage '{self.name}' clips values outside {low:g} to {high:g}. "
                "Raise its scale or move its zero_point."
            )
        return ops.quantize_linear(block, *self._parameters)

    def export_apply(self, graph: Graph, x: Value) -> Value:
        return graph.QuantizeLinear(x, *self._parameters, dtype=self.keys.dtype)

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        return super().export(graph, x.holding(x.masked()))
