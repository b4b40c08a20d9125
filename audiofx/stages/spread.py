"""The geometry that `upsample` and `istft` share: each row spreads over several."""

from math import ceil
from typing import NamedTuple, Self

from audiofx.dsp.short_time import CACHE_VALUES
from audiofx.graph import Sequences, Value
from audiofx.spec.sliding import PadMode, Sliding
from audiofx.streams import Slicer


class Spread(NamedTuple):
    """The geometry of a transposed convolution, cut so that it can run a block at a time.

    Each `stride` output rows depend on `depth` input rows. So a window of that depth slides over
    the input, and the ends are trimmed afterwards.
    """

    size: int
    stride: int
    window: Sliding
    trim: Sliding

    @classmethod
    def of(
        cls,
        size: int,
        stride: int,
        crop: tuple[int, int],
        mode: PadMode = "constant",
        length: int | None = None,
    ) -> Self:
        """Return the geometry for a kernel of `size` rows.

        `crop` is the rows cut from each end of the output, and `length` fixes their number instead.
        """
        depth = ceil(size / stride)
        after = 0 if length else size - depth * stride - crop[1]
        trim = Sliding(before=-crop[0], after=after, at_least=length or 0, at_most=length)
        window = Sliding(depth, hop=1, before=depth - 1, after=depth - 1, mode=mode)
        return cls(size, stride, window, trim)

    @property
    def margin(self) -> int:
        """The output rows at each end of a block that its neighbours also add to."""
        return self.window.before * self.stride

    def count(self, rows: int) -> int:
        """Return how many rows come out when `rows` go in."""
        return self.trim.count(self.window.count(rows) * self.stride)

    def slicers(self, row_size: int) -> tuple[Slicer, Slicer]:
        """Return the step that goes before the convolution, and the one that trims after it."""
        rows = CACHE_VALUES // row_size
        batch = max(rows // self.stride, self.window.size)
        return Slicer(self.window, batch), Slicer(self.trim, rows)

    def export_trim(self, windows: Sequences, values: Value, width: int) -> Sequences:
        """Trim the ends off `values` in a graph. It has `stride` rows for each of the windows."""
        return windows.spread(values, (width,), self.stride).slide(self.trim)
