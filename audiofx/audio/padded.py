"""WAV files with 24 bits in 4 bytes, as `arecord -f S24_LE` writes them.

libsndfile reads them 256 times too quiet or as 3-byte samples, and FFmpeg takes them for floats.
"""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from audiofx.audio.arrays import Samples, block_length, to_float
from audiofx.audio.decoder import AudioInfo, Decoder
from audiofx.audio.headers import Header, Padded24, read_at

PROBES = 16
PROBE_SAMPLES = 4096


class Padded24Decoder(Decoder):
    seekable = True

    def __init__(
        self, file: BinaryIO, name: str, layout: Padded24, flaw: str | None, shift: int
    ) -> None:
        """`shift` is the number of bits that brings a sample to the top of its 4 bytes."""
        info = AudioInfo("wav", "pcm_24", layout.sample_rate, layout.channels, layout.length)
        super().__init__(name, info)
        self._file = file
        self._layout = layout
        self._flaw = flaw
        self._shift = shift

    @classmethod
    def attempt(cls, file: BinaryIO, name: str, header: Header) -> Decoder | None:
        """A decoder, if the samples leave a byte unused. Other formats have the same header."""
        if not (layout := header.padded_24):
            return None
        count = max(1, PROBE_SAMPLES // layout.channels)
        starts = [layout.length * probe // PROBES for probe in range(PROBES)]
        words = np.concatenate([_read(file, layout, start, start + count) for start in starts])
        # Devices fill the top byte with the sign, or leave it at 0.
        if np.isin(words >> 23, (-1, 0, 1)).all():
            return cls(file, name, layout, header.flaw, shift=8)
        if not (words & 0xFF).any():
            return cls(file, name, layout, header.flaw, shift=0)
        return None

    def blocks(self, first: int, stop: int) -> tuple[int, Iterator[Samples]]:
        first = min(first, self._layout.length)
        return first, self._blocks(first, min(stop, self._layout.length))

    def _blocks(self, first: int, stop: int) -> Iterator[Samples]:
        step = block_length(self.info.channels)
        for start in range(first, stop, step):
            end = min(start + step, stop)
            if end == self._layout.length and self._flaw:
                self.warn(self._flaw, end)
            yield to_float(_read(self._file, self._layout, start, end) << self._shift).T


def _read(file: BinaryIO, layout: Padded24, first: int, stop: int) -> NDArray[np.int32]:
    """Return the 4-byte words of these samples, `[n, channels]`, as far as they exist."""
    frame_bytes = 4 * layout.channels
    count = min(stop, layout.length) - first
    data = read_at(file, layout.offset + first * frame_bytes, count * frame_bytes)
    whole_frames = len(data) // frame_bytes
    return np.frombuffer(data, "<i4", whole_frames * layout.channels).reshape(-1, layout.channels)
