"""Whether a recipe gives the features to rounding."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from audiofx.errors import AudioFxError
from audiofx.match.evidence import Clip, Target
from audiofx.match.recipe import Recipe, run_quietly
from audiofx.spec import Block

SHAKE = 2.0**-20
"""Changing the samples by this share, a few of float32's last bits, shows what rounding does."""
SHAKES = 3
SHAKEN_FACTOR = 4
LARGEST_SHARE, TYPICAL_SHARE = 1e-3, 2e-5
"""Beyond rounding, no error and no root mean square may pass these shares of its column's
deviation. They leave room for a filterbank or a DCT that was built in float32."""


class Verdict(NamedTuple):
    recipe: Recipe
    features: Block
    largest_error: float
    excess: float
    """The error as a multiple of what is allowed."""

    @property
    def is_match(self) -> bool:
        return self.excess <= 1


def judge(recipe: Recipe, clip: Clip, target: Target) -> Verdict | None:
    """Return the verdict, or None if the recipe does not even give the target's shape."""
    samples = clip.samples(recipe.rate, recipe.channels)
    try:
        pipeline = recipe.runner()
        features = run_quietly(pipeline, samples)
    except AudioFxError:
        return None
    wanted = target.values
    if features.shape != wanted.shape or np.iscomplexobj(features) != np.iscomplexobj(wanted):
        return None
    errors = np.abs(features - wanted)
    if recipe.centres_each_column and features.ndim > 1:
        # What another program leaves of a constant column is its rounding, over an epsilon.
        errors *= features.any(axis=-2, keepdims=True) | (
            np.ptp(wanted, axis=-2, keepdims=True) > 0
        )
    rounding = 2 * np.spacing(np.abs(wanted)).astype(np.float32)
    rounding += 4 * np.spacing(np.abs(features))
    excess = _excess(errors, rounding, features)
    # Rounding rules the quietest values only, so it cannot save a recipe that is mostly wrong.
    if excess > 1 and np.quantile(errors / _deviations(features), 0.1) < LARGEST_SHARE:
        moved = np.max([np.abs(each - features) for each in _shaken(recipe, samples)], axis=0)
        moved = maximum_filter1d(moved, 5)  # Among many values, some stay put by chance.
        excess = _excess(errors, rounding + SHAKEN_FACTOR * moved, features)
    return Verdict(recipe, features, float(errors.max()), excess)


def _shaken(recipe: Recipe, samples: Block) -> Iterator[Block]:
    """Yield the features once the samples' last bits change, and those of a logarithm's offset."""
    for stage in recipe.stages:
        if stage.kind == "log" and (offset := stage.keys.get("offset")):
            recipe = recipe.with_keys("log", offset=offset * (1 + SHAKE / 4))
    pipeline, random = recipe.runner(), np.random.default_rng(0)
    for _ in range(SHAKES):
        noise = random.standard_normal(samples.shape, np.float32)
        yield run_quietly(pipeline, samples * (1 + SHAKE * noise))


def _excess(errors: Block, rounding: Block, features: Block) -> float:
    shares = np.maximum(errors - rounding, 0) / _deviations(features)
    typical = np.sqrt(np.mean(np.square(shares, dtype=np.float64)))
    return float(max(shares.max() / LARGEST_SHARE, typical / TYPICAL_SHARE))


def _deviations(features: Block) -> Block:
    """Return each column's deviation over time. A constant column takes a typical one's."""
    time = max(features.ndim - 2, 0)
    deviations, means = features.std(time, keepdims=True), features.mean(time, keepdims=True)
    varies = deviations > 1e-5 * np.abs(means)
    return np.where(varies, deviations, np.median(deviations[varies]) if varies.any() else 1.0)
