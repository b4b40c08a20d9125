"""What a folder already holds, and so what is left to do."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from os.path import isfile
from pathlib import Path

from audiofx.corpus.labels import NO_LABELS, Labels
from audiofx.corpus.recording import Inode, Recording, Stamp, look_at, part_of
from audiofx.storage.fingerprint import fingerprint_of
from audiofx.storage.manifest import Records, Row, files_of, outputs_of, rows_of, to_record

NANOSECONDS = 10**9


@dataclass
class Backlog:
    """A run's recordings and a folder's records, sorted by what is to become of them."""

    todo: list[Recording] = field(default_factory=list)
    up_to_date: int = 0
    relabelled: int = 0
    """Recordings that keep their features, and get other labels."""
    changed: Records = field(default_factory=dict)
    """Records that change without any extraction, such as those whose source has gone."""
    missing: dict[str, Row] = field(default_factory=dict)
    """The first row of each recording whose source is gone, by id."""
    altered: int = 0
    """Recordings of earlier runs whose source now holds something else."""
    unlisted: dict[str, list[str]] = field(default_factory=dict)
    """The lists that gave each recording and no longer do, by id."""
    replacing: set[str] = field(default_factory=set)
    """Listed ids that have features of another source."""
    outdated: int = 0
    """Recordings that keep results which this version would correct, as they are not in `todo`."""
    spare: set[str] = field(default_factory=set)
    """The augmented copies of this run's recordings that it does not ask for."""
    stale_copies: int = 0
    """Those of them that were made of other audio than their original now has."""


@dataclass
class Review:
    """Holds recordings against a folder's records, and fills a backlog."""

    folder: Path
    records: Records
    lists: frozenset[str]
    """The lists that this run has read."""
    revision: int
    """Rows of a lower one have results that have been corrected since."""
    redo: bool
    folder_has_moved: bool
    backlog: Backlog = field(default_factory=Backlog)

    def add_input(self, recording: Recording) -> None:
        """Sort one of this run's recordings."""
        gone = False
        if not recording.command:
            recording.stamp, recording.inode, gone = look_at(recording.source)
        key = recording.id
        rows = rows_of(self.records[key]) if key in self.records else []
        same_place = bool(rows) and rows[0]["source"] == recording.source
        moved = bool(rows) and not same_place and recording.has_content_of(rows[0])
        if recording.labels is None and (same_place or moved):
            recording.labels = _labels_in(rows[0])
        if not any(map(outputs_of, rows)):
            self.backlog.todo.append(recording)
            return
        recording.lists = self._lists_of(recording, rows[0], moved)
        if gone and same_place:
            self.backlog.missing[key] = rows[0]
            rows = self._relabel(recording, rows)
            self._update(key, rows, missing=True, lists=recording.lists)
        elif not self.redo and (same_place or moved) and self._is_current(recording, rows):
            self.backlog.up_to_date += 1
            rows = self._relabel(recording, rows)
            place = self._place_of(recording, rows[0])
            self._update(key, rows, missing=False, lists=recording.lists, error=None, **place)
        else:
            recording.earlier_files = files_of(rows)
            self.backlog.todo.append(recording)
            # In a row of 0.1.0 only the size vouches for a source in a new place.
            surely_moved = moved and "fingerprint" in rows[0]
            if not (surely_moved or (same_place and part_of(rows[0]) == recording.part)):
                self.backlog.replacing.add(key)

    def add_spare(self, copy: Recording, source_is_gone: bool) -> None:
        """Keep a copy that is not asked for in step with its original, but extract nothing."""
        rows = self._relabel(copy, rows_of(self.records[copy.id]))
        first = rows[0]
        if source_is_gone:
            self.backlog.missing[copy.id] = first
            self._update(copy.id, rows, missing=True, lists=copy.lists)
            return
        self.backlog.spare.add(copy.id)
        if not any(map(outputs_of, rows)):
            self._update(copy.id, rows, missing=False, lists=copy.lists)
        elif _has_same_audio(copy, list(filter(outputs_of, rows))):
            place = self._place_of(copy, first)
            self._update(copy.id, rows, missing=False, lists=copy.lists, **place)
        else:
            self.backlog.stale_copies += 1
            self._update(copy.id, rows, missing=True, lists=copy.lists)

    def add_other(self, key: str) -> None:
        """Look after a recording that only earlier runs had."""
        rows = rows_of(self.records[key])
        first = rows[0]
        lists = first.get("lists")
        if lists and self.lists.issuperset(lists):
            self.backlog.unlisted[key] = lists
        elif lists:
            lists = [name for name in lists if name not in self.lists]
        missing = first["status"] == "missing"
        if first["root"]:  # A command has none, and no source to look at.
            stamp, inode, gone = look_at(first["source"])
            if gone:
                self.backlog.missing[key], missing = first, True
            elif stamp and inode:
                missing = bool(outputs_of(first)) and _was_altered(first, stamp, inode)
                self.backlog.altered += missing
        if first["status"] == "ok" and not missing and self._is_outdated(first):
            self.backlog.outdated += 1
        self._update(key, rows, missing, lists=lists)

    def _relabel(self, recording: Recording, rows: list[Row]) -> list[Row]:
        """Give the rows the recording's labels."""
        if all(_labels_in(row) == recording.labels for row in rows):
            return rows
        rows = [{name: row[name] for name in row if name != "labels"} for row in rows]
        if labels := json.loads(recording.labels or NO_LABELS):
            rows = [row | {"labels": labels} for row in rows]
        self.backlog.relabelled += 1
        self.backlog.changed[recording.id] = to_record(rows)
        return rows

    def _place_of(self, recording: Recording, row: Row) -> Row:
        """The keys that say where the source of an up-to-date row lies from now on."""
        is_elsewhere = row["source"] != recording.source
        original_stays = is_elsewhere and look_at(row["source"]).stamp == recording.stamp
        if original_stays and not self.folder_has_moved:
            return {}  # Were the row to follow this copy, deleting the copy would prune it.
        place: Row = {"source": recording.source, "root": recording.root} if is_elsewhere else {}
        if fingerprint := row.get("fingerprint") or recording.read_fingerprint():
            place |= {"inode": recording.inode, "fingerprint": fingerprint}
        return place

    def _lists_of(self, recording: Recording, row: Row, moved: bool) -> tuple[str, ...] | None:
        """This run's lists that give the recording, and the others that did."""
        if recording.lists is None or "lists" not in row:
            return None
        others = set(row["lists"]) - self.lists
        if moved:  # A list of the same name that is gone has moved with it.
            names = {Path(path).name for path in recording.lists}
            others = {path for path in others if Path(path).name not in names or isfile(path)}
        return tuple(sorted({*others, *recording.lists}))

    def _is_current(self, recording: Recording, rows: list[Row]) -> bool:
        stamp = recording.stamp and list(recording.stamp)
        first = rows[0]
        # Without a fingerprint, only a time to the nanosecond vouches for a file in a new place.
        is_doubtful = first["source"] != recording.source and "fingerprint" not in first
        if is_doubtful and stamp and not stamp[1] % NANOSECONDS:
            return False
        is_other_file = "inode" in first and tuple(first["inode"]) != recording.inode
        if is_other_file and not recording.has_content_of(first):
            return False
        return (
            all(self._is_finished(row) and row["stamp"] == stamp for row in rows)
            and all(part_of(row) == recording.part for row in rows)
            and all(row["source"] == first["source"] for row in rows)
            and _ends_where_asked(recording, rows)
            and all(file.has_its_size(self.folder) for file in files_of(rows).values())
        )

    def _is_finished(self, row: Row) -> bool:
        return bool(outputs_of(row)) and "unfinished" not in row and not self._is_outdated(row)

    def _is_outdated(self, row: Row) -> bool:
        return int(row.get("revision", 0)) < self.revision

    def _update(self, key: str, rows: list[Row], missing: bool, **changes: object) -> None:
        """Change keys of every row, where None removes one, and set each row's status."""
        changes = {name: list(v) if isinstance(v, tuple) else v for name, v in changes.items()}
        updated = []
        for row in rows:
            new = row | changes
            for name in (name for name, value in changes.items() if value is None):
                del new[name]
            new["status"] = "missing" if missing else _status_of(new)
            updated.append(new)
        if updated != rows:
            self.backlog.changed[key] = to_record(updated)


