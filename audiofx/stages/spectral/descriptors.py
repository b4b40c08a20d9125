"""Descriptors of a spectrum's shape, as librosa defines them."""

from functools import cached_property
from itertools import pairwise
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from audiofx.errors import UsageError
from audiofx.graph import Graph, Sequences, Value
from audiofx.spec import Block, Spec
from audiofx.stages.base import FEATURES, FrameStage
from audiofx.stages.keys import NotNegative, Positive, StageKeys
from audiofx.stages.spectral.fourier import DECIBELS
from audiofx.stages.values.scaling import NearPeak, export_near_peak
from audiofx.streams import Step

Share = Annotated[float, Field(gt=0, lt=1)]
Exponent = Annotated[float, Field(gt=0, le=8)]

LEAST_TOTAL = float(np.finfo(np.float32).tiny)
"""A frame whose magnitudes add up to less is silent."""


class Descriptor(FrameStage):
    """Describes each frame of magnitudes. A power spectrum is converted to them."""

    accepts = FEATURES

    @cached_property
    def frequencies(self) -> Block:
        source = self.source
        if source.energy:
            raise UsageError(
                "it takes a spectrum's bins alone. Set energy: false in the stft stage."
            )
        if source.frequencies is None or source.unit not in ("power", "magnitude"):
            raise UsageError(
                f"it takes a power or magnitude spectrum, which '{self.config.inputs[0]}' does not "
                "give. Name an stft or mel stage as its input, as in input: stft."
            )
        if source.fourier and not source.fourier.keys.onesided:
            raise UsageError("it takes a one-sided spectrum. Set onesided: true in the stft stage.")
        return source.frequencies

    @cached_property
    def hertz(self) -> Block:
        return self.frequencies.astype(np.float32)

    @property
    def takes_powers(self) -> bool:
        return self.source.unit == "power"

    def infer(self) -> Spec:
        _ = self.frequencies
        return self.source.mixed(1)

    def magnitudes(self, block: Block) -> Block:
        return np.sqrt(block) if self.takes_powers else block

    def export_magnitudes(self, graph: Graph, x: Value) -> Value:
        return graph.Sqrt(x) if self.takes_powers else x


def _sums(block: Block, weights: Block) -> Block:
    """Return each row's weighted sum. Unlike a matrix product's, it ignores the other rows."""
    return np.asarray(np.vecdot(block, weights)[..., None])


def _totals(magnitudes: Block) -> Block:
    """Return each row's sum as a divisor, which is 1 for silence."""
    totals = _sums(magnitudes, np.ones(magnitudes.shape[-1], np.float32))
    return np.where(totals < LEAST_TOTAL, 1, totals)


def _export_totals(graph: Graph, magnitudes: Value) -> Value:
    totals = graph.reduce("Sum", magnitudes, [-1])
    return graph.Where(totals < LEAST_TOTAL, 1.0, totals)


class Energy(Descriptor):
    """The root of the sum of a frame's squared magnitudes: the energy of FastSpeech 2."""

    def infer(self) -> Spec:
        return super().infer().but(unit="magnitude")

    def apply(self, block: Block) -> Block:
        weights = np.ones(block.shape[-1], np.float32) if self.takes_powers else block
        return np.sqrt(_sums(block, weights))

    def export_apply(self, graph: Graph, x: Value) -> Value:
        return graph.Sqrt(graph.reduce("Sum", x if self.takes_powers else x * x, [-1]))


class SpectralCentroid(Descriptor):
    """The mean frequency in Hz, weighted by magnitude. That of silence is 0."""

    def apply(self, block: Block) -> Block:
        magnitudes = self.magnitudes(block)
        return _sums(magnitudes, self.hertz) / _totals(magnitudes)

    def export_apply(self, graph: Graph, x: Value) -> Value:
        magnitudes = self.export_magnitudes(graph, x)
        return magnitudes @ self.hertz[:, None] / _export_totals(graph, magnitudes)


