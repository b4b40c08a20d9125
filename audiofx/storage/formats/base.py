"""What every file format does."""

import re
from abc import ABC, abstractmethod
from math import prod
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

from audiofx.errors import UsageError
from audiofx.spec import Block
from audiofx.storage.collect import Tensor


class Format(ABC):
    """An instance writes one file."""

    sharded: ClassVar[bool] = False
    """One file holds many items."""
    dtypes: ClassVar[str] = r".*"
    """Matches the names of the types that it holds."""
    max_axes: ClassVar[int | None] = None

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    @abstractmethod
    def add(self, key: str, tensor: Tensor) -> int:
        """Write an item, and return the position at which `read` finds it."""

    @staticmethod
    def header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes | None:
        """Return the bytes at an item's position, if its values follow as they are in memory."""
        return None

    def finish(self) -> None:  # noqa: B027
        """Write what follows the last item."""

    @staticmethod
    @abstractmethod
    def read(path: Path, position: int | None) -> Block:
        """Return the item at `position`, or the file's only item."""

    @classmethod
    def check(cls, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """Refuse an array that this format cannot hold."""
        name = cls.__name__.lower()
        if not re.fullmatch(cls.dtypes, dtype.name):
            other = "a real spectrum such as magnitude" if dtype.kind == "c" else "parquet"
            raise UsageError(f"The {name} format cannot hold {dtype} values. Use npy or {other}.")
        if cls.max_axes and len(shape) > cls.max_axes:
            raise UsageError(
                f"The {name} format holds at most {cls.max_axes} axes, and these features have "
                f"{len(shape)}. Use npy."
            )


def write_tensor(file: IO[bytes], header: bytes, tensor: Tensor) -> None:
    file.write(header)
    for chunk in tensor.chunks:
        file.write(chunk.data)


def mapped(path: Path, dtype: Any, shape: tuple[int, ...], offset: int) -> Block:
    """Return a read-only map of the array at `offset`. An empty one cannot be mapped."""
    return np.memmap(path, dtype, "r", offset, shape) if prod(shape) else np.empty(shape, dtype)
