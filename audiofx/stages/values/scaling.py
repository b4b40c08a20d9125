"""A constant gain, and limits on the range of values."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from audiofx.graph import Graph, Sequences, Value
from audiofx.spec import Block
from audiofx.stages.base import FrameStage
from audiofx.stages.keys import NotNegative, Number, StageKeys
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


class NearPeak(Stream):
    """Raises whatever lies more than `depth` below the maximum of all rows."""

    def __init__(self, depth: float, apart: int | None = None, from_peak: bool = False) -> None:
        """Each position along the axis `apart`, counted from the end, has its own maximum.

        With `from_peak`, the maximum is also subtracted from the result.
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
    """Add `NearPeak` to a graph, with one maximum for each sequence."""
    return x.with_values(x.values.at_least(x.max(x.row_axes) - depth))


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
