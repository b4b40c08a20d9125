"""Chooses which kernels run: NumPy's, or the compiled ones of an instruction set."""

import os
from functools import cache

from audiofx.errors import UsageError

NUMPY = "numpy"
VARIABLE = "AUDIOFX_KERNELS"


@cache
def available_kernels() -> tuple[str, ...]:
    """Return the names of the kernels that this install and this CPU have, slowest first."""
    try:
        from audiofx.kernels import _native
    except ImportError:
        return (NUMPY,)
    return (NUMPY, *_native.instruction_sets())


def chosen_kernels() -> str:
    """Return the name in AUDIOFX_KERNELS, or else that of the fastest kernels."""
    available = available_kernels()
    name = os.environ.get(VARIABLE, "").strip().lower() or available[-1]
    if name not in available:
        uncompiled = " The C kernels are not built." if len(available) == 1 else ""
        raise UsageError(
            f"{VARIABLE} is {name!r:.40}, but audiofx has only these kernels here: "
            f"{', '.join(available)}.{uncompiled} Set it to one of them, or unset it."
        )
    return name
