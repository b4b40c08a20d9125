"""The file formats. Each is written chunk by chunk, and mapped into memory where it can be."""

import io
import json
import re
import struct
import warnings
import zipfile
from abc import ABC, abstractmethod
from math import prod
from pathlib import Path
from typing import IO, Any, ClassVar
from urllib.parse import quote

import numpy as np

from audiofx.errors import InputError, UsageError, import_extra
from audiofx.spec import Block
from audiofx.storage.collect import Tensor

ARRAY_NAME = "features"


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

    def finish(self) -> None:  # noqa: B027
        """Write what follows the last item."""

    @staticmethod
    @abstractmethod
    def read(path: Path, position: int | None) -> Block:
        """The item at `position`, or the file's only item."""

    @classmethod
    def check(cls, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """Refuse an array that this format cannot hold."""
        name = cls.__name__.lower()
        if not re.fullmatch(cls.dtypes, dtype.name):
            remedy = " or a real spectrum such as magnitude" if dtype.kind == "c" else ""
            raise UsageError(f"The {name} format cannot hold {dtype} values. Use npy{remedy}.")
        if cls.max_axes and len(shape) > cls.max_axes:
            raise UsageError(
                f"The {name} format holds at most {cls.max_axes} axes, and these features have "
                f"{len(shape)}. Use npy."
            )


def _write(file: IO[bytes], header: bytes, tensor: Tensor) -> None:
    file.write(header)
    for chunk in tensor.chunks:
        file.write(chunk.data)


def _mapped(path: Path, dtype: Any, shape: tuple[int, ...], offset: int) -> Block:
    return np.memmap(path, dtype, "r", offset, shape) if prod(shape) else np.empty(shape, dtype)


def _only(path: Path, names: list[str]) -> str:
    if ARRAY_NAME in names:
        return ARRAY_NAME
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} arrays, and none is named '{ARRAY_NAME}'.")
    return names[0]


class Npy(Format):
    def add(self, key: str, tensor: Tensor) -> int:
        header = io.BytesIO()
        fields = {"descr": tensor.dtype.str, "fortran_order": False, "shape": tensor.shape}
        np.lib.format.write_array_header_1_0(header, fields)
        _write(self.file, header.getvalue(), tensor)
        return 0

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
    """Written here because the library needs the whole array in memory."""

    def add(self, key: str, tensor: Tensor) -> int:
        entry = {
            "dtype": f"{tensor.dtype.kind.upper()}{8 * tensor.dtype.itemsize}",
            "shape": tensor.shape,
            "data_offsets": [0, tensor.nbytes],
        }
        header = json.dumps({ARRAY_NAME: entry}).encode()
        header += b" " * (-len(header) % 8)
        _write(self.file, struct.pack("<Q", len(header)) + header, tensor)
        return 0

    @staticmethod
    def read(path: Path, position: int | None) -> Block:
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(path, "numpy") as file:
                return np.asarray(file.get_tensor(_only(path, list(file.keys()))))
        except SafetensorError as error:
            raise ValueError(error) from error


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


class Ark(Format):
    """Kaldi's binary archive of matrices or vectors."""

    sharded = True
    dtypes = "float32"
    max_axes = 2
    _size = 0

    @staticmethod
    def key(item_id: str) -> str:
        """Kaldi ends a key at white space, so that is percent-encoded."""
        return re.sub(r"[\s%]", lambda match: quote(match[0]), item_id)

    def add(self, key: str, tensor: Tensor) -> int:
        label = f"{self.key(key)} ".encode(errors="surrogateescape")
        header = b"\0BFM " if len(tensor.shape) == 2 else b"\0BFV "
        header += b"".join(struct.pack("<bi", 4, length) for length in tensor.shape)
        _write(self.file, label + header, tensor)
        position = self._size + len(label)
        self._size = position + len(header) + tensor.nbytes
        return position

    @staticmethod
    def read(path: Path, position: int | None) -> Block:
        with path.open("rb") as file:
            file.seek(file.read(4096).find(b" ") + 1 if position is None else position)
            if not (kind := re.fullmatch(b"\0B([FD])([MV]) ", file.read(5))):
                raise ValueError("it holds no binary, uncompressed matrix or vector")
            lengths = file.read(10 if kind[2] == b"M" else 5)
            shape = tuple(length for _, length in struct.iter_unpack("<bi", lengths))
            start = file.tell()
        array = _mapped(path, "<f4" if kind[1] == b"F" else "<f8", shape, start)
        if position is None and start + array.nbytes < path.stat().st_size:
            raise _several_items(path)
        return array


