"""The formats that hold one array in a file."""

import io
import json
import re
import struct
import warnings
import zipfile
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from audiofx.errors import InputError
from audiofx.spec import Block
from audiofx.storage.collect import Tensor
from audiofx.storage.formats.base import Format, mapped, write_tensor

ARRAY_NAME = "features"


def _name_to_read(path: Path, names: list[str]) -> str:
    """Return which of a file's arrays holds the features: `ARRAY_NAME`, or else the only one."""
    if ARRAY_NAME in names:
        return ARRAY_NAME
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} arrays, and none is named '{ARRAY_NAME}'.")
    return names[0]


@lru_cache(maxsize=4096)
def npy_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    """Return all that comes before the values in an npy file."""
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, fields)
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
            return np.asarray(archive[_name_to_read(path, archive.files)])


class Safetensors(Format):
    """Written without the safetensors library, which needs the whole array in memory."""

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
        names = [name for name in header if name != "__metadata__"]
        entry = header[_name_to_read(path, names)]
        if not (kind := re.fullmatch(r"([FCIU])(8|16|32|64)", entry["dtype"])):
            raise ValueError(f"NumPy has no {entry['dtype']}")
        dtype = f"<{kind[1].lower()}{int(kind[2]) // 8}"
        start = 8 + length + entry["data_offsets"][0]
        return mapped(path, dtype, tuple(entry["shape"]), start)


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
