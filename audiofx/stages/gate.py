"""Dropping silence."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from audiofx.errors import UsageError
from audiofx.graph import Graph, Sequences, Value
from audiofx.graph.sequences import LARGEST
from audiofx.ops.short_time import CACHE_VALUES, frames_of
from audiofx.sliding import Sliding
from audiofx.spec import Block, Spec
from audiofx.stages.base import Stage
from audiofx.stages.dropping import beside, drop_rows, export_drop_rows
from audiofx.stages.keys import NotNegative, StageKeys
from audiofx.storage.spool import Spool
from audiofx.streams import Clock, Retime, Slicer, Step

Reach = Annotated[int, Field(ge=0, le=1000)]

_ABOVE_NOISE = 4.0
"""Sound has 6 dB more than the noise around it."""
_ALWAYS_SOUND = 0.5
"""Within 3 dB of the loud level, even a steady sound is kept."""


class Gate(Stage):
    """Drops the frames of silence and steady noise. A file's gain does not change which they are.

    A frame is sound if its energy lasts, stands above the noise around it, and lies within
    `range_db` of the file's loud level. That level is a mean weighted by amplitude, so no amount
    of silence lowers it and no click raises it.
    """

    accepts = ("frames",)

    class Keys(StageKeys):
        range_db: Annotated[float, Field(ge=3.1, le=200)] = 25.0
        """How far below the loud level sound may lie."""
        margin: Reach = 25
        """Frames to keep on each side of sound, so that short pauses stay."""
        hold: Reach = 3
        """Energy must last this many frames each way, or it is a click."""
        noise_reach: Reach = 50
        """Frames each way in which to find the noise level."""
        silence: NotNegative = 0.0
        """A file whose loud level, as a frame's summed power, is no higher has no sound."""

    keys: Keys

    @property
    def drops_rows(self) -> bool:
        return True

    @property
    def waits(self) -> bool:
        return True

    @property
    def _least_share(self) -> float:
        return float(10 ** (-self.keys.range_db / 10))

    def infer(self) -> Spec:
        if self.source.unit != "power":
            raise UsageError("it takes power. Put it after stft or mel, before any logarithm.")
        return self.source.but(retimed_by=(*self.source.retimed_by, self.name))

    def steps(self) -> list[Step]:
        return [Retime(self._retime)]

    def _retime(self, spool: Spool) -> tuple[Iterable[Block], Clock]:
        keep = self._frames_to_keep(Spool(block.sum(axis=1) for block in spool))
        return drop_rows(spool, keep, self.source)

    def _frames_to_keep(self, energy: Spool) -> Spool:
        held = Spool(_moving(np.min, energy, self.keys.hold))
        loud = loud_level(held)
        noise = Spool(
            _moving(np.min, _moving(np.max, energy, self.keys.hold), self.keys.noise_reach)
        )
        limits = loud * self._least_share, loud * _ALWAYS_SOUND
        sound = (
            (block > np.clip(_ABOVE_NOISE * floor, *limits)) & (loud > self.keys.silence)
            for block, floor in beside(held, noise)
        )
        return Spool(_moving(np.max, sound, self.keys.margin))

    def export(self, graph: Graph, x: Sequences) -> Sequences:
        def highest(values: Value, reach: int) -> Value:
            values = x.holding(values, (1,)).masked(-LARGEST).transpose(0, 2, 1)
            pooled = graph.MaxPool(values, kernel_shape=[2 * reach + 1], pads=[reach] * 2)
            return x.holding(pooled.transpose(0, 2, 1), (1,)).masked()

        def lowest(values: Value, reach: int) -> Value:
            return graph.Abs(highest(graph.Neg(values), reach))

        energy = graph.reduce("Sum", x.values, [2])
        held, noise = (
            lowest(energy, self.keys.hold),
            lowest(highest(energy, self.keys.hold), self.keys.noise_reach),
        )
        weight = graph.Max(graph.reduce("Sum", graph.Sqrt(held), [1]), 1e-30)
        amplitude = graph.reduce("Sum", held, [1]) / weight
        loud = amplitude * amplitude
        least = graph.Max(noise * _ABOVE_NOISE, loud * self._least_share)
        sound = (held > graph.Min(least, loud * _ALWAYS_SOUND)) & (loud > self.keys.silence)
        return export_drop_rows(x, highest(sound.astype(np.float32), self.keys.margin))


def loud_level(powers: Iterable[Block]) -> float:
    """Return the square of the mean amplitude, weighted by amplitude. Silence has no part in it."""
    total = weight = 0.0
    for block in powers:
        total += block.sum(dtype=np.float64)
        weight += np.sqrt(block).sum(dtype=np.float64)
    return float(total / weight) ** 2 if weight else 0.0


def _moving(extreme: Callable[..., Any], blocks: Iterable[Block], reach: int) -> Iterator[Block]:
    sliding = Sliding(2 * reach + 1, 1, reach, reach, "edge")
    for run in Slicer(sliding, CACHE_VALUES).feed(blocks, final=True):
        yield extreme(frames_of(run, sliding.size, 1).T, axis=0)
