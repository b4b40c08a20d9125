"""Reads a window or a filterbank from a file's tensors."""

import numpy as np
from numpy.typing import NDArray

from audiofx.errors import InputError, UsageError
from audiofx.weights.tensors import Weights

MAX_BANDS = 4096


def stored_window(weights: Weights, prefix: str | None, length: int) -> NDArray[np.float64]:
    """Return the file's window, `[length]`."""
    window = _tensor(weights, "window", prefix, rank=1)
    if len(window) != length:
        raise UsageError(
            f"{weights.source} holds a window of {len(window)} values, but win_length is "
            f"{length}. Set win_length to {len(window)}."
        )
    if window.max() <= 0:
        raise InputError(f"The window in {weights.source} has no value above 0. Use another file.")
    return window


def stored_filterbank(weights: Weights, prefix: str | None, bins: int) -> NDArray[np.float64]:
    """Return the file's filterbank as `[bins, bands]`.

    A square one is taken to be stored as librosa's `[bands, bins]`.
    """
    stored = _tensor(weights, "filterbank", prefix, rank=2)
    if bins not in stored.shape:
        raise UsageError(
            f"{weights.source} holds a filterbank of {list(stored.shape)}, but the spectrum has "
            f"{bins} bins. Set n_fft to {2 * max(stored.shape) - 2}, or use another file."
        )
    bank = stored.T if stored.shape[1] == bins else stored
    if bank.shape[1] > MAX_BANDS:
        raise UsageError(f"{weights.source} has {bank.shape[1]:,} bands. The limit is {MAX_BANDS}.")
    return bank


def _tensor(weights: Weights, kind: str, prefix: str | None, rank: int) -> NDArray[np.float64]:
    """Return the one tensor of this rank. Checkpoints may add axes of length 1, for the batch."""
    found = [
        name
        for name, values in weights.tensors.items()
        if values.size and rank in (values.ndim, values.squeeze().ndim)
    ]
    values = weights.tensor(weights.choose(kind, found, prefix)).astype(np.float64)
    return values if values.ndim == rank else values.squeeze()
