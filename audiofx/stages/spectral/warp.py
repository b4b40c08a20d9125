"""Resamples a spectrum onto another frequency axis."""

from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from audiofx import ops
from audiofx.errors import UsageError
from audiofx.graph import Graph, Value
from audiofx.spec import Block, Spec
from audiofx.stages.base import FEATURES, FrameStage
from audiofx.stages.keys import Positive, StageKeys, Width


class Warp(FrameStage):
    """Another frequency axis, read off the spectrum by ONNX's GridSample."""

    accepts = FEATURES

    class Keys(StageKeys):
        axis: Literal["log", "vtlp"] = "log"
        """`log` spaces the bins evenly in octaves. `vtlp` is a vocal-tract-length warp."""
        bins: Width | None = None
        """Columns; as many as come in unless given."""
        f_min: Positive | None = None
        """The lowest bin of a `log` axis, in Hz; the input's lowest above 0 unless given."""
        f_max: Positive | None = None
        """The highest bin, in Hz; the input's highest unless given."""
        factor: Annotated[float, Field(ge=0.5, le=2)] = 1.0
        """For `vtlp`: what lay at `f` moves to `factor * f`. The top fifth of the axis takes up the
        difference, so that its end stays put."""

        @model_validator(mode="after")
        def _agree(self) -> Self:
            if self.factor != 1 and self.axis == "log":
                raise ValueError("factor needs axis: vtlp.")
            if self.f_min and self.axis == "vtlp":
                raise ValueError("f_min needs axis: log.")
            return self

    keys: Keys

    @cached_property
    def _axes(self) -> tuple[Block, Block]:
        """Each output bin's frequency in Hz, and where it is read, from -1 to 1 over the input."""
        known = self.source.frequencies
        if known is None or len(known) < 2:
            raise UsageError("its input has no frequency axis. Put it after stft, mel or log.")
        low, high = self.keys.f_min or known[known > 0][0], self.keys.f_max or known[-1]
        if not low < high <= self.source.sample_rate / 2:
            raise UsageError(
                f"{low:g} to {high:g} Hz is no range below half the sample rate of "
                f"{self.source.sample_rate} Hz. Change f_min or f_max."
            )
        bins, index = self.keys.bins or len(known), np.arange(len(known))
        if self.keys.axis == "log":
            hertz = read = np.geomspace(low, high, bins)
        else:
            hertz = np.interp(np.linspace(0, np.interp(high, known, index), bins), index, known)
            knee = 0.8 * high * min(self.keys.factor, 1)
            read = np.interp(hertz, [0, knee, high], [0, knee / self.keys.factor, high])
        return hertz, np.interp(read, known, np.linspace(-1, 1, len(known))).astype(np.float32)

    def infer(self) -> Spec:
        hertz, _ = self._axes
        return self.source.with_new_columns(len(hertz)).but(
            unit=self.source.unit, frequencies=hertz
        )

    def apply(self, block: Block) -> Block:
        spectra, grid = block.reshape(1, -1, block.shape[-1]), self._axes[1].reshape(1, -1, 1)
        warped = ops.grid_sample(spectra, grid, align_corners=1, padding_mode="border")
        return warped.reshape(-1, *self.spec.shape)

    def export_apply(self, graph: Graph, x: Value) -> Value:
        grid = np.pad(self._axes[1].reshape(1, 1, -1, 1), [(0, 0)] * 3 + [(0, 1)])
        mode = "linear" if graph.opset >= 20 else "bilinear"
        spectra = x.reshape(1, -1, 1, self.source.shape[-1])
        warped = graph.GridSample(spectra, grid, align_corners=1, mode=mode, padding_mode="border")
        return warped.reshape(x.size(0), -1, *self.spec.shape)
