"""The core under every STFT in audiofx: framing, the windowed FFT and overlap-add."""

from math import ceil
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Array = NDArray[Any]

CACHE_VALUES = 1 << 16
"""How many values to take through a chain of kernels at once, so that they stay in L2."""


def frames_of(x: Array, size: int, hop: int, axis: int = 0) -> Array:
    """Return a read-only view of `x` in which `axis` becomes two: `[frames, size]`."""
    axis %= x.ndim
    count = max(0, (x.shape[axis] - size) // hop + 1)
    shape = (*x.shape[:axis], count, size, *x.shape[axis + 1 :])
    strides = (*x.strides[:axis], hop * x.strides[axis], *x.strides[axis:])
    if not (x.flags.c_contiguous and count):
        return as_strided(x, shape, strides, writeable=False)
    return np.ndarray(shape, x.dtype, x.data.toreadonly(), 0, strides)  # the same, 4 times as fast


def fast_fft_size(least: int) -> int:
    """Return an even size, `least` or a little more, that is made of 2, 3 and 5."""
    odd_parts = 1, 3, 5, 9, 15, 25, 45
    sizes = []
    for odd in odd_parts:
        doublings = (ceil(least / odd) - 1).bit_length()
        sizes.append(odd << max(doublings, 1))
    return min(sizes)


def windowed_fft(frames: Array, window: Array, n_fft: int, onesided: bool = True) -> Array:
    """Return the `[..., bins]` DFT of windowed `[..., size]` frames, padded to `n_fft`."""
    import scipy.fft  # It takes longer to import than a short file takes to process.

    size = frames.shape[-1]
    windowed = np.empty((*frames.shape[:-1], n_fft), np.result_type(frames, window))
    with np.errstate():  # which also restores the buffer's size
        np.setbufsize(256)  # or NumPy copies several frames, and the window, before it multiplies
        np.multiply(frames, window, out=windowed[..., :size])
    if size < n_fft:
        windowed[..., size:] = 0
    spectrum: Array = (scipy.fft.rfft if onesided else scipy.fft.fft)(windowed, overwrite_x=True)
    return spectrum


def windowed_ifft(spectrum: Array, window: Array, n_fft: int, onesided: bool = True) -> Array:
    """Return windowed `[..., len(window)]` frames from their DFT; complex if it is two-sided."""
    import scipy.fft

    frames: Array = (scipy.fft.irfft if onesided else scipy.fft.ifft)(spectrum, n_fft)
    return np.multiply(frames[..., : len(window)], window)


def add_overlapping(frames: Array, hop: int) -> Array:
    """Add `[..., frames, size]` into one signal, each frame `hop` after the last."""
    *batch, count, size = frames.shape
    spans = -(-size // hop)
    signal = np.zeros((*batch, count + spans, hop), frames.dtype)
    flat = signal.reshape(*batch, (count + spans) * hop)
    # Frames `spans` apart do not touch, so each such set is one vectorized addition.
    for first in range(min(spans, count)):
        apart = frames[..., first::spans, :]
        begin, rows = first * hop, apart.shape[-2]
        strides = (*flat.strides[:-1], spans * hop * flat.itemsize, flat.itemsize)
        as_strided(flat[..., begin:], (*batch, rows, size), strides)[...] += apart
    return flat[..., : (count - 1) * hop + size]
