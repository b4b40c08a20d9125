"""Window functions, in float64."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Taper = Literal[
    "hann",
    "hamming",
    "hamming_onnx",
    "blackman",
    "blackmanharris",
    "bartlett",
    "povey",
    "sine",
    "rectangular",
]

_COSINE_TERMS: dict[Taper, tuple[float, ...]] = {
    "hann": (0.5, 0.5),
    "hamming": (0.54, 0.46),
    "hamming_onnx": (25 / 46, 21 / 46),  # ONNX's HammingWindow up to opset 28
    "blackman": (0.42, 0.5, 0.08),
    "blackmanharris": (0.35875, 0.48829, 0.14128, 0.01168),
    "rectangular": (1.0,),
}
_POWERS_OF_HANN: dict[Taper, float] = {"povey": 0.85, "sine": 0.5}


def taper(name: Taper, length: int, periodic: bool) -> NDArray[np.float64]:
    """Return the window function of this name, `[length]`.

    A periodic window is the symmetric one of `length + 1` without its last value.
    """
    period = max(1, length if periodic else length - 1)
    return taper_at(name, 2 * np.pi * np.arange(length) / period)


def taper_at(name: Taper, phases: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a window's values at places that run from 0, its start, to 2 pi, its end."""
    if name == "bartlett":
        return 1 - np.abs(phases / np.pi - 1)
    if name in _POWERS_OF_HANN:
        return taper_at("hann", phases) ** _POWERS_OF_HANN[name]
    window = np.zeros(len(phases))
    for order, coefficient in enumerate(_COSINE_TERMS[name]):
        window += (-1) ** order * coefficient * np.cos(order * phases)
    return window
