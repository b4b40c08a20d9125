"""Exact medians of more rows than fit in memory."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

DIGIT_BITS = 8
_DIGITS = 1 << DIGIT_BITS
_SIGN = np.uint32(1 << 31)


def column_medians(blocks: Iterable[Floats], rows: int) -> Floats:
    """Return each column's median. `blocks` is read several times, and has `rows` in all."""
    lower = _select(blocks, (rows - 1) // 2)
    if rows % 2:
        return lower
    return np.asarray(lower / 2 + _select(blocks, rows // 2) / 2, np.float32)


def _select(blocks: Iterable[Floats], rank: int) -> Floats:
    """Return each column's value of this rank, from 0. Each pass finds one digit of its bits."""
    width = next(iter(blocks)).shape[1]
    columns, found, ranks = np.arange(width), np.zeros(width, np.int64), np.full(width, rank)
    for shift in range(32 - DIGIT_BITS, -1, -DIGIT_BITS):
        counts = np.zeros(width * _DIGITS, np.int64)
        for block in blocks:
            leading = _ordered_bits(block) >> shift
            cells = columns * _DIGITS + leading % _DIGITS
            has_found_digits = leading >> DIGIT_BITS == found
            counts += np.bincount(cells[has_found_digits], minlength=len(counts))
        counts = counts.reshape(width, _DIGITS)
        is_below = counts.cumsum(axis=1) <= ranks[:, None]
        ranks -= (counts * is_below).sum(axis=1)
        found = found * _DIGITS + is_below.sum(axis=1)
    bits = found.astype(np.uint32)
    return np.where(bits & _SIGN, bits ^ _SIGN, ~bits).view(np.float32)


def _ordered_bits(values: Floats) -> NDArray[np.uint32]:
    """Return integers that sort as the values do."""
    bits = values.view(np.uint32)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)
