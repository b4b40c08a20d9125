"""The level of a recording's loud parts, against which `gate` and `pitch` judge each frame."""

from collections.abc import Iterable

import numpy as np

from audiofx.dsp.short_time import Array


def loud_level(powers: Iterable[Array]) -> float:
    """Return the square of the mean amplitude, weighted by amplitude. Silence has no part in it."""
    power_sum = amplitude_sum = 0.0
    for block in powers:
        power_sum += block.sum(dtype=np.float64)
        amplitude_sum += np.sqrt(block).sum(dtype=np.float64)
    return float(power_sum / amplitude_sum) ** 2 if amplitude_sum else 0.0
