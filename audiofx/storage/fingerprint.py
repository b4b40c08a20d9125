"""A cheap way to tell one file's content from another's."""

import zlib
from typing import BinaryIO

from audiofx.storage.locations import open_bytes
from audiofx.urls import is_url

PIECES = 16
PIECE_BYTES = 4096
"""Stored fingerprints depend on these two, so they never change."""


def fingerprint(file: BinaryIO, size: int) -> str:
    """Return the CRC-32 of a file of `size` bytes or, above 64 KiB, of evenly spaced pieces."""
    if size <= PIECES * PIECE_BYTES:
        file.seek(0)
        return f"{zlib.crc32(file.read(size)):08x}"
    checksum = 0
    for piece in range(PIECES):
        file.seek(piece * (size - PIECE_BYTES) // (PIECES - 1))
        checksum = zlib.crc32(file.read(PIECE_BYTES), checksum)
    return f"{checksum:08x}"


def fingerprint_of(path: str, size: int) -> str | None:
    """Return None if the file cannot be read, or is empty. So a pipe is never opened."""
    if not size:
        return None
    try:
        with open_bytes(path, size) if is_url(path) else open(path, "rb", buffering=0) as file:
            return fingerprint(file, size)
    except OSError:
        return None
