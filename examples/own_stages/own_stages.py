import numpy as np
from pydantic import Field

from audiofx.extend import RowStage, StageKeys, WindowStage


class Entropy(RowStage):
    """The entropy of each frame's spectrum, from 0 for a tone to 1 for a flat one."""

    class Keys(StageKeys):
        floor: float = Field(1e-10, gt=0)
        """Smaller values are raised to this."""

    output_width = 1

    def prepare(self):
        if self.input_width < 2:
            raise ValueError("it needs at least two bins.")
        self.scale = np.float32(-1 / np.log(self.input_width))

    def apply(self, x):
        x = np.maximum(x, self.keys.floor)
        shares = x / x.sum(axis=-1, keepdims=True)
        return self.scale * (shares * np.log(shares)).sum(axis=-1, keepdims=True)

    def export(self, graph, x):
        x = graph.Max(x, self.keys.floor)
        shares = x / graph.reduce("Sum", x, [-1])
        return self.scale * graph.reduce("Sum", shares * graph.Log(shares), [-1])


class Flux(WindowStage):
    """The mean rise of the bins from an earlier frame to a later one."""

    class Keys(StageKeys):
        reach: int = Field(1, ge=1, le=100)
        """How many frames each lies from the centre."""

    output_width = 1
    pad_mode = "edge"

    def prepare(self):
        self.frame_length = 2 * self.keys.reach + 1
        self.pads = (self.keys.reach, self.keys.reach)

    def apply(self, x):
        rise = np.maximum(x[:, -1] - x[:, 0], 0)
        return rise.mean(axis=-1, keepdims=True)

    def export(self, graph, x):
        rise = graph.Relu(graph.Gather(x, -1, axis=2) - graph.Gather(x, 0, axis=2))
        return graph.reduce("Mean", rise, [-1])
