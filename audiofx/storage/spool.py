"""Rows kept for a second pass: in memory up to a cap, then in a nameless temporary file."""

import io
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from audiofx.errors import OutputError
from audiofx.spec import Block
from audiofx.storage.nameless import give_name, open_nameless

MEMORY_BYTES = 8 << 20
BLOCK_BYTES = 1 << 20
HEADER_BYTES = 128
"""Room before the rows for the header of an npy file."""

_folder: ContextVar[Path | None] = ContextVar("spool_folder", default=None)


@contextmanager
def spools_in(folder: Path) -> Iterator[None]:
    """Put new spools beside the output: the system's temporary folder is often small, or RAM."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def spool_folder() -> str | Path | None:
    """Where a new temporary file belongs. None is the system's folder."""
    return os.environ.get("AUDIOFX_TMPDIR") or _folder.get()


@contextmanager
def spool_writes(folder: str | Path | None) -> Iterator[None]:
    """Report a full or unwritable `folder`."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write a temporary file in {folder or tempfile.gettempdir()}: "
            f"{error.strerror}. Set AUDIOFX_TMPDIR to a folder with room."
        ) from error


class Spool:
    """An array that grows along its first axis and is read back in blocks.

    It is read, never mapped, so it does not count as resident memory. Its file has no name, so
    nothing is left behind however the process ends.
    """

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        # A SpooledTemporaryFile would cost a short clip as much as its FFT.
        self._file: io.BufferedIOBase = io.BytesIO()
        self._rows = 0
        self._template: Block = np.empty((1, 0))
        for block in blocks:
            self.append(block)

    def __len__(self) -> int:
        return self._rows

    def append(self, block: Block) -> None:
        if not self._rows:
            self._template = np.empty((1, *block.shape[1:]), block.dtype)
        data, end = np.ascontiguousarray(block).data, self._rows * self._template.nbytes
        if end + block.nbytes <= MEMORY_BYTES:
            self._file.seek(HEADER_BYTES + end)
            self._file.write(data)
        else:
            self._spill(data, HEADER_BYTES + end)
        self._rows += len(block)

    def close(self) -> None:
        self._file.close()

    def save_as(self, path: str, header: bytes) -> bool:
        """Turn the rows into a file without copying them. Returns whether that was possible."""
        if len(header) != HEADER_BYTES or isinstance(self._file, io.BytesIO):
            return False
        self._file.seek(0)
        self._file.write(header)
        return give_name(self._file, path)

    def read(self, start: int, stop: int) -> Block:
        count = max(0, min(stop, self._rows) - start)
        rows = np.empty((count, *self._template.shape[1:]), self._template.dtype)
        if count:
            self._file.seek(HEADER_BYTES + start * self._template.nbytes)
            self._file.readinto(rows.data)
        return rows

    def __iter__(self) -> Iterator[Block]:
        step = self._block_rows()
        return (self.read(start, start + step) for start in range(0, self._rows, step))

    def __reversed__(self) -> Iterator[Block]:
        """Blocks from the last to the first, with their rows reversed too."""
        step = self._block_rows()
        return (self.read(max(0, stop - step), stop)[::-1] for stop in range(self._rows, 0, -step))

    def _spill(self, data: memoryview, offset: int) -> None:
        with spool_writes(folder := spool_folder()):
            if isinstance(memory := self._file, io.BytesIO):
                self._file = open_nameless(folder)
                weakref.finalize(self, self._file.close)
                self._file.write(memory.getbuffer())
            self._file.seek(offset)
            self._file.write(data)
            self._file.flush()

    def _block_rows(self) -> int:
        return max(1, BLOCK_BYTES // max(1, self._template.nbytes))
