"""A cheap way to tell one file's content from another's."""

import os
import zlib
from typing import BinaryIO

PIECES = 16
PIECE_BYTES = 4096
"""Stored fingerprints depend on these two, so they never change."""


def fingerprint(file: BinaryIO, size: int) -> str:
    """The CRC-32 of a file of `size` bytes or, above 64 KiB, of evenly spaced pieces of it."""
    if size <= PIECES * PIECE_BYTES:
        file.seek(0)
        return f"{zlib.crc32(file.read(size)):08x}"
    checksum = 0
    for piece in range(PIECES):
        file.seek(piece * (size - PIECE_BYTES) // (PIECES - 1))
        checksum = zlib.crc32(file.read(PIECE_BYTES), checksum)
    return f"{checksum:08x}"


def fingerprint_of(path: str | os.PathLike[str], size: int) -> str | None:
    """None if the file cannot be read, or is empty. So a pipe is never opened."""
    if not size:
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            return fingerprint(file, size)
    except OSError:
        return None
