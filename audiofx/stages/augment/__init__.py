"""The stages that change a recording at random, for training. Without a seed they do nothing."""

from audiofx.stages.augment.base import AugmentingStage, Drawn, Idle
from audiofx.stages.augment.masks import SpecAugment
from audiofx.stages.augment.noise import Noise
from audiofx.stages.augment.reverb import Reverb
from audiofx.stages.augment.seeds import Seed, checked_seed
from audiofx.stages.augment.speed import Speed

__all__ = [
    "AugmentingStage",
    "Drawn",
    "Idle",
    "Noise",
    "Reverb",
    "Seed",
    "SpecAugment",
    "Speed",
    "checked_seed",
]
