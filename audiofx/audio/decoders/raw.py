"""Mono samples with no header, handed on as they arrive."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from audiofx.audio.arrays import BLOCK_SAMPLES, Samples, to_float
from audiofx.audio.decoders.base import AudioInfo, Decoder

SAMPLE_TYPES = {"s16le": "<i2", "f32le": "<f4"}


class RawDecoder(Decoder):
    def __init__(self, file: BinaryIO, name: str, codec: str, rate: int, size: int | None) -> None:
        """`size` is the file's, in bytes. A pipe has none."""
        self._file = file
        self._dtype = np.dtype(SAMPLE_TYPES[codec])
        self.live = size is None
        samples = None if size is None else size // self._dtype.itemsize
        super().__init__(name, AudioInfo("raw", codec, rate, 1, samples))

    def blocks(self, first: int, stop: int) -> tuple[int, Iterator[Samples]]:
        return 0, self._arrivals()

    def _arrivals(self) -> Iterator[Samples]:
        # A buffered file's `read` would wait for a whole block.
        read = getattr(self._file, "read1", self._file.read)
        width = self._dtype.itemsize
        pending = b""
        while arrived := read(BLOCK_SAMPLES * width):
            pending += arrived
            if count := len(pending) // width:
                yield to_float(np.frombuffer(pending, self._dtype, count))[None]
                pending = pending[count * width :]
        if pending:
            self.warn(f"ends in the middle of a sample. Check that it is {self.info.codec}.")
