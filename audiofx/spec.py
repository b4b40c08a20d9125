"""What flows between stages, described without any data."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Block = NDArray[Any]
"""Some rows of one channel, `[time, *spec.shape]`. Nobody writes to a block once it is passed on."""

Unit = Literal["samples", "frames", "complex", "magnitude", "power", "log", "db", "value"]


@dataclass(frozen=True, eq=False)
class Spec:
    """The shape, type and axes of a stage's rows."""

    sample_rate: int
    """Of the audio that entered the pipeline."""
    time_step: float | None
    """Seconds from row to row; None where it depends on the file's length."""
    time_offset: float = 0.0
    """The first row's centre, in seconds."""
    shape: tuple[int, ...] = ()
    """Of one row: () for samples, (bins,) for frames, (frames, bins) for windows of frames."""
    dtype: np.dtype[Any] = field(default=np.dtype(np.float32))
    unit: Unit = "samples"
    timed: bool = True
    """False after pooling over the file: there is one row, and results drop the time axis."""
    frequencies: NDArray[np.float64] | None = None
    """Each bin's centre in Hz, while the last axis is frequency."""
    fourier: Any = None
    """The `stft` stage that made these bins, while they are still its bins."""
    energy: bool = False
    """The first column is the frame's energy, not a bin."""
    backward: int = 0
    """How many of the last columns come from an LSTM that ran backwards."""
    quantization: tuple[float, int] | None = None
    """The scale and zero point that restore integer rows."""

    @classmethod
    def of_audio(cls, sample_rate: int) -> Self:
        return cls(sample_rate, 1 / sample_rate)

    @property
    def row_size(self) -> int:
        return prod(self.shape)

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def mixed(self, width: int) -> Self:
        """After a stage that mixes the columns into `width` new ones with no frequency."""
        return self.but(
            shape=(*self.shape[:-1], width),
            unit="value",
            frequencies=None,
            fourier=None,
            energy=False,
            backward=0,
        )
