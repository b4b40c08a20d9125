"""What every method of tracking pitch provides."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from audiofx.spec import Block
from audiofx.streams import Step


class Search(NamedTuple):
    """The frames to search, and the range of pitch to search them for."""

    sample_rate: int
    frame_length: int
    hop_length: int
    f_min: float
    f_max: float


class Tracker(ABC):
    """One method of tracking pitch."""

    @abstractmethod
    def steps(self) -> list[Step]:
        """Return the steps from `[frames, frame_length]` to the rows that `track` makes."""


F0, VOICING, IS_VOICED = range(3)


def track(f0: Block, voicing: Block, is_voiced: Block) -> Block:
    """Return a pitch track, `[frames, 3]`. An unvoiced frame has its best guess at `f0` too."""
    return np.stack([f0, voicing, is_voiced], axis=1, dtype=np.float32)
