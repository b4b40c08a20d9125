"""The STFT of a real signal in ONNX operators, in the fastest form that its sizes allow.

The factored form is one Cooley-Tukey step. With N = N1 * N2, sample n = N2 * n1 + n2 and bin
k = k1 + N1 * k2, a grouped Conv over the signal's N2 phases applies the window, the N1-point DFTs
and the twiddles, and one MatMul applies the N2-point DFTs. With N2 = 1 it is the dense Conv.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from audiofx.errors import UsageError
from audiofx.graph.builder import Value
from audiofx.graph.graph import Graph

MAX_KERNEL_BYTES = 256 << 20
AUTO_KERNEL_BYTES = 16 << 20
SMALL_KERNEL_BYTES = 350_000


class Spectrum(NamedTuple):
    """An STFT in a graph, with its bins in the order that the transform left them.

    A filterbank can take them as they are, which saves putting them in order.
    """

    graph: Graph
    parts: Value
    """`[batch, 2, columns, frames]`: real and imaginary."""
    width: int
    """How many columns there are. Some bins may stand twice."""
    columns: NDArray[np.int64]
    """Where each of the `n_fft` bins, or its mirror image, lies."""
    signs: NDArray[np.float64]
    """-1 where it is the mirror image, whose imaginary part has the other sign."""

    def power(self, bank: NDArray[np.float64] | None = None) -> Value:
        """Return the powers, `[batch, columns, frames]`.

        With a `bank` of `[bands, columns]`, they are summed into its bands.
        """
        return self.graph.power(self.parts, bank)

    def ordered(self, bins: int) -> Value:
        """Return the first `bins` complex bins in order, as `[batch, frames, bins, 2]`."""
        signs = np.stack([np.ones(bins), self.signs[:bins]], axis=1)
        return self.parts.take(self.columns[:bins], axis=2).transpose(0, 3, 2, 1) * signs


def short_time_dft(graph: Graph, signal: Value, window: NDArray[np.float64], hop: int) -> Spectrum:
    """Add an STFT in the form that `graph.dft` asks for, and return its spectrum.

    `signal` is `[batch, samples]`, and holds a whole number of frames of `len(window)`.
    """
    n_fft = len(window)
    phases = 1 if graph.dft == "conv" else _best_phases(n_fft, hop, graph.dft == "factored")
    kernel_bytes = _kernel_bytes(n_fft, phases)
    if graph.dft == "native" or (graph.dft == "auto" and kernel_bytes > AUTO_KERNEL_BYTES):
        return _with_bin_order(graph, graph.stft(signal, window, hop), n_fft, n_fft)
    if kernel_bytes > MAX_KERNEL_BYTES:
        raise UsageError(
            f"--dft {graph.dft} would need {kernel_bytes >> 20} MB of constants at n_fft {n_fft}. "
            "Use --dft auto."
        )
    if hop % phases:
        signal, hop = graph.frames(signal, n_fft, hop).reshape(0, -1), n_fft
    return _factored(graph, signal, window, hop, phases)


def _kernel_bytes(n_fft: int, phases: int) -> int:
    """Return the size of the constants that the factored form needs."""
    return 4 * (n_fft * (n_fft // phases + 2) + 4 * phases**2)


def _best_phases(n_fft: int, hop: int, must_factor: bool) -> int:
    """Return the best N2 for the factored form, among the divisors of `n_fft`."""

    def cost(phases: int) -> tuple[float, float]:
        """Rank by the constants' size, unless they are small anyway, and then by measured time."""
        size = max(_kernel_bytes(n_fft, phases), SMALL_KERNEL_BYTES)
        if phases == 1:
            return np.inf if must_factor else size, n_fft
        laying_out_frames = 100 if hop % phases else 0
        return size, n_fft / phases + 3 * phases + 20 + laying_out_frames

    return min((n for n in range(1, n_fft // 2 + 1) if n_fft % n == 0), key=cost, default=1)


def _factored(
    graph: Graph, signal: Value, window: NDArray[np.float64], hop: int, phases: int
) -> Spectrum:
    """Add the factored form, with N2 = `phases`."""
    n_fft = len(window)
    inner = n_fft // phases
    kept = inner // 2 + 1  # of a real signal's k1, the rest are mirror images
    sample = np.arange(n_fft).reshape(inner, phases).T[:, None, :]
    turned = window[sample] * np.exp(-2j * np.pi / n_fft * sample * np.arange(kept)[:, None])
    kernel = np.stack([turned.real, turned.imag], axis=1).reshape(-1, 1, inner)
    folded = signal.reshape(0, -1, phases).transpose(0, 2, 1)
    parts = graph.Conv(folded, kernel, group=phases, strides=[hop // phases])
    if phases > 1:
        outer = np.exp(-2j * np.pi / phases * np.outer(np.arange(phases), np.arange(phases)))
        as_real = np.array([[outer.real, -outer.imag], [outer.imag, outer.real]])
        matrix = as_real.transpose(0, 2, 3, 1).reshape(2 * phases, 2 * phases)
        parts = graph.constant(matrix) @ parts.reshape(0, 2 * phases, -1)
    return _with_bin_order(graph, parts.reshape(0, 2, phases * kept, -1), n_fft, inner)


def _with_bin_order(graph: Graph, parts: Value, n_fft: int, inner: int) -> Spectrum:
    """Return `parts` as a spectrum that knows each bin's column, for N1 = `inner`."""
    kept, bins = inner // 2 + 1, np.arange(n_fft)
    mirrored = bins % inner >= kept
    k2, k1 = np.divmod(np.where(mirrored, n_fft - bins, bins), inner)
    signs = np.where(mirrored, -1.0, 1.0)
    return Spectrum(graph, parts, n_fft // inner * kept, k2 * kept + k1, signs)


def inverse_dft(graph: Graph, bins: Value, n_fft: int) -> Value:
    """Return `[batch, frames, n_fft]` samples for `[batch, frames, bins, 2]`, one-sided or more.

    Re - Im of a DFT is the Hartley transform, which is real and its own inverse. So the forward
    transform serves, and the model stays as small.
    """

    def hartley(spectrum: Value) -> Value:
        index = np.arange(n_fft)
        half = np.minimum(index, n_fft - index)
        real = spectrum.take(0, axis=3).take(half, axis=2)
        return real - spectrum.take(1, axis=3).take(half, axis=2) * np.sign(n_fft - 2 * index)

    window = np.full(n_fft, 1 / n_fft)
    spectrum = short_time_dft(graph, hartley(bins).reshape(0, -1), window, n_fft)
    return hartley(spectrum.ordered(n_fft // 2 + 1))
