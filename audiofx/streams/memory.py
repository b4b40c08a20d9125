"""Prepares the memory allocator for a stream of large blocks."""

from functools import cache

import numpy as np


@cache
def keep_freed_memory() -> None:
    """Make glibc reuse the memory of freed blocks, by allocating and freeing 8 MiB once.

    Until it has freed something larger than a block, glibc returns each block's memory to the
    system and faults it in again for the next. That would triple the time of an STFT.
    """
    np.empty(8 << 20, np.uint8)
