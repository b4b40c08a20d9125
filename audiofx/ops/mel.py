"""The mel filterbank: the one definition behind the `mel` stage and `signal.mel_filterbank`."""

from typing import Literal, NamedTuple

import numpy as np

from audiofx.dsp.filterbanks import Floats, MelScale, mel_corners, triangles
from audiofx.errors import UsageError
from audiofx.ops.spectral import mel_weight_matrix

FilterbankScale = Literal[MelScale, "onnx"]
FilterbankNorm = Literal["slaney", "none"]

MAX_FILTERBANK_VALUES = 1 << 25


def usual_norm(scale: str) -> FilterbankNorm:
    """Return the normalisation that goes with a mel scale unless another is asked for."""
    return "slaney" if scale in ("slaney", "htk") else "none"


class MelBands(NamedTuple):
    """The bands of a mel filterbank. The fields mean what the `mel` stage's keys do."""

    sample_rate: int
    n_fft: int
    n_mels: int
    f_min: float
    f_max: float
    scale: FilterbankScale
    norm: FilterbankNorm

    def corners(self) -> Floats:
        """Return the `n_mels + 2` corners of the triangles, in Hz. Raises UsageError."""
        rate, f_min, f_max = self.sample_rate, self.f_min, self.f_max
        if f_max > rate / 2:
            raise UsageError(
                f"f_max is {f_max:g} Hz, above half the sample rate of {rate} Hz. "
                f"Lower it to {rate / 2:g}, or raise the sample rate."
            )
        if f_min >= f_max:
            raise UsageError(f"f_min is {f_min:g} Hz, but must be below {f_max:g} Hz.")
        return mel_corners(self.n_mels, f_min, f_max, "htk" if self.scale == "onnx" else self.scale)

    def filterbank(self) -> Floats:
        """Return the matrix, `[n_fft // 2 + 1, n_mels]` in float64. Raises UsageError."""
        rate, n_fft, bins = self.sample_rate, self.n_fft, self.n_fft // 2 + 1
        if bins * self.n_mels > MAX_FILTERBANK_VALUES:
            raise UsageError(
                f"{self.n_mels} bands over {bins} bins pass the limit of "
                f"{MAX_FILTERBANK_VALUES:,} values. Lower n_mels or n_fft."
            )
        corners = self.corners()
        if self.scale == "onnx":
            onnx_bank = mel_weight_matrix(self.n_mels, n_fft, rate, self.f_min, self.f_max)
            bank = np.asarray(onnx_bank, np.float64)
        else:
            bank = triangles(np.arange(bins) * rate / n_fft, corners, self.scale)
        band_widths = corners[2:] - corners[:-2]
        return bank * 2 / band_widths if self.norm == "slaney" else bank


def describe_empty_bands(filterbank: Floats, n_fft: int) -> str | None:
    """Return a sentence that lists the bands of `[bins, bands]` that cover no bin, or None."""
    empty = np.flatnonzero(~filterbank.any(axis=0))
    if not len(empty):
        return None
    numbers = ", ".join(map(str, empty[:8])) + (", ..." if len(empty) > 8 else "")
    return (
        f"{len(empty)} of the {filterbank.shape[1]} mel bands are empty (from 0: {numbers}), "
        f"as they fall between the bins of n_fft {n_fft}."
    )
