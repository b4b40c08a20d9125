"""Derives a random generator for each stage from the seed of one augmented result."""

import hashlib
import json
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from audiofx.errors import UsageError

if TYPE_CHECKING:
    from numpy.random import Generator

Seed = tuple[int | str, ...]
"""All that decides the draws, such as a run's seed, an item's id and the number of its copy."""


def checked_seed(given: object) -> Seed:
    """Return a whole number, a text or a tuple of those as a seed."""
    parts: Sequence[Any] = given if isinstance(given, tuple | list) else [given]
    if not parts or any(isinstance(p, bool) or not isinstance(p, Integral | str) for p in parts):
        raise UsageError(
            f"augment is {given!r:.60}, but should be a seed: a whole number, or a tuple of whole "
            "numbers and texts, such as (epoch, index). None turns augmentation off."
        )
    return tuple(part if isinstance(part, str) else int(part) for part in parts)


def generator(seed: Seed, stage: str) -> "Generator":
    """Return a stage's own generator, so that adding a stage leaves the others' draws alone."""
    digest = hashlib.sha256(json.dumps([*seed, stage]).encode()).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest, "big")))
