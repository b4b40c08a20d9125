"""Features into files: one file with its sidecar, a folder's own files, or its shards."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from audiofx.storage.archives import Ark
from audiofx.storage.atomic import atomic_write, commit, discard, open_draft, writing
from audiofx.storage.collect import Tensor
from audiofx.storage.format import Format
from audiofx.storage.formats import FORMATS
from audiofx.storage.manifest import WORK, Row
from audiofx.storage.metadata import Metadata, encode
from audiofx.storage.stored import sidecar_of

SHARD_NAME = re.compile(r"shard-[0-9a-f]{16}-(?P<items>\d+)\.(ark|parquet)")


def write_item(file: BinaryIO, format: str, key: str, tensor: Tensor) -> int:
    """Write a whole file of one item, and return the item's position."""
    writer = FORMATS[format](file)
    position = writer.add(key, tensor)
    writer.finish()
    return position


def write_with_sidecars(
    files: Mapping[Path, tuple[Tensor, Metadata]], format: str, key: str
) -> None:
    """None of the files appears until all of them are written."""
    with ExitStack() as drafts:
        for path, (tensor, metadata) in files.items():
            file = drafts.enter_context(atomic_write(path))
            position = write_item(file, format, key, tensor)
            file.flush()
            contents = encode(metadata), *scp_lines([(key, path, position)])
            for name, content in zip(companions_of(path, format), contents, strict=False):
                file = drafts.enter_context(atomic_write(name))
                file.write(content)
                file.flush()


def companions_of(path: Path, format: str) -> list[Path]:
    """The sidecar and, for an archive, Kaldi's index."""
    return [sidecar_of(path), *([path.with_suffix(".scp")] if format == "ark" else [])]


def scp_lines(items: Iterable[tuple[str, Path, int]]) -> list[bytes]:
    """Kaldi's index of (id, archive, position), in the byte order that its tools expect."""
    return sorted(os.fsencode(f"{Ark.key(key)} {ark.absolute()}:{at}\n") for key, ark, at in items)


class FileWriter:
    """Writes one output of a folder, an item a file."""

    def __init__(self, folder: Path, subfolder: str, format: str) -> None:
        self._folder = folder
        self._work = folder / WORK
        self._subfolder = subfolder
        self._format = format

    def add(self, item_id: str, tensor: Tensor, row: Row) -> None:
        """Write an item, and note in `row` where it is, by the end of `finish` at the latest."""
        name = f"{self._subfolder}{item_id}.{self._format}"
        with atomic_write(f"{self._folder}/{name}", drafts=self._work) as file:
            write_item(file, self._format, item_id, tensor)
            row.update(file=name, file_size=file.tell())

    def finish(self) -> None:
        """Put in place whatever is not yet."""

    def discard(self) -> None:
        """Remove whatever is not yet in place."""


class ShardWriter(FileWriter):
    """Writes all its items into one shard. The name counts them, which tells when some are dead."""

    def __init__(self, folder: Path, subfolder: str, format: str) -> None:
        super().__init__(folder, subfolder, format)
        self._rows: list[Row] = []
        self._open: tuple[BinaryIO, Format] | None = None

    def add(self, item_id: str, tensor: Tensor, row: Row) -> None:
        with writing(self._folder):
            if self._open is None:
                draft = open_draft(self._work)
                self._open = draft, FORMATS[self._format](draft)
            row["position"] = self._open[1].add(item_id, tensor)
        self._rows.append(row)

    def finish(self) -> None:
        if self._open is None:
            return
        draft, writer = self._open
        name = f"{self._subfolder}shard-{os.urandom(8).hex()}-{len(self._rows)}.{self._format}"
        with writing(self._folder / name):
            writer.finish()
            size = draft.tell()
            commit(draft, self._folder / name)
        self._open = None
        for row in self._rows:
            row.update(file=name, file_size=size)

    def discard(self) -> None:
        if self._open:
            discard(self._open[0])


def subfolders(stages: Iterable[str]) -> dict[str, str]:
    """What begins the file names of each output."""
    names = list(stages)
    return {name: f"{name}/" if len(names) > 1 else "" for name in names}


def shards_in(folder: Path, stages: Iterable[str]) -> Iterator[str]:
    for subfolder in subfolders(stages).values():
        for path in (folder / subfolder).glob("shard-*"):
            if SHARD_NAME.fullmatch(path.name):
                yield subfolder + path.name
