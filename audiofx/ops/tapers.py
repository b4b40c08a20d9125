"""Window functions, in float64."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Taper = Literal["hann", "hamming", "hamming_onnx", "blackman", "povey", "rectangular"]

_COSINE_TERMS: dict[Taper, tuple[float, ...]] = {
    "hann": (0.5, 0.5),
    "hamming": (0.54, 0.46),
    "hamming_onnx": (25 / 46, 21 / 46),  # ONNX's HammingWindow up to opset 28
    "blackman": (0.42, 0.5, 0.08),
    "povey": (0.5, 0.5),
    "rectangular": (1.0,),
}


def taper(name: Taper, length: int, periodic: bool) -> NDArray[np.float64]:
    """A periodic window is the symmetric one of `length + 1` without its last value."""
    phase = 2 * np.pi * np.arange(length) / max(1, length if periodic else length - 1)
    window = np.zeros(length)
    for order, weight in enumerate(_COSINE_TERMS[name]):
        window += (-1) ** order * weight * np.cos(order * phase)
    return window**0.85 if name == "povey" else window
