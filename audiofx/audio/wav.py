"""Writing WAV files."""

import struct
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from audiofx.errors import OutputError, UsageError, suggest, warn

SAMPLE_BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4}
UNKNOWN_SIZE = 0xFFFF_FFFF


def write_wav(
    file: BinaryIO,
    blocks: Iterable[NDArray[Any]],
    sample_rate: int,
    channels: int,
    subtype: str = "PCM_16",
) -> None:
    """Write float blocks `[channels, n]`. In a pipe, or past 4 GB, the header states no length.

    soundfile is not used: it cannot write WAV to a pipe, and loses the error of a full disk.
    """
    if subtype not in SAMPLE_BYTES:
        raise UsageError(f"Unknown WAV subtype '{subtype}'. {suggest(subtype, SAMPLE_BYTES)}")
    origin = file.tell() if file.seekable() else None
    file.write(_header(sample_rate, channels, subtype, UNKNOWN_SIZE))
    size = clipped = 0
    for block in blocks:
        if not np.isfinite(block).all():
            raise OutputError("The audio to write holds NaN or infinity. Check the features.")
        data, beyond = _encode(block.T, subtype)
        file.write(data)
        size, clipped = size + len(data), clipped + beyond
    if origin is not None:
        end = file.tell() + file.write(bytes(size % 2))
        file.seek(origin)
        file.write(_header(sample_rate, channels, subtype, size))
        file.seek(end)
    if clipped:
        message = f"Clipped {clipped} sample(s) beyond full scale. The subtype FLOAT keeps them."
        warn(message)


def _encode(samples: NDArray[Any], subtype: str) -> tuple[bytes, int]:
    """The bytes of `[n, channels]`, and how many samples were clipped."""
    if subtype == "FLOAT":
        return samples.astype("<f4").tobytes(), 0
    width = SAMPLE_BYTES[subtype]
    scale = 2.0 ** (8 * width - 1)
    steps = np.rint(samples.astype(np.float64).ravel() * scale)
    whole = steps.clip(-scale, scale - 1).astype("<i4")
    low_bytes = whole.view(np.uint8).reshape(-1, 4)[:, :width]
    return low_bytes.tobytes(), int(np.count_nonzero(np.abs(steps) > scale))


def _header(rate: int, channels: int, subtype: str, size: int) -> bytes:
    width = SAMPLE_BYTES[subtype]
    tag, frame = 3 if subtype == "FLOAT" else 1, channels * width
    return (
        struct.pack("<4sI4s", b"RIFF", min(36 + size + size % 2, UNKNOWN_SIZE), b"WAVE")
        + struct.pack(
            "<4sIHHIIHH", b"fmt ", 16, tag, channels, rate, rate * frame, frame, 8 * width
        )
        + struct.pack("<4sI", b"data", min(size, UNKNOWN_SIZE))
    )
