"""The check that keeps NaN and infinity out of every input and output."""

import cmath
from typing import Any

import numpy as np
from numpy.typing import NDArray


def all_finite(x: NDArray[Any]) -> bool:
    """Return whether the array holds no NaN and no infinity."""
    # A finite sum of squares settles it in one BLAS pass, with no array of booleans.
    if x.flags.c_contiguous and cmath.isfinite(np.vdot(x, x)):
        return True
    return bool(np.isfinite(x).all())


def sum_of_squares(x: NDArray[np.float32]) -> float:
    """Return the sum of squares of a 2-D array. It is finite only if every value is."""
    # BLAS reads contiguous runs in place, so interleaved channels are taken as one run.
    if not x.flags.forc:
        return sum(float(np.vdot(row, row)) for row in x)
    run = x.ravel("K")
    return float(np.vdot(run, run))
