"""A folder's features, many items a file."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from audiofx.storage.atomic import commit, discard, open_draft, writing
from audiofx.storage.collect import Tensor
from audiofx.storage.folder.item_files import Destination
from audiofx.storage.folder.manifest import (
    WORK,
    Entry,
    Records,
    entries_of,
    outputs_of,
    stays_inside,
    to_record,
)
from audiofx.storage.folder.ownership import Written
from audiofx.storage.formats import FORMATS, read_array
from audiofx.storage.formats.base import Format

SHARD_NAME = re.compile(r"shard-[0-9a-f]{16}-(?P<items>\d+)\.(ark|parquet)")
"""The name counts the items, which tells when some of them are no longer in use."""


class Shard:
    """One new shard."""

    def __init__(self, folder: Path, subfolder: str, format: str) -> None:
        self._folder, self._subfolder, self._format = folder, subfolder, format
        self._places: list[Entry] = []
        self._open: tuple[BinaryIO, Format] | None = None

    def add(self, item_id: str, tensor: Tensor, place: Entry) -> None:
        """Write an item. By the end of `finish`, `place` says where it is."""
        with writing(self._folder):
            if self._open is None:
                draft = open_draft(self._folder / WORK)
                self._open = draft, FORMATS[self._format](draft)
            place["position"] = self._open[1].add(item_id, tensor)
        self._places.append(place)

    def finish(self, sync: bool = False) -> None:
        if self._open is None:
            return
        draft, writer = self._open
        name = f"{self._subfolder}shard-{os.urandom(8).hex()}-{len(self._places)}.{self._format}"
        with writing(self._folder / name):
            writer.finish()
            size = draft.tell()
            commit(draft, self._folder / name, sync)
        self._open = None
        for place in self._places:
            place.update(file=name, file_size=size)

    def close(self) -> None:
        """Remove the shard, unless it was finished."""
        if self._open:
            discard(self._open[0])


class ShardWriter:
    """Writes all its items into one shard for each output. It is used as a FileWriter is."""

    def __init__(self, to: Destination) -> None:
        self._shards = [Shard(to.folder, subfolder, to.format) for subfolder in to.subfolders]

    def add(
        self,
        entry: Entry,
        outputs: Sequence[tuple[Tensor, Entry]],
        earlier: Mapping[str, Written],
    ) -> None:
        for shard, (tensor, place) in zip(self._shards, outputs, strict=True):
            shard.add(entry["id"], tensor, place)

    def finish(self) -> None:
        for shard in self._shards:
            shard.finish()

    def close(self) -> None:
        for shard in self._shards:
            shard.close()


def shards_in(folder: Path, subfolders: Iterable[str]) -> Iterator[str]:
    for subfolder in subfolders:
        for path in (folder / subfolder).glob("shard-*"):
            if SHARD_NAME.fullmatch(path.name):
                yield subfolder + path.name


def repack(folder: Path, format: str, records: Records) -> set[str]:
    """Copy the items of `records` out of shards that hold others too. Returns those in use."""
    recordings: dict[str, list[str]] = defaultdict(list)
    for key, record in records.items():
        for entry in entries_of(record):
            for output in outputs_of(entry):
                recordings[output["file"]].append(key)
    in_use = set()
    for shard, keys in recordings.items():
        name = SHARD_NAME.search(shard)
        if name and len(keys) < int(name["items"]) and stays_inside(shard):
            new_shard = Shard(folder, shard[: name.start()], format)
            shard = _copy_items(folder, shard, new_shard, set(keys), records)
        in_use.add(shard)
    return in_use


def _copy_items(folder: Path, old: str, new: Shard, keys: set[str], records: Records) -> str:
    """Copy the items of some recordings, and return the name of the shard that then holds them."""
    entries = {key: entries_of(records[key]) for key in sorted(keys)}
    places = [
        (entry["id"], output)
        for recording in entries.values()
        for entry in recording
        for output in outputs_of(entry)
        if output["file"] == old
    ]
    _, first_place = places[0]
    if not Written.of(first_place).has_its_size(folder):
        return old
    for item_id, place in places:
        new.add(item_id, Tensor.of(read_array(folder / old, place["position"])), place)
    new.finish(sync=True)  # The old shard is about to be deleted.
    records.update((key, to_record(recording)) for key, recording in entries.items())
    return str(first_place["file"])
