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
