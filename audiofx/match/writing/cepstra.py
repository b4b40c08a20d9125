"""The DCT's norm and lifter, from the scale of each coefficient."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from audiofx.dsp.filterbanks import lifter_gains
from audiofx.match.recipe import Entry
from audiofx.match.search.guess import Guess
from audiofx.spec import Block

LIFTERS = (0, 22, *range(1, 257))


class Columns(NamedTuple):
    """What follows the logarithm, beyond a guess's orthonormal DCT."""

    stages: list[Entry]
    scales: Block
    """What each column is multiplied by."""
    shifts: Block
    """What each column gains when all the logarithms rise by 1."""


def columns_of(guess: Guess, slopes: Block) -> Iterator[Columns]:
    """Yield the DCTs that leave every column the same slope, or else one with the right signs."""
    if not (guess.n_mfcc and guess.bands):
        yield Columns([], np.ones(len(slopes)), np.ones(len(slopes)))
        return
    options = list(product(LIFTERS, (0, 1), ("ortho", "none")))
    scales = np.array([_scales(guess, guess.bands.n_mels, *option) for option in options])
    with np.errstate(divide="ignore", invalid="ignore"):
        left = slopes / scales
        unevenness = np.nan_to_num(
            np.nanstd(left, axis=1) / np.nanmean(np.abs(left), axis=1), nan=9
        )
    is_even = unevenness < max(1e-3, 2 * unevenness.min()) if unevenness.min() < 0.01 else False
    has_signs = ~(left <= 0).any(axis=1)
    for index in np.flatnonzero(is_even if np.any(is_even) else has_signs)[:1]:
        lifter, first, norm = options[index]
        keys = {"n_mfcc": guess.n_mfcc, "norm": norm}
        keys |= {"lifter": lifter, "lifter_from": first} if lifter else {}
        shifts = np.zeros(guess.n_mfcc)
        shifts[0] = 1 if guess.framing.energy else guess.bands.n_mels**0.5
        yield Columns([Entry("dct", keys)], scales[index], shifts * scales[index])


def _scales(guess: Guess, bands: int, lifter: int, first: int, norm: str) -> Block:
    scales = np.ones(guess["n_mfcc"])
    if norm == "none":
        scales *= (2 * bands) ** 0.5
        scales[0] *= 2**0.5
    if lifter:
        scales *= lifter_gains(len(scales), lifter, first)
    if guess.framing.energy:
        scales[0] = 1
    return scales
