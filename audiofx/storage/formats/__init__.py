"""The file formats. Each is written chunk by chunk, and mapped into memory where it can be."""

import io
import json
import re
import struct
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from audiofx.errors import InputError, UsageError
from audiofx.spec import Block
from audiofx.storage.collect import Tensor
from audiofx.storage.formats.archives import Ark, Parquet
from audiofx.storage.formats.base import Format, mapped, write_tensor
from audiofx.storage.formats.sound import SOUND_FORMATS

ARRAY_NAME = "features"


def _only(path: Path, names: list[str]) -> str:
    if ARRAY_NAME in names:
        return ARRAY_NAME
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} arrays, and none is named '{ARRAY_NAME}'.")
    return names[0]


@lru_cache(maxsize=4096)
def npy_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), fields)
    return header.getvalue()


class Npy(Format):
    def add(self, key: str, tensor: Tensor) -> int:
        write_tensor(self.file, self.header(tensor.dtype, tensor.shape), tensor)
        return 0

    @staticmethod
    def header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
        return npy_header(dtype.str, shape)

    @staticmethod
    def read(path: Path, position: int | None) -> Block:
        return np.lib.format.open_memmap(path, "r")


class Npz(Format):
    def add(self, key: str, tensor: Tensor) -> int:
        with (
            zipfile.ZipFile(self.file, "w") as archive,
            archive.open(f"{ARRAY_NAME}.npy", "w", force_zip64=True) as member,
        ):
            return Npy(member).add(key, tensor)

    @staticmethod
    def read(path: Path, position: int | None) -> Block:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return np.asarray(archive[_only(path, archive.files)])


class Safetensors(Format):
    """Done here because the library needs the whole array in memory."""

    def add(self, key: str, tensor: Tensor) -> int:
        write_tensor(self.file, self.header(tensor.dtype, tensor.shape), tensor)
        return 0

    @staticmethod
    def header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
        entry = {
            "dtype": f"{dtype.kind.upper()}{8 * dtype.itemsize}",
            "shape": shape,
            "data_offsets": [0, prod(shape) * dtype.itemsize],
        }
        header = json.dumps({ARRAY_NAME: entry}).encode()
        header += b" " * (-len(header) % 8)
        return struct.pack("<Q", len(header)) + header

    @staticmethod
    def read(path: Path, position: int | None) -> Block:
        with path.open("rb") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            header = json.loads(file.read(min(length, path.stat().st_size)))
        entry = header[_only(path, [name for name in header if name != "__metadata__"])]
        if not (kind := re.fullmatch(r"([FCIU])(8|16|32|64)", entry["dtype"])):
            raise ValueError(f"NumPy has no {entry['dtype']}")
        dtype = f"<{kind[1].lower()}{int(kind[2]) // 8}"
        return mapped(path, dtype, tuple(entry["shape"]), 8 + length + entry["data_offsets"][0])


class Csv(Format):
    """Numbers only, with the digits that give each value back exactly."""

    dtypes = r"(float|u?int)\d+"
    max_axes = 2

    def add(self, key: str, tensor: Tensor) -> int:
        width = tensor.shape[1] if len(tensor.shape) == 2 else 1
        written = 0
        for chunk in tensor.chunks:
            # A chunk may begin or end inside a line.
            places = range(written + 1, written + chunk.size + 1)
            pattern = "".join(["%.9g," if place % width else "%.9g\n" for place in places])
            self.file.write((pattern % tuple(chunk.ravel().tolist())).encode())
            written += chunk.size
        return 0

    @staticmethod
    def read(path: Path, position: int | None) -> Block:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about an empty file
            table = np.loadtxt(path, delimiter=",", ndmin=2, encoding="utf-8-sig")
        return table[:, 0] if table.shape[1] == 1 else table


FORMATS: dict[str, type[Format]] = {
    "npy": Npy,
    "npz": Npz,
    "safetensors": Safetensors,
    "csv": Csv,
    "ark": Ark,
    "parquet": Parquet,
}
"""Those that hold arrays. A file with such an extension is features, and never audio."""
ALL_FORMATS: dict[str, type[Format]] = {**FORMATS, **SOUND_FORMATS}


def format_of(path: Path, among: Collection[str] = FORMATS) -> str | None:
    """The format that a file's extension names, if any."""
    name = path.suffix.lower().removeprefix(".")
    return name if name in among else None


def read_into(array: Block, path: str | Path, position: int | None, format: str) -> bool:
    """Fill a contiguous array from a file, in a tenth of the time that mapping takes.

    Returns whether that worked: the file must hold just what audiofx writes for such an array.
    """
    if header := ALL_FORMATS[format].header(array.dtype, array.shape):
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            file.seek(position or 0)
            return file.read(len(header)) == header and file.readinto(array.data) == array.nbytes
    return False


def read_array(path: Path, position: int | None = None, format: str | None = None) -> Block:
    """An array from a file, by default in the format of its extension.

    Nothing in it is ever unpickled.
    """
    if not (name := format or format_of(path, ALL_FORMATS)):
        raise InputError(f"{path} is not a feature file. Those end in .{', .'.join(ALL_FORMATS)}.")
    with reading_features(path, name):
        array = ALL_FORMATS[name].read(path, position)
    if array.dtype.kind not in "fciu":
        raise InputError(f"{path} holds {array.dtype} values, not numbers.")
    return array


@contextmanager
def reading_features(location: Path | str, format: str) -> Iterator[None]:
    """Turn whatever a format's reader raises into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error.strerror or error}.") from error
    except UsageError:
        raise
    except (ValueError, TypeError, KeyError, EOFError, struct.error, zipfile.BadZipFile) as error:
        raise InputError(f"{location} is damaged, or is not {format} features: {error}") from error
