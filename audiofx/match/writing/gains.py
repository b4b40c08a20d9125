"""The gains that front ends put on their samples, which a logarithm turns into a shift."""

from collections.abc import Iterator
from math import log10
from typing import NamedTuple

import numpy as np

from audiofx.dsp.tapers import taper
from audiofx.match.numbers import ROUND_DIGITS, simplest
from audiofx.match.recipe import Entry
from audiofx.match.search.guess import Framing
from audiofx.spec import Block


class Gain(NamedTuple):
    factor: float
    cost: int
    """How unusual it is, counted as the digits that one must type."""
    stages: tuple[Entry, ...] = ()
    normalized: bool = False
    """It is the `stft` stage's key."""
    is_fitted: bool = False


UNITY = Gain(1.0, 0)
INT16 = Gain(32768.0, 1, (Entry("gain", {"factor": 32768}),))


def usual_gains(framing: Framing) -> Iterator[Gain]:
    """Yield the 16-bit range, and the ways in which libraries normalise a window."""
    yield from (UNITY, INT16, Gain(framing.n_fft**-0.5, 1, normalized=True))
    window = taper(framing.window, round(framing.length), framing.periodic)
    for size in (1 / 32767, np.linalg.norm(window), window.sum(), framing.n_fft):
        factor = simplest(1 / float(size), 1e-8 / float(size)).value
        yield Gain(factor, 2, (Entry("gain", {"factor": factor}),))


def gains_near(factor: float, share: float, samples: Block) -> Iterator[Gain]:
    """Yield the ways to write a measured gain: as it is, or as the level that it leads to."""
    decibels, decibel_share = 20 * log10(factor), 8.7 * share
    for key, number in (
        ("factor", simplest(factor, share * factor)),
        ("db", simplest(decibels, decibel_share)),
    ):
        stage, is_fitted = Entry("gain", {key: number.value}), number.digits > ROUND_DIGITS
        yield Gain(factor, 1 + number.digits, (stage,), is_fitted=is_fitted)
    levels = {"peak": np.abs(samples).max(), "rms": np.sqrt(np.square(samples, dtype=float).mean())}
    for measure, level in levels.items():
        amplitude = simplest(factor * float(level), share * factor * float(level))
        dbfs = simplest(decibels + 20 * log10(level), decibel_share)
        if (digits := min(amplitude.digits, dbfs.digits)) < ROUND_DIGITS:
            stage = Entry("level", {"measure": measure, "dbfs": dbfs.value})
            yield Gain(factor, 2 + digits, (stage,))