class SpectralBandwidth(Descriptor):
    """How far the frequencies lie from the centroid, in Hz. That of silence is 0."""

    class Keys(StageKeys):
        p: Annotated[Exponent, Field(ge=1)] = 2.0
        """The power of the distances. 2 gives the standard deviation."""
        norm: bool = True
        """Scale each frame's magnitudes to a sum of 1."""

    keys: Keys

    @cached_property
    def nyquist(self) -> float:
        return self.source.sample_rate / 2

    @cached_property
    def positions(self) -> Block:
        """The frequencies from 0 to 1, so that no power of them overflows."""
        return (self.frequencies / self.nyquist).astype(np.float32)

    def apply(self, block: Block) -> Block:
        magnitudes, p = self.magnitudes(block), self.keys.p
        totals = _totals(magnitudes)
        distances = self.positions - _sums(magnitudes, self.positions) / totals
        raised = np.square(distances, out=distances) if p == 2 else np.abs(distances) ** p
        moments = _sums(magnitudes, raised)
        return np.asarray(
            (moments / totals if self.keys.norm else moments) ** (1 / p) * self.nyquist
        )

    def export_apply(self, graph: Graph, x: Value) -> Value:
        magnitudes, p = self.export_magnitudes(graph, x), self.keys.p
        totals = _export_totals(graph, magnitudes)
        distances = graph.Abs(self.positions - magnitudes @ self.positions[:, None] / totals)
        moments = graph.reduce("Sum", magnitudes * graph.Pow(distances, p), [-1])
        return graph.Pow(moments / totals if self.keys.norm else moments, 1 / p) * self.nyquist


class SpectralRolloff(Descriptor):
    """The lowest bin, in Hz, up to which the magnitudes reach a share of their sum."""

    class Keys(StageKeys):
        roll_percent: Share = 0.85
        """That share, between 0 and 1."""

    keys: Keys

    def with_ties_moved(self, factor: float) -> Self:
        config = self.config.with_keys(roll_percent=min(self.keys.roll_percent * factor, 1))
        return type(self)(config, self.source)

    def apply(self, block: Block) -> Block:
        sums = np.cumsum(self.magnitudes(block), axis=-1)
        has_reached = sums >= sums[..., -1:] * self.keys.roll_percent
        rolloff = self.hertz[has_reached.argmax(axis=-1, keepdims=True)]
        return np.asarray(rolloff + 0 * sums[..., -1:])  # A bin's number would hide an overflow.

    def export_apply(self, graph: Graph, x: Value) -> Value:
        sums = graph.CumSum(self.export_magnitudes(graph, x), -1)
        has_reached = sums >= sums.slice(-1, -1) * self.keys.roll_percent
        return graph.reduce("Min", graph.Where(has_reached, self.hertz, self.hertz[-1]), [-1])


class SpectralFlatness(Descriptor):
    """The geometric mean over the arithmetic mean: near 0 for a tone, and 1 for silence."""

    class Keys(StageKeys):
        power: Exponent = 2.0
        """The means are of the magnitudes to this power."""
        amin: Positive = 1e-10
        """The floor of those values."""

    keys: Keys

    @property
    def exponent(self) -> float:
        return self.keys.power / 2 if self.takes_powers else self.keys.power

    def apply(self, block: Block) -> Block:
        raised = block if self.exponent == 1 else block**self.exponent
        floored = raised.clip(self.keys.amin, np.inf)
        shares = np.full(block.shape[-1], 1 / block.shape[-1], np.float32)
        arithmetic = _sums(floored, shares)
        return np.asarray(np.exp(_sums(np.log(floored, out=floored), shares)) / arithmetic)

    def export_apply(self, graph: Graph, x: Value) -> Value:
        floored = (x if self.exponent == 1 else graph.Pow(x, self.exponent)).at_least(
            self.keys.amin
        )
        ratios = floored / graph.reduce("Mean", floored, [-1])
        # The logarithms of the ratios are small, and so is the rounding of their sum.
        return graph.Exp(graph.reduce("Mean", graph.Log(ratios), [-1]))


class Band(NamedTuple):
    start: int
    stop: int
    extremes: int
    """How many of its bins make the peak, and how many the valley."""


