"""The check that keeps NaN and infinity out of every input and output."""

import cmath
from typing import Any

import numpy as np
from numpy.typing import NDArray


def all_finite(x: NDArray[Any]) -> bool:
    # A finite sum of squares settles it in one BLAS pass, with no array of booleans.
    if x.flags.c_contiguous and cmath.isfinite(np.vdot(x, x)):
        return True
    return bool(np.isfinite(x).all())


def sum_of_squares(x: NDArray[np.float32]) -> float:
    """Return the sum of squares of a 2-D array. It is finite only if every value is."""
    # BLAS reads contiguous runs in place, so interleaved channels are taken as one run.
    runs = [x.ravel("K")] if x.flags.forc else x
    return sum(float(np.vdot(run, run)) for run in runs)