def keeping_earlier(new: list[Row], earlier: list[Row]) -> list[Row]:
    """The rows of a redo, in which each item that failed keeps the features that it had.

    Such a row describes those features and their source, with the new error. It is `ok` again once
    that source is back.
    """
    errors = {row["id"]: row["error"] for row in new if "error" in row}
    if not errors:
        return new
    written = {row["id"] for row in new if "error" not in row}
    whole_error = next(
        (row["error"] for row in new if "error" in row and not _is_segment(row)), None
    )
    kept = {}
    for row in earlier:
        error = errors.get(row["id"], whole_error)
        if error and row["id"] not in written:
            kept[row["id"]] = _with_lists_of(new[0], row) | {"status": "failed", "error": error}
    if not any(map(outputs_of, kept.values())):
        return new
    if not written and whole_error:
        return list(kept.values())
    kept = {key: row for key, row in kept.items() if outputs_of(row)}
    return [row for row in new if row["id"] not in kept] + list(kept.values())


def _with_lists_of(new: Row, row: Row) -> Row:
    row = {key: value for key, value in row.items() if key != "lists"}
    return row | {"lists": new["lists"]} if "lists" in new else row


def _labels_in(row: Row) -> Labels:
    return json.dumps(row["labels"]) if "labels" in row else NO_LABELS


def _is_segment(row: Row) -> bool:
    return "recording" in row


def _status_of(row: Row) -> str:
    return "failed" if "error" in row else "unfinished" if "unfinished" in row else "ok"


def _has_same_audio(recording: Recording, rows: list[Row]) -> bool:
    row = rows[0]
    if part_of(row) != recording.part or not _ends_where_asked(recording, rows):
        return False
    if not (recording.stamp and recording.inode):  # A command, or a source that cannot be read.
        return bool(row["source"] == recording.source)
    is_untouched = [row["stamp"], row.get("inode")] == [[*recording.stamp], [*recording.inode]]
    return is_untouched or recording.has_content_of(row)


def _was_altered(row: Row, stamp: Stamp, inode: Inode) -> bool:
    """Whether a source has other content than it had, and was not merely touched or copied."""
    if not row["stamp"] or stamp[0] != row["stamp"][0]:
        return True
    if "fingerprint" not in row or (list(stamp), list(inode)) == (row["stamp"], row["inode"]):
        return False
    return fingerprint_of(row["source"], stamp[0]) not in (row["fingerprint"], None)


def _ends_where_asked(recording: Recording, rows: Iterable[Row]) -> bool:
    """Whether the features end where a NeMo row's duration, or the lack of one, ends them."""
    stated = recording.selection.stated
    cut_at = [stated.seconds, stated.precision] if stated and stated.cuts else None
    *_, last = rows
    if "cut_at" in last or cut_at is None:
        return last.get("cut_at") == cut_at
    # The whole file was read, which is right if the duration would cut nothing.
    end: float = last["start"] + last["duration"]
    return end < cut_at[0] + max(cut_at[1], 2 / int(last["sample_rate"]))
