"""What augmenting stages share, and the stage that stands in for one that does not act."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from audiofx.graph import Graph, Sequences
from audiofx.stages.augment.seeds import Seed, generator
from audiofx.stages.base import Stage
from audiofx.stages.keys import StageKeys
from audiofx.streams import Step

if TYPE_CHECKING:
    from numpy.random import Generator

Drawn = dict[str, Any]
"""What one stage drew for one recording, as JSON values. It is empty if the stage did not act."""

Share = Annotated[float, Field(ge=0, le=1)]


class Idle(Stage):
    """Passes its input on. A plan has one in place of each augmenting stage that does not act."""

    def steps(self) -> list[Step]:
        return []

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        return x


class AugmentingStage(Stage):
    """Changes a recording at random. It reads no file before it acts."""

    class Keys(StageKeys):
        probability: Share = 1.0
        """The chance that the stage acts on a recording."""

    keys: Keys

    def seeded_steps(self, seed: Seed, drawn: Drawn) -> list[Step]:
        """Return one stream's steps. By its end, `drawn` holds what they drew."""
        rng = generator(seed, self.name)
        return self.random_steps(rng, drawn) if rng.random() < self.keys.probability else []

    @abstractmethod
    def random_steps(self, rng: "Generator", drawn: Drawn) -> list[Step]:
        """The same, once it is settled that the stage acts."""

    def steps(self) -> list[Step]:
        return []

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        return x
