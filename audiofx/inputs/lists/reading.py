"""Lists of audio: plain text, CSV, TSV, JSON Lines, and Kaldi's wav.scp with its segments."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from audiofx.audio.selection import Selection
from audiofx.errors import InputError, UsageError, warn
from audiofx.inputs.lists.cells import Notify, selection_of
from audiofx.inputs.lists.columns import columns_of
from audiofx.inputs.lists.labels import NO_LABELS, Labels, labels_of
from audiofx.inputs.lists.rows import ListRow, read_lines, read_rows

_SUFFIXES = {".txt", ".lst", ".list", ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".scp", ".xlsx"}
_KALDI_WHOLE = Selection(from_kaldi=True)
_SEGMENT_COLUMNS = columns_of(("start", "end", "channel"))


class Listed(NamedTuple):
    """One item of a list."""

    source: str
    """An absolute path or, if `command`, shell text that writes audio to its standard output."""
    id: str | None
    selection: Selection
    command: bool
    line: int
    labels: Labels = NO_LABELS


def is_list(path: str | os.PathLike[str]) -> bool:
    """Told by the extension, so that a text file named .wav fails as the audio it claims to be."""
    return Path(path).suffix.lower() in _SUFFIXES and not os.path.isdir(path)


def read_list(path: str | os.PathLike[str], allow_commands: bool = False) -> Iterator[Listed]:
    """The entries in order, read as they are needed. Ids are as written, and may repeat."""
    path = Path(path)
    if path.suffix.lower() != ".scp":
        return _listed(path)
    recordings = kaldi_recordings(path, allow_commands)
    return recordings if (own := items_file(path)) == path else _kaldi_segments(own, recordings)


def items_file(path: Path) -> Path:
    """The file whose lines are a list's items: Kaldi's `segments` if that lies beside it."""
    segments = path.with_name("segments")
    return segments if path.name.lower() == "wav.scp" and segments.exists() else path


def _listed(path: Path) -> Iterator[Listed]:
    folder = str(path.absolute().parent)
    clips = f"{folder}/clips" if Path(folder, "clips").is_dir() else None
    notify = _once_a_column()
    for row in _raven_selections(path, read_rows(path)):
        where = f"{path}, line {row.line}"
        if _is_augmented_copy(row):
            notify("augment", f"{path}: its augmented copies are left out. --augment makes them.")
            continue
        if not (name := row.cell(row.columns.path)):
            raise InputError(f"{where} names no audio. Give it a 'path', or remove it.")
        source = _absolute(name, folder)
        if clips and "/" not in name and not os.path.lexists(source):
            source = _absolute(name, clips)  # Common Voice
        for column in row.columns.unread:
            notify(
                column,
                f"{path}: the column {column!r:.60} may be a time or a channel, but is not used "
                "as one: it is a label. If it should be, call it start, end, duration or channel.",
            )
        item_id = row.cell(row.columns.id) or None
        unused: dict[str, str] = {}
        selection = selection_of(row, where, unused.__setitem__)
        for column, warning in unused.items():
            notify(column, warning)
        yield Listed(source, item_id, selection, False, row.line, labels_of(row, unused))


def _is_augmented_copy(row: ListRow) -> bool:
    """As an input, such a row of a manifest would give plain features under a copy's id."""
    text = row.json_text or ""
    return (
        row.columns.dialect == "manifest" and '"augment"' in text and "augment" in json.loads(text)
    )


def _raven_selections(path: Path, rows: Iterator[ListRow]) -> Iterator[ListRow]:
    """Of a Raven table, each selection once, though it has a row for each view. Other rows pass."""
    seen: set[tuple[str, ...]] = set()
    files: set[str] = set()
    for row in rows:
        columns = row.columns
        if columns.dialect == "raven":
            files.add(row.cell(columns.path))
            if len(files) > 1 and "file_offset" not in columns.times:
                raise InputError(
                    f"{path}, line {row.line}: Raven's times run on through several files. "
                    "Add the measurement 'File Offset (s)' to the table."
                )
            places = columns.path, columns.channel, *(time.index for time in columns.times.values())
            selection_number = row.cell(0)
            if (key := (selection_number, *map(row.cell, places))) in seen:
                continue
            seen.add(key)
            if row.cell(columns.end_path) not in ("", row.cell(columns.path)):
                warn(
                    f"{path}, line {row.line}: the selection runs on into another file. "
                    "Only its part in the first is used."
                )
        yield row


def _once_a_column() -> Notify:
    told: set[str] = set()

    def notify(column: str, warning: str) -> None:
        if column not in told:
            told.add(column)
            warn(warning)

    return notify


def kaldi_recordings(path: Path, allow_commands: bool) -> Iterator[Listed]:
    """The entries of a wav.scp itself, whether or not `segments` lies beside it."""
    folder = str(Path.cwd())
    for number, text in read_lines(path):
        fields = text.strip().split(maxsplit=1)
        if len(fields) < 2:
            raise InputError(f"{path}, line {number}: expected an id and a path, not {text!r:.60}.")
        name, target = fields
        if not target.endswith("|"):
            yield Listed(_absolute(target, folder), name, _KALDI_WHOLE, False, number)
        elif allow_commands:
            yield Listed(target[:-1].rstrip(), name, _KALDI_WHOLE, True, number)
        else:
            raise UsageError(
                f"{path}, line {number} is a shell command: {target!r:.80}. "
                "If you trust this list, pass --allow-commands."
            )


def _kaldi_segments(path: Path, recordings: Iterator[Listed]) -> Iterator[Listed]:
    by_id: dict[str | None, Listed] = {}
    for recording in recordings:
        if by_id.setdefault(recording.id, recording) is not recording:
            raise InputError(
                f"{path.with_name('wav.scp')}, line {recording.line} repeats the id "
                f"'{recording.id}'. Give each recording its own."
            )
    notify = _once_a_column()
    for number, text in read_lines(path):
        where = f"{path}, line {number}"
        if len(fields := text.split()) not in (4, 5):
            raise InputError(
                f"{where}: expected 'id recording start end', and perhaps a channel, "
                f"not {text!r:.60}."
            )
        name, recording_id, start, end, *channel = fields
        if recording_id not in by_id:
            raise InputError(f"{where}: the recording '{recording_id}' is not in wav.scp.")
        to_the_end = re.fullmatch(r"-1(\.0*)?", end)
        row = ListRow(number, [start, "" if to_the_end else end, *channel], _SEGMENT_COLUMNS)
        selection = selection_of(row, where, notify)._replace(from_kaldi=True)
        yield by_id[recording_id]._replace(id=name, selection=selection, line=number)


def _absolute(name: str, folder: str) -> str:
    # os.path, because pathlib would take most of the time on a million rows.
    source = os.path.join(folder, os.path.expanduser(name))
    if "\\" in name and not os.path.lexists(source):
        return _absolute(name.replace("\\", "/"), folder)
    # Behind a link, `..` is not the folder that the text suggests.
    return os.path.realpath(source) if "../" in source else os.path.normpath(source)