class Parquet(Format):
    """A row holds an item's id, its shape and its values in C order.

    An item of more than PART_VALUES goes on in further rows, whose `part` counts up from 1.
    """

    sharded = True
    dtypes = r"(float|u?int)\d+"
    PART_VALUES = 1 << 20
    GROUP_VALUES = 1 << 16
    """A row group is the least that can be read, so it ends after this many values."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._writer: Any = None
        self._group: list[tuple[str, tuple[int, ...], int, Block]] = []
        self._grouped_values = 0
        self._rows = 0

    @classmethod
    def check(cls, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        import_extra("pyarrow.parquet", "parquet")
        super().check(shape, dtype)

    def add(self, key: str, tensor: Tensor) -> int:
        position = self._rows
        key = key.encode(errors="backslashreplace").decode()
        for part, values in enumerate(tensor.parts(self.PART_VALUES)):
            self._group.append((key, tensor.shape, part, values))
            self._grouped_values += values.size
            self._rows += 1
            if self._grouped_values >= self.GROUP_VALUES:
                self._write_group()
        return position

    def finish(self) -> None:
        if self._group:
            self._write_group()
        self._writer.close()

    def _write_group(self) -> None:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter

        ids, shapes, parts, values = zip(*self._group, strict=True)
        offsets = np.cumsum([0, *map(len, values)], dtype=np.int32)
        lists = pa.ListArray.from_arrays(offsets, np.concatenate(values))
        table = pa.table({"id": ids, "shape": shapes, "part": parts, "values": lists})
        if self._writer is None:
            self._writer = ParquetWriter(
                self.file, table.schema, use_dictionary=False, write_statistics=["id"]
            )
        self._writer.write_table(table)
        self._group, self._grouped_values = [], 0

    @staticmethod
    def read(path: Path, position: int | None) -> Block:
        parquet = import_extra("pyarrow.parquet", "parquet")
        parts: list[Block] = []
        shape: list[int] = []
        row = position or 0
        with parquet.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                if row >= (count := file.metadata.row_group(group).num_rows):
                    row -= count
                    continue
                table = file.read_row_group(group, use_threads=False)
                shape = table["shape"][row].as_py()
                parts.append(table["values"][row].values.to_numpy())
                # A part that is not an item's last fills its group.
                row = 0
                if sum(map(len, parts)) >= prod(shape):
                    break
            if position is None and len(parts) < file.metadata.num_rows:
                raise _several_items(path)
        return np.concatenate(parts).reshape(shape)


def _several_items(path: Path) -> InputError:
    return InputError(f"{path} holds several items. Read its folder with audiofx.FeatureSet.")


FORMATS: dict[str, type[Format]] = {
    "npy": Npy,
    "npz": Npz,
    "safetensors": Safetensors,
    "csv": Csv,
    "ark": Ark,
    "parquet": Parquet,
}


def format_of(path: Path) -> str | None:
    """The format that a file's extension names, if any."""
    name = path.suffix.lower().removeprefix(".")
    return name if name in FORMATS else None


def read_array(path: Path, position: int | None = None) -> Block:
    """An array from a file of any format. Nothing in it is ever unpickled."""
    if not (name := format_of(path)):
        raise InputError(f"{path} is not a feature file. Those end in .{', .'.join(FORMATS)}.")
    try:
        array = FORMATS[name].read(path, position)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UsageError:
        raise
    except (ValueError, TypeError, KeyError, EOFError, struct.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is not {name} features: {error}") from error
    if array.dtype.kind not in "fciu":
        raise InputError(f"{path} holds {array.dtype} values, not numbers.")
    return array
