"""Stages that spread each row over several: transposed convolutions."""

from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from audiofx import ops
from audiofx.errors import UsageError
from audiofx.graph import Graph, Sequences, Value
from audiofx.graph.dft import inverse_dft
from audiofx.ops.short_time import CACHE_VALUES, inverse_transform, overlap
from audiofx.spec import Block, Spec
from audiofx.spec.sliding import PadMode, Sliding
from audiofx.stages.base import Stage
from audiofx.stages.keys import File, Padding, StageKeys, Width
from audiofx.stages.spectral.fourier import Stft
from audiofx.streams import Slicer, Step
from audiofx.weights import upsample_weights


class Spread(NamedTuple):
    """The geometry of a transposed convolution, cut so that it can run a block at a time.

    Each `stride` output rows depend on `depth` input rows. So a window of that depth slides over
    the input, and the ends are trimmed afterwards.
    """

    size: int
    stride: int
    window: Sliding
    trim: Sliding

    @classmethod
    def of(
        cls,
        size: int,
        stride: int,
        crop: tuple[int, int],
        mode: PadMode = "constant",
        length: int | None = None,
    ) -> Self:
        depth = -(-size // stride)
        after = 0 if length else size - depth * stride - crop[1]
        trim = Sliding(before=-crop[0], after=after, at_least=length or 0, at_most=length)
        return cls(size, stride, Sliding(depth, 1, depth - 1, depth - 1, mode), trim)

    @property
    def margin(self) -> int:
        """The output rows at each end of a block that its neighbours also add to."""
        return self.window.before * self.stride

    def count(self, rows: int) -> int:
        return self.trim.count(self.window.count(rows) * self.stride)

    def slicers(self, row_size: int) -> tuple[Slicer, Slicer]:
        rows = CACHE_VALUES // row_size
        batch = max(rows // self.stride, self.window.size)
        return Slicer(self.window, batch), Slicer(self.trim, rows)

    def export_trim(self, windows: Sequences, values: Value, width: int) -> Sequences:
        """`values` has `stride` rows for each of the windows."""
        return windows.spread(values, (width,), self.stride).slide(self.trim)


class Upsample(Stage):
    """Raises the frame rate by ONNX's ConvTranspose, with trained weights or by interpolation."""

    accepts = ("frames",)

    class Keys(StageKeys):
        weights_key = "weights"

        stride: Width = 2
        """How many times the rate grows."""
        mode: Literal["linear", "nearest"] = "linear"
        """How to interpolate when there are no weights. The result has `stride` times the rows."""
        weights: File | None = None
        """A trained `ConvTranspose1d`: safetensors, npz or `hf://owner/repo/file`."""
        prefix: str | None = None
        """Which layer of the file, if it holds several."""
        padding: Padding = 0
        """The trained layer's: rows cut from each end."""
        output_padding: Padding = 0
        """The trained layer's: rows given back at the end."""
        dilation: Width = 1
        """The trained layer's."""
        groups: Width = 1
        """The trained layer's."""

        @model_validator(mode="after")
        def _trained_only(self) -> Self:
            layer = self.padding, self.output_padding, self.dilation, self.groups
            if not self.weights and layer != (0, 0, 1, 1):
                raise ValueError("padding, output_padding, dilation and groups need weights.")
            return self

    keys: Keys

    @cached_property
    def _layer(self) -> tuple[Block, Block, int, Spread]:
        """The kernel, dilated and filled to whole strides; the bias; the groups; the geometry."""
        channels, stride = self.source.row_size, self.keys.stride
        if self.keys.weights:
            kernel, bias = upsample_weights(self.weights_file, self.keys.prefix, channels)
            groups, crop = (
                self.keys.groups,
                (self.keys.padding, self.keys.padding - self.keys.output_padding),
            )
        else:
            taps, crop = np.ones(stride), (0, 0)
            if self.keys.mode == "linear":
                size, crop = 2 * stride - stride % 2, (stride // 2, stride // 2)
                taps = 1 - np.abs(np.arange(size) - (size - 1) / 2) / stride
            kernel, bias, groups = np.tile(taps, (channels, 1, 1)), None, channels
        outputs, size = kernel.shape[1] * groups, (kernel.shape[2] - 1) * self.keys.dilation + 1
        if channels % groups or (bias is not None and len(bias) != outputs):
            raise UsageError(f"groups is {groups}, which does not suit the kernel {kernel.shape}.")
        spread = Spread.of(size, stride, crop, "constant" if self.keys.weights else "edge")
        filled = np.zeros((*kernel.shape[:2], spread.window.size * stride), np.float32)
        filled[..., : size : self.keys.dilation] = kernel
        return filled, np.zeros(outputs, np.float32) if bias is None else bias, groups, spread

    def infer(self) -> Spec:
        _, bias, _, spread = self._layer
        step = self.source.time_step / self.keys.stride
        middle = (spread.size - 1) / 2 + spread.trim.before
        spec = self.source.but(time_step=step, time_offset=self.source.time_offset - middle * step)
        return spec.mixed(len(bias)) if self.keys.weights else spec

    def count(self, rows: int) -> int:
        return self._layer[3].count(rows)

    def _attributes(self) -> dict[str, Any]:
        _, _, groups, spread = self._layer
        return {"group": groups, "strides": [self.keys.stride], "pads": [spread.margin] * 2}

    def steps(self) -> list[Step]:
        kernel, bias, _, spread = self._layer
        window, trim = spread.slicers(len(bias))

        def convolve(block: Block) -> Block:
            return np.transpose(ops.conv_transpose(block.T[None], kernel, **self._attributes())[0])

        return [window, convolve, trim, lambda block: np.add(block, bias, order="C")]

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        kernel, bias, _, spread = self._layer
        windows = x.slide(spread.window)
        spread_out = graph.ConvTranspose(
            windows.values.transpose(0, 2, 1), kernel, **self._attributes()
        )
        trimmed = spread.export_trim(windows, spread_out.transpose(0, 2, 1), len(bias))
        return trimmed.holding(trimmed.values + bias)


class Istft(Stage):
    """Samples back from a complex STFT by overlap-add, with the `stft` stage's settings."""

    accepts = ("complex",)

    class Keys(StageKeys):
        length: Annotated[int, Field(ge=1, le=1 << 40)] | None = None
        """Samples to return. Unless given, those up to the last frame's centre, as in Paddle."""

    keys: Keys

    @cached_property
    def _stft(self) -> Stft:
        stft = self.source.fourier
        if not isinstance(stft, Stft):
            raise UsageError("it cannot undo a CQT. Put it after an stft stage.")
        if stft.keys.remove_dc_offset or stft.keys.preemphasis:
            raise UsageError("it cannot undo the stft stage's remove_dc_offset or preemphasis.")
        if stft.keys.hop_length > stft.keys.win_length:
            raise UsageError(
                f"hop_length {stft.keys.hop_length} exceeds win_length {stft.keys.win_length}, "
                "so the samples between the frames are lost. Lower hop_length."
            )
        return stft

    @cached_property
    def _spread(self) -> Spread:
        sliding = self._stft.sliding
        crop = sliding.before, sliding.before
        return Spread.of(sliding.size, sliding.hop, crop, length=self.keys.length)

    def infer(self) -> Spec:
        rate, sliding = self.source.sample_rate, self._stft.sliding
        first = self.source.time_offset - ((sliding.size - 1) / 2 - sliding.before) / rate
        samples = Spec.of_audio(rate, self.source.channel_axis)
        return samples.but(time_offset=first, retimed_by=self.source.retimed_by)

    def count(self, rows: int) -> int:
        return self._spread.count(rows)

    def steps(self) -> list[Step]:
        window, trim = self._spread.slicers(2 * self._spread.window.size)
        return [self._frames, window, self._overlap, trim, self._unweigh]

    def _frames(self, block: Block) -> Block:
        """Each frame beside its squared window, whose sum is what the samples are divided by."""
        n_fft, window = self._stft.keys.n_fft, self._stft.window
        frames = inverse_transform(block[:, : n_fft // 2 + 1], window, n_fft)
        return np.stack([frames, np.broadcast_to(window * window, frames.shape)], axis=1)

    def _overlap(self, block: Block) -> Block:
        spread = self._spread
        summed = overlap(block.swapaxes(0, 1), spread.stride)
        return summed[:, spread.margin : len(block) * spread.stride].T

    def _unweigh(self, block: Block) -> Block:
        return np.divide(block[:, 0], np.maximum(block[:, 1], self._least_weight))

    @cached_property
    def _least_weight(self) -> float:
        """Under less than this, a sample is rounding noise."""
        return float(self._stft.window.max()) ** 2 * 1e-11

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        window, spread = self._stft.window, self._spread
        depth, hop = spread.window.size, spread.stride
        frames = (
            inverse_dft(graph, x.values, self._stft.keys.n_fft).slice(2, 0, len(window)) * window
        )
        both = graph.Concat(frames, frames * 0 + window * window, axis=2).reshape(0, 0, 2, -1)
        both = graph.Pad(both, [0] * 7 + [depth * hop - len(window)])
        windows = x.holding(both, (2, depth * hop)).slide(spread.window)
        # A frame is `depth` pieces of one hop, and piece `i` lands `i` hops later.
        pieces = windows.values.reshape(0, 0, 2 * depth, hop).transpose(0, 2, 1, 3)
        shifts = np.tile(np.eye(depth)[:, None, :, None], (2, 1, 1, 1))
        summed = graph.ConvTranspose(pieces, shifts, group=2, pads=[depth - 1, 0] * 2)
        trimmed = spread.export_trim(windows, summed.reshape(0, 2, -1).transpose(0, 2, 1), 2)
        samples, weights = (trimmed.values.take(column, axis=2) for column in (0, 1))
        return trimmed.holding(samples / weights.at_least(self._least_weight), ())