class SpectralContrast(Descriptor):
    """How far the peaks stand above the valleys, in dB: below `f_min`, and in octaves above it."""

    class Keys(StageKeys):
        f_min: Positive = 200.0
        """Where the first band ends, in Hz."""
        n_bands: Annotated[int, Field(ge=1, le=16)] = 6
        """Octaves. There is one more column, and the last reaches to the highest bin."""
        quantile: Share = 0.02
        """The share of a band's bins that make its peak, and its valley."""
        linear: bool = False
        """Give the difference of the magnitudes, in place of decibels."""
        top_db: NotNegative | None = 80.0
        """Raise peaks and valleys that lie further than this below the file's highest, as librosa
        does. That waits for the whole file, so write `null` for a stream."""

    keys: Keys

    @cached_property
    def bands(self) -> list[Band]:
        keys, hertz = self.keys, self.frequencies
        edges = [0.0, *(keys.f_min * 2.0 ** np.arange(keys.n_bands + 1))]
        if edges[-2] >= self.source.sample_rate / 2:
            raise UsageError(
                f"its last band starts at {edges[-2]:g} Hz, which is not below half the sample "
                f"rate of {self.source.sample_rate} Hz. Lower n_bands or f_min."
            )
        bands = []
        for low, high in pairwise(edges):
            inside, is_last = np.flatnonzero((hertz >= low) & (hertz <= high)), high == edges[-1]
            # A band also takes the bin below it, and leaves its highest to the next band.
            start = max(int(inside[0]) - 1, 0) if len(inside) else len(hertz)
            stop = len(hertz) if is_last or not len(inside) else int(inside[-1])
            if start >= stop:
                raise UsageError(
                    f"its band from {low:g} to {high:g} Hz has no bin. Raise n_fft or f_min."
                )
            extremes = round(keys.quantile * (stop - start + (not is_last)))
            bands.append(Band(start, stop, min(max(extremes, 1), stop - start)))
        return bands

    @property
    def waits(self) -> bool:
        return self.keys.top_db is not None and not self.keys.linear

    def infer(self) -> Spec:
        return self.source.mixed(len(self.bands))

    def apply(self, block: Block) -> Block:
        """Return each band's valley and peak, as `[..., 2, bands]`."""
        extremes = np.empty((*block.shape[:-1], 2, len(self.bands)), np.float32)
        for column, (start, stop, count) in enumerate(self.bands):
            ordered = np.sort(block[..., start:stop], axis=-1)
            shares = np.full(count, 1 / count, np.float32)
            extremes[..., 0, column] = np.vecdot(self.magnitudes(ordered[..., :count]), shares)
            extremes[..., 1, column] = np.vecdot(self.magnitudes(ordered[..., -count:]), shares)
        return extremes

    def steps(self) -> list[Step]:
        return [self.apply, *self.steps_after_extremes()]

    def steps_after_extremes(self) -> list[Step]:
        if self.keys.linear:
            return [_peaks_less_valleys]
        if self.keys.top_db is None:
            return [DECIBELS.apply, _peaks_less_valleys]
        return [DECIBELS.apply, NearPeak(self.keys.top_db, apart=-2), _peaks_less_valleys]

    def export_apply(self, graph: Graph, x: Value) -> Value:
        """Return the valleys' columns, then the peaks'."""
        means = []
        for largest in (0, 1):
            for start, stop, count in self.bands:
                band = x.slice(-1, start, stop)
                extremes, _ = graph.outputs(2, "TopK", band, [count], axis=-1, largest=largest)
                means.append(graph.reduce("Mean", self.export_magnitudes(graph, extremes), [-1]))
        return graph.Concat(*means, axis=-1)

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        both, bands = self.export_apply(graph, x.values), len(self.bands)
        both = both if self.keys.linear else DECIBELS.export(graph, both)
        valleys, peaks = (
            x.holding(both.slice(-1, first, first + bands), self.spec.shape) for first in (0, bands)
        )
        if self.waits and self.keys.top_db is not None:
            valleys, peaks = (export_near_peak(side, self.keys.top_db) for side in (valleys, peaks))
        return peaks.holding(peaks.values - valleys.values)


def _peaks_less_valleys(extremes: Block) -> Block:
    return np.asarray(extremes[..., 1, :] - extremes[..., 0, :])
