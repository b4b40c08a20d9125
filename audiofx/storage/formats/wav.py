"""Writing WAV files."""

import struct
from collections.abc import Iterable
from typing import IO

import numpy as np

from audiofx.errors import OutputError, UsageError, suggest, warn
from audiofx.spec import Block

SAMPLE_BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4}
WAVE_FORMAT_PCM, WAVE_FORMAT_IEEE_FLOAT = 1, 3
MAX_RIFF_SIZE = 0xFFFF_FFFF
SEE_DS64 = 0xFFFF_FFFF
"""In an RF64 file, this stands for each size that the ds64 chunk gives in 64 bits."""


def write_wav(
    file: IO[bytes],
    blocks: Iterable[Block],
    sample_rate: int,
    shape: tuple[int, int],
    subtype: str = "PCM_16",
) -> None:
    """Write float blocks that together have the `shape` `[channels, n]`. Past 4 GB it is RF64.

    soundfile is not used: it cannot write WAV to a pipe, and loses the error of a full disk.
    """
    if subtype not in SAMPLE_BYTES:
        raise UsageError(f"Unknown WAV subtype '{subtype}'. {suggest(subtype, SAMPLE_BYTES)}")
    file.write(wav_header(sample_rate, shape, subtype))
    size = clipped = 0
    for block in blocks:
        if not np.isfinite(block).all():
            raise OutputError("The audio to write holds NaN or infinity. Check the features.")
        data, beyond = _encode(block.T, subtype)
        file.write(data)
        size += len(data)
        clipped += beyond
    file.write(bytes(size % 2))
    if clipped:
        message = f"Clipped {clipped} sample(s) beyond full scale. The subtype FLOAT keeps them."
        warn(message)


def wav_header(sample_rate: int, shape: tuple[int, int], subtype: str) -> bytes:
    """Return all that comes before the samples."""
    channels, length = shape
    width = SAMPLE_BYTES[subtype]
    tag = WAVE_FORMAT_IEEE_FLOAT if subtype == "FLOAT" else WAVE_FORMAT_PCM
    block_align = channels * width
    byte_rate = sample_rate * block_align
    fmt = struct.pack(
        "<4sIHHIIHH", b"fmt ", 16, tag, channels, sample_rate, byte_rate, block_align, 8 * width
    )
    size = length * block_align
    riff_size = 36 + size + size % 2
    if riff_size <= MAX_RIFF_SIZE:
        riff = struct.pack("<4sI4s", b"RIFF", riff_size, b"WAVE")
        return riff + fmt + struct.pack("<4sI", b"data", size)
    rf64 = struct.pack("<4sI4s", b"RF64", SEE_DS64, b"WAVE")
    ds64 = struct.pack("<4sIQQQI", b"ds64", 28, riff_size + 36, size, length, 0)
    return rf64 + ds64 + fmt + struct.pack("<4sI", b"data", SEE_DS64)


def pcm_steps(samples: Block, subtype: str) -> tuple[Block, int]:
    """Round float samples to the subtype's integers, as int32, and count those that are clipped."""
    scale = 2.0 ** (8 * SAMPLE_BYTES[subtype] - 1)
    steps = np.rint(samples.astype(np.float64) * scale)
    whole = steps.clip(-scale, scale - 1).astype("<i4", order="C")
    return whole, int(np.count_nonzero(np.abs(steps) > scale))


def _encode(samples: Block, subtype: str) -> tuple[bytes, int]:
    """Return the bytes of `[n, channels]`, and how many samples were clipped."""
    if subtype == "FLOAT":
        return samples.astype("<f4").tobytes(), 0
    steps, clipped = pcm_steps(samples, subtype)
    low_bytes = steps.ravel().view(np.uint8).reshape(-1, 4)[:, : SAMPLE_BYTES[subtype]]
    return low_bytes.tobytes(), clipped
