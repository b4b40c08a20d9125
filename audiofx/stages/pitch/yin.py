"""YIN (de Cheveigné and Kawahara, 2002), as librosa computes it."""

from math import ceil, floor

import numpy as np

from audiofx.dsp.short_time import fast_fft_size
from audiofx.graph import Graph, Value
from audiofx.graph.dft import short_time_dft
from audiofx.spec import Block
from audiofx.stages.pitch.tracker import Search, Tracker, track
from audiofx.streams import Step

TINY = float(np.finfo(np.float32).tiny)


class Differences:
    """The cumulative mean normalised difference of a frame with itself, at each period."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.shortest = floor(search.sample_rate / search.f_max)
        self.longest = min(ceil(search.sample_rate / search.f_min), search.frame_length - 1)
        self.n_fft = fast_fft_size(search.frame_length + self.longest)
        self._lags = np.arange(1, self.longest + 1, dtype=np.float32)
        # At the first lag, librosa leaves the first sample's energy in.
        self._past_first_lag = (self._lags > 1).astype(np.float32)

    def of(self, frames: Block) -> tuple[Block, Block]:
        """Return `[frames, periods]` from the shortest period on, and each frame's energy."""
        import scipy.fft

        squares = np.square(scipy.fft.rfft(frames, self.n_fft).view(np.float32))
        powers = np.zeros((len(frames), squares.shape[1] // 2), np.complex64)
        np.add(squares[:, 0::2], squares[:, 1::2], out=powers.real)
        correlation = scipy.fft.irfft(powers, self.n_fft, overwrite_x=True)[:, : self.longest + 1]
        energy = correlation[:, :1]
        shifted_out = np.square(frames[:, : self.longest]).cumsum(axis=1) * self._past_first_lag
        differences = 2 * (energy - correlation[:, 1:]) - shifted_out
        means = differences.cumsum(axis=1) / self._lags
        in_range = slice(self.shortest - 1, None)
        return differences[:, in_range] / (means[:, in_range] + TINY), energy[:, 0]

    def export(self, graph: Graph, samples: Value) -> tuple[Value, Value]:
        """Add `of` to a graph. `samples` is padded, and holds a whole number of frames."""
        size, hop, n_fft = self.search.frame_length, self.search.hop_length, self.n_fft
        window = (np.arange(n_fft) < size).astype(np.float64)
        spectrum = short_time_dft(graph, graph.Pad(samples, [0, 0, 0, n_fft - size]), window, hop)
        # The powers are real and symmetric, so their forward transform is the inverse too.
        powers = spectrum.power().take(spectrum.columns, axis=1).transpose(0, 2, 1)
        inverse = short_time_dft(graph, powers.reshape(0, -1), np.full(n_fft, 1 / n_fft), n_fft)
        correlation = inverse.ordered(self.longest + 1).take(0, axis=3)
        energy = correlation.slice(2, 0, 1)
        squares = graph.frames(samples * samples, size, hop).slice(2, 0, self.longest)
        shifted_out = graph.CumSum(squares, 2) * self._past_first_lag
        differences = 2 * (energy - correlation.slice(2, 1)) - shifted_out
        means = graph.CumSum(differences, 2) / self._lags
        return (differences / (means + TINY)).slice(2, self.shortest - 1), energy


def is_trough(differences: Block) -> Block:
    """Return where the differences have fallen and do not fall further. The ends may be troughs."""
    falls = differences[:, 1:] < differences[:, :-1]
    troughs = np.empty(differences.shape, bool)
    troughs[:, 0] = differences[:, 0] < differences[:, 1]
    troughs[:, 1:-1] = falls[:, :-1] & ~falls[:, 1:]
    troughs[:, -1] = falls[:, -1]
    return troughs


def refined(differences: Block, frames: Block, columns: Block) -> Block:
    """Return these columns, each moved to the lowest point of a parabola through its neighbours."""
    last = differences.shape[1] - 1
    before = differences[frames, (columns - 1).clip(0, last)]
    after = differences[frames, (columns + 1).clip(0, last)]
    curvature = before + after - 2 * differences[frames, columns]
    slope = (after - before) / 2
    is_near = (np.abs(slope) < np.abs(curvature)) & (columns > 0) & (columns < last)
    return np.asarray(columns - np.where(is_near, slope / curvature, 0))


class Yin(Tracker):
    """Takes the first trough under a threshold, or else the deepest. Each frame stands alone."""

    def __init__(self, search: Search, trough_threshold: float, voicing_threshold: float) -> None:
        self._differences, self._rate = Differences(search), search.sample_rate
        self._trough_threshold, self._voicing_threshold = trough_threshold, voicing_threshold

    def steps(self) -> list[Step]:
        return [self._apply]

    def _apply(self, frames: Block) -> Block:
        differences, energy = self._differences.of(frames)
        is_deep = is_trough(differences) & (differences < self._trough_threshold)
        chosen = np.where(is_deep.any(axis=1), is_deep.argmax(axis=1), differences.argmin(axis=1))
        rows = np.arange(len(frames))
        period = self._differences.shortest + refined(differences, rows, chosen)
        voicing = (1 - differences[rows, chosen]).clip(0, 1) * (energy > 0)
        return track(self._rate / period, voicing, voicing > self._voicing_threshold)

    def export(self, graph: Graph, samples: Value) -> tuple[Value, Value, Value]:
        """Return the columns of `track`, each as `[batch, frames, 1]`."""
        differences, energy = self._differences.export(graph, samples)
        last = self._differences.longest - self._differences.shortest

        def at(columns: Value) -> Value:
            return graph.GatherElements(differences, columns.at_least(0).at_most(last), axis=2)

        is_deep = _export_is_trough(graph, differences) & (differences < self._trough_threshold)
        first_deep = graph.reduce("Min", graph.Where(is_deep, np.arange(last + 1), last + 1), [2])
        deepest = graph.ArgMin(differences, axis=2, dtype=np.int64)
        chosen = graph.Where(first_deep <= last, first_deep, deepest)
        before, depth, after = at(chosen - 1), at(chosen), at(chosen + 1)
        curvature = before + after - 2 * depth
        slope = (after - before) / 2
        is_near = (graph.Abs(slope) < graph.Abs(curvature)) & (chosen > 0) & (chosen < last)
        shift = graph.Where(is_near, slope / graph.Where(is_near, curvature, 1.0), 0.0)
        period = (chosen + self._differences.shortest).astype(np.float32) - shift
        voicing = graph.Where(energy > 0, graph.Clip(1 - depth, 0.0, 1.0), 0.0)
        return self._rate / period, voicing, voicing > self._voicing_threshold


def _export_is_trough(graph: Graph, differences: Value) -> Value:
    earlier, later = differences.slice(2, 0, -1), differences.slice(2, 1)
    falls = later < earlier
    first_is_trough = (earlier < later).slice(2, 0, 1)
    inside = falls.slice(2, 0, -1) & graph.Not(falls.slice(2, 1))
    return graph.Concat(first_is_trough, inside, falls.slice(2, -1), axis=2)
