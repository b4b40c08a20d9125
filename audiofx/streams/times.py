"""Finds the true times of rows, after stages that dropped or stretched some."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from audiofx.spec import Spec, Timing
from audiofx.streams.steps import Clock

Seconds = NDArray[np.float64]


def source_timing(spec: Spec, clocks: Sequence[Clock], rows: int, start: float) -> Timing:
    """Return the source's times for the first `rows` rows, traced back through the clocks.

    `start` is the first sample's time, in seconds.
    """
    nominal = spec.time_offset + spec.time_step * np.arange(rows, dtype=np.float64)
    times, stretch = nominal, prod(clock.stretch for clock in clocks)
    for clock in reversed(clocks):
        times = clock.source_times(times)
    step = spec.time_step * stretch
    is_regular = np.allclose(np.diff(times), step, rtol=1e-6, atol=1e-9)
    spans = None
    if spec.window:
        half_frame = spec.window.frame_step * stretch / 2
        starts = _of_real_frames(nominal - spec.window.reach, clocks) - half_frame
        ends = _of_real_frames(nominal + spec.window.reach, clocks) + half_frame
        spans = start + np.column_stack([starts, ends])
    return Timing(start + float(times[0]), step, None if is_regular else start + times, spans)


def _of_real_frames(times: Seconds, clocks: Sequence[Clock]) -> Seconds:
    """Return the times in the source. One in the padding becomes that of the last real frame."""
    for clock in reversed(clocks):
        times = clock.source_times(np.minimum(times, clock.last_time))
    return times
