"""Mel filterbanks and the DCT as `[inputs, outputs]` matrices, in float64."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
MelScale = Literal["slaney", "htk", "kaldi", "speechbrain"]

# Slaney's scale is linear up to 1 kHz, which is 15 mel, and then takes 27 mel to grow 6.4 times.
_KNEE_HERTZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


def to_mel(hertz: ArrayLike, scale: MelScale) -> Floats:
    """Return frequencies in Hz as mels. Every scale but Slaney's is HTK's."""
    hertz = np.asarray(hertz, np.float64)
    if scale != "slaney":
        return np.asarray(1127 * np.log1p(hertz / 700))
    above = np.log(np.maximum(hertz / _KNEE_HERTZ, 1)) / _LOG_STEP
    return np.asarray(np.minimum(hertz / _KNEE_HERTZ, 1) * _KNEE_MEL + above)


def to_hertz(mel: Floats, scale: MelScale) -> Floats:
    """Return mels as frequencies in Hz."""
    if scale != "slaney":
        return 700 * np.expm1(mel / 1127)
    growth = np.exp(np.maximum(mel - _KNEE_MEL, 0) * _LOG_STEP)
    return np.asarray(np.minimum(mel / _KNEE_MEL, 1) * _KNEE_HERTZ * growth)


def mel_corners(n_mels: int, f_min: float, f_max: float, scale: MelScale) -> Floats:
    """Return the bands' `n_mels + 2` corners in Hz, evenly spaced in mels.

    Band `i` rises from corner `i`, peaks at `i + 1` and ends at `i + 2`.
    """
    return to_hertz(np.linspace(to_mel(f_min, scale), to_mel(f_max, scale), n_mels + 2), scale)


def triangles(frequencies: Floats, corners: Floats, scale: MelScale) -> Floats:
    """Return `[frequencies, bands]`: triangles of height 1 between the corners.

    Kaldi's sides are straight in mel, everyone else's in Hz. SpeechBrain's fall as steeply as they
    rise, and so end before their last corner.
    """
    if scale == "kaldi":
        frequencies, corners = to_mel(frequencies, scale), to_mel(corners, scale)
    widths = np.diff(corners)
    rising = (frequencies[:, None] - corners[:-2]) / widths[:-1]
    falling = (corners[2:] - frequencies[:, None]) / widths[1:]
    if scale == "speechbrain":
        falling = 2 - rising
    return np.asarray(np.maximum(np.minimum(rising, falling), 0))


def dct_matrix(inputs: int, outputs: int, orthonormal: bool) -> Floats:
    """Return `[inputs, outputs]`: the matrix of the first `outputs` coefficients of a DCT-II."""
    basis = np.cos(np.pi / inputs * np.outer(np.arange(inputs) + 0.5, np.arange(outputs)))
    if not orthonormal:
        return np.asarray(2 * basis)
    basis[:, 0] /= np.sqrt(2)
    return np.asarray(basis * np.sqrt(2 / inputs))


def lifter_gains(count: int, lifter: float, first: int) -> Floats:
    """Return what a lifter scales `count` coefficients by, if they are numbered from `first`."""
    return np.asarray(1 + lifter / 2 * np.sin(np.pi * (np.arange(count) + first) / lifter))


class Banded:
    """A matrix that is zero away from its diagonal, multiplied a few columns at a time."""

    COLUMNS = 16

    def __init__(self, matrix: Floats) -> None:
        self._width = matrix.shape[1]
        self._parts = []
        for first in range(0, self._width, self.COLUMNS):
            columns = slice(first, first + self.COLUMNS)
            used = np.flatnonzero(matrix[:, columns].any(axis=1))
            rows = slice(used[0], used[-1] + 1) if len(used) else slice(0, 1)
            self._parts.append((rows, columns, matrix[rows, columns].astype(np.float32, order="C")))

    def project(self, x: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return `x @ matrix`."""
        result = np.empty((*x.shape[:-1], self._width), np.float32)
        for rows, columns, part in self._parts:
            np.matmul(x[..., rows], part, out=result[..., columns])
        return result
