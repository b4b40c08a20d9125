"""Writes a folder's records as its manifest and as Kaldi's index, an archive at a time."""

import os
from bisect import bisect_left
from collections import Counter
from contextlib import ExitStack
from typing import BinaryIO

from audiofx.storage.folder.ledger import Ledger
from audiofx.storage.folder.manifest import MANIFEST, Records, entries_of, outputs_of
from audiofx.storage.folder.shards import has_unused_items, repack
from audiofx.storage.formats import ALL_FORMATS
from audiofx.storage.formats.sharded import Ark
from audiofx.storage.metadata import Metadata
from audiofx.storage.stores import Store
from audiofx.storage.writers import scp_line

SCP = "feats.scp"


def subfolders_of(header: Metadata) -> tuple[str, ...]:
    """Return what begins the file names of each output."""
    stages = header["stages"]
    return tuple(f"{name}/" for name in stages) if len(stages) > 1 else ("",)


def indexes_of(header: Metadata) -> list[str]:
    """Return the name of Kaldi's index for each output, if the format has one."""
    is_ark = header["config"].get("output", {}).get("format") == "ark"
    return [subfolder + SCP for subfolder in subfolders_of(header)] if is_ark else []


def fold(store: Store, header: Metadata, ledger: Ledger, may_repack: bool) -> set[str]:
    """Write the manifest and the indexes, and return the names of the shards in use.

    With `may_repack`, shards that also hold replaced or pruned items are written anew.
    """
    items_in_use = _write(store, header, ledger)
    wasteful = {name for name, count in items_in_use.items() if has_unused_items(name, count)}
    if may_repack and wasteful:
        for archive in (None, *ledger.archives):
            format = header["config"]["output"]["format"]
            ledger.amend(archive, repack(store, format, ledger.records_of(archive), wasteful))
        items_in_use = _write(store, header, ledger)
    return set(items_in_use)


def _write(store: Store, header: Metadata, ledger: Ledger) -> Counter[str]:
    """Write the loose records and then each archive's. Return how many items use each shard."""
    is_sharded = ALL_FORMATS[header["config"]["output"]["format"]].sharded
    items_in_use: Counter[str] = Counter()
    with ExitStack() as files:
        # Files are committed in the reverse order, so the manifest comes first.
        indexes = [_Index(files.enter_context(store.writing(name))) for name in indexes_of(header)]
        manifest = files.enter_context(store.writing(MANIFEST))
        for archive in (None, *sorted(ledger.archives, key=_index_order)):
            records = ledger.records_of(archive)
            for key in sorted(records):
                manifest.write(records[key].replace("\t", "\n").encode() + b"\n")
            if is_sharded:
                lines = _count_and_index(store, records, items_in_use, len(indexes))
                for index, own_lines in zip(indexes, lines, strict=True):
                    index.add(own_lines, are_loose=archive is None)
        for index in indexes:
            index.finish()
    return items_in_use


def _count_and_index(
    store: Store, records: Records, items_in_use: Counter[str], index_count: int
) -> list[list[bytes]]:
    """Count the records' items by shard, and return their lines for each index."""
    lines: list[list[bytes]] = [[] for _ in range(index_count)]
    for record in records.values():
        for entry in entries_of(record):
            for number, output in enumerate(outputs_of(entry)):
                items_in_use[output["file"]] += 1
                if lines and entry["status"] == "ok":
                    ark = store.locate(output["file"])
                    lines[number].append(scp_line(entry["id"], ark, output["position"]))
    return lines


def _index_order(archive: str) -> bytes:
    return os.fsencode(Ark.key(f"{archive}/"))


class _Index:
    """Writes lines in the byte order that Kaldi expects.

    An archive's ids share a start that no other has, so its lines go between the loose ones whole.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._loose: list[bytes] = []
        self._written = 0
        """How many of the loose lines."""

    def add(self, lines: list[bytes], are_loose: bool) -> None:
        """Take the loose lines first, and then those of each archive in order."""
        lines.sort()
        if are_loose:
            self._loose = lines
        elif lines:
            self._write_loose(bisect_left(self._loose, lines[0]))
            self._file.writelines(lines)

    def finish(self) -> None:
        self._write_loose(len(self._loose))

    def _write_loose(self, stop: int) -> None:
        self._file.writelines(self._loose[self._written : stop])
        self._written = max(self._written, stop)
