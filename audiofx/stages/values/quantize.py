"""Stores features as 8-bit integers."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from audiofx import ops
from audiofx.errors import InputError, warn
from audiofx.graph import Graph, Sequences, Value
from audiofx.spec import Block, Spec
from audiofx.stages.base import FrameStage
from audiofx.stages.keys import Positive, StageKeys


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
        scale = np.array(self.keys.scale, np.float32)
        zero_point = np.array(self.keys.zero_point, self.keys.dtype)
        return scale, zero_point

    def infer(self) -> Spec:
        quantization = self.keys.scale, self.keys.zero_point
        return self.source.but(
            form="integers", dtype=np.dtype(self.keys.dtype), quantization=quantization
        )

    def apply(self, block: Block) -> Block:
        self._check_range(block)
        return ops.quantize_linear(block, *self._parameters)

    def _check_range(self, block: Block) -> None:
        """Warn of values that are clipped by more than a step. Raises InputError on an overflow."""
        limits, scale = np.iinfo(self.keys.dtype), self.keys.scale
        low = (limits.min - self.keys.zero_point) * scale
        high = (limits.max - self.keys.zero_point) * scale
        if block.min() >= low - scale and block.max() <= high + scale:
            return
        if not np.isfinite(block).all():  # integers would hide it
            raise InputError(f"The values before stage '{self.name}' overflow float32.")
        warn(
            f"Stage '{self.name}' clips values outside {low:g} to {high:g}. "
            "Raise its scale or move its zero_point."
        )

    def export_apply(self, graph: Graph, x: Value) -> Value:
        return graph.QuantizeLinear(x, *self._parameters, dtype=self.keys.dtype)

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        return super().export(graph, x.with_values(x.masked()))
