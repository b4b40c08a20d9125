"""The unit of work, and how a manifest's entry records where it came from."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from audiofx.audio.selection import WHOLE, Selection
from audiofx.inputs.lists.labels import NO_LABELS, Labels
from audiofx.stages.augment import Seed
from audiofx.storage.fingerprint import fingerprint_of
from audiofx.storage.folder.manifest import Entry
from audiofx.storage.folder.ownership import Written

Stamp = tuple[int, int]
"""A file's size, and its modification time in nanoseconds."""
Inode = tuple[int, int]
"""A file's inode number and change time. Clips from one archive may share a stamp, so while these
differ from the recorded ones, it takes the fingerprint to know the file."""
Part = tuple[float, float | None, bool, int | None]
"""What tells selections of one source apart: start, duration, their unit, and channel."""


class Copy(NamedTuple):
    """Which augmented copy of its original a recording is."""

    number: int
    seed: int

    @property
    def name(self) -> str:
        return f"aug-{self.number}"


@dataclass(slots=True)
class Recording:
    """A source, or a span or channel of one: the unit of work and of resuming."""

    id: str
    source: str
    """An absolute path or, if `command`, shell text that writes audio."""
    root: str
    """The folder that it was found in. While that is absent, the source is not really gone."""
    selection: Selection = WHOLE
    command: bool = False
    listed: str | None = None
    """The list and line that gave the id. Otherwise the id still has the file's extension."""
    lists: tuple[str, ...] | None = None
    """The lists that give it. None if anything else does, or may: no list can then prune it."""
    labels: Labels | None = None
    """None if no list gives it. It then keeps those that it had."""
    stamp: Stamp | None = None
    inode: Inode | None = None
    fingerprint: str | None = None
    """Of the source. It is read only when it is needed."""
    earlier_files: Mapping[str, Written] | None = None
    """What an earlier run wrote for it, which may be replaced."""
    copy: Copy | None = None

    def segment_id(self, first_sample: int) -> str:
        if not self.copy:
            return f"{self.id}/{first_sample}"
        return f"{original_of(self.id)}/{first_sample}/{self.copy.name}"

    def seed_of(self, item_id: str) -> Seed:
        """Return the seed of one of its items, which is empty unless they are copies."""
        return (self.copy.seed, original_of(item_id), self.copy.number) if self.copy else ()

    @property
    def part(self) -> Part:
        selection = self.selection
        return selection.start, selection.duration, selection.in_samples, selection.channel

    def read_fingerprint(self) -> str | None:
        if self.fingerprint is None and self.stamp:
            self.fingerprint = fingerprint_of(self.source, self.stamp[0])
        return self.fingerprint

    def has_content_of(self, entry: Entry) -> bool:
        """Whether its source is the file that `entry` was made of, wherever that lay."""
        if not (self.stamp and entry["stamp"]) or self.stamp[0] != entry["stamp"][0]:
            return False
        # 0.1.0 kept no fingerprint. Unless its source is still there, the size has to do.
        known = entry.get("fingerprint")
        if known is None and look_at(entry["source"]).stamp == tuple(entry["stamp"]):
            known = fingerprint_of(entry["source"], self.stamp[0])
        return known is None or known == self.read_fingerprint()


def original_of(copy_id: str) -> str:
    return copy_id.rpartition("/")[0]


class Look(NamedTuple):
    """What the file system says of a source."""

    stamp: Stamp | None
    """None if it cannot be read."""
    inode: Inode | None
    gone: bool


def look_at(source: str) -> Look:
    try:
        status = os.stat(source)
    except (OSError, ValueError) as error:
        return Look(None, None, isinstance(error, FileNotFoundError | NotADirectoryError))
    return Look((status.st_size, status.st_mtime_ns), (status.st_ino, status.st_ctime_ns), False)


def part_of(entry: Entry) -> Part:
    start, duration = entry.get("span") or entry.get("sample_span") or (0.0, None)
    return start, duration, "sample_span" in entry, entry.get("channel")


def source_entry(recording: Recording, item_id: str, status: str) -> Entry:
    """The part of a manifest's entry that tells where an item came from."""
    selection = recording.selection
    entry: Entry = {"id": item_id, "source": recording.source, "status": status}
    if item_id != recording.id:
        entry["recording"] = recording.id
    if recording.labels and recording.labels != NO_LABELS:
        entry["labels"] = json.loads(recording.labels)
    if copy := recording.copy:
        entry["augment"] = {"of": original_of(item_id), "copy": copy.number, "seed": copy.seed}
    if selection.span:
        entry["sample_span" if selection.in_samples else "span"] = selection.span
    if selection.channel is not None:
        entry["channel"] = selection.channel
    if selection.stated and selection.stated.cuts:
        entry["cut_at"] = [selection.stated.seconds, selection.stated.precision]
    if recording.lists:
        entry["lists"] = list(recording.lists)
    entry |= {"root": recording.root, "stamp": recording.stamp and list(recording.stamp)}
    if recording.fingerprint and recording.inode:
        entry |= {"inode": list(recording.inode), "fingerprint": recording.fingerprint}
    return entry


def failed_entry(recording: Recording, item_id: str, error: str) -> Entry:
    return source_entry(recording, item_id, "failed") | {"error": error}
