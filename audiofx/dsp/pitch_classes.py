"""Chroma filterbanks as `[bins, n_chroma]` matrices, and the spectral peaks that show a tuning."""

import numpy as np
from numpy.typing import NDArray

from audiofx.dsp.filterbanks import Floats

Singles = NDArray[np.float32]

A0_HERTZ = 27.5
PEAK_HERTZ = 150, 4000
PEAK_FRACTION = 0.1
"""A peak counts if it lies in that range, and above this fraction of its frame's highest."""


def stft_chroma_matrix(
    n_fft: int, rate: int, n_chroma: int, tuning: float, centre: float, width: float | None
) -> Floats:
    """Return librosa's `filters.chroma`. `centre` and `width` are in octaves above A0."""
    bins = n_fft // 2 + 1
    pitches = n_chroma * np.log2(np.arange(1, bins + 1) * rate / n_fft / A0_HERTZ) - tuning
    pitches = np.append(pitches[0] - 1.5 * n_chroma, pitches)  # 0 Hz has no pitch of its own.
    pitches, spreads = pitches[:-1, None], np.maximum(np.diff(pitches), 1)[:, None]
    half = round(n_chroma / 2)
    distances = (pitches - np.arange(n_chroma) + half) % n_chroma - half
    matrix = np.exp(-2 * (distances / spreads) ** 2)
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    if width:
        matrix *= np.exp(-0.5 * ((pitches / n_chroma - centre) / width) ** 2)
    return np.asarray(np.roll(matrix, -3 * (n_chroma // 12), axis=1))  # from A to C


def cqt_chroma_matrix(bins: int, bins_per_octave: int, lowest_note: float, n_chroma: int) -> Floats:
    """Return librosa's `filters.cq_to_chroma`. `lowest_note` is a MIDI number."""
    merged = bins_per_octave // n_chroma
    lowest_class = round(lowest_note % 12 * n_chroma / 12)
    classes = ((np.arange(bins) + merged // 2) // merged + lowest_class) % n_chroma
    return np.asarray(classes[:, None] == np.arange(n_chroma), np.float64)


def spectral_peaks(spectra: Singles, hertz_per_bin: float) -> Singles:
    """Return the frequency and the height of each peak in `[frames, bins]`, as `[peaks, 2]`.

    Both are those of a parabola through three bins, as in librosa's `piptrack`.
    """
    hertz = np.arange(spectra.shape[1] - 1) * hertz_per_bin
    first, stop = np.searchsorted(hertz, PEAK_HERTZ)
    below, at, above = (spectra[:, first + step : stop + step] for step in (-1, 0, 1))
    is_high = at > PEAK_FRACTION * spectra.max(axis=1, keepdims=True)
    peaks = np.nonzero(is_high & (at > below) & (at >= above))
    left, top, right = (values[peaks].astype(np.float64) for values in (below, at, above))
    slopes = (right - left) / 2
    shifts = slopes / (2 * top - right - left)
    frequencies = (first + peaks[1] + shifts) * hertz_per_bin
    return np.column_stack([frequencies, top + slopes * shifts / 2]).astype(np.float32)


def detunings(hertz: Singles, bins_per_octave: int) -> Singles:
    """Return how far each frequency lies from its nearest bin, from -0.5 to 0.5 bins."""
    fractions = bins_per_octave * np.log2(hertz / A0_HERTZ) % 1
    return np.asarray(np.where(fractions < 0.5, fractions, fractions - 1))
