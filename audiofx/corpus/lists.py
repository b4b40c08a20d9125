"""Lists of audio: plain text, CSV, TSV, JSON Lines, and Kaldi's wav.scp with its segments."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from audiofx.corpus.list_rows import Row, read_lines, read_rows
from audiofx.errors import InputError, UsageError

_SUFFIXES = {".txt", ".lst", ".list", ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".scp", ".xlsx"}
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d*)?)")
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")


class Entry(NamedTuple):
    """One item of a list."""

    source: str
    """An absolute path or, if `command`, shell text that writes audio to its standard output."""
    id: str | None
    start: float
    duration: float | None
    """None means to the end."""
    command: bool
    line: int


def is_list(path: str | os.PathLike[str]) -> bool:
    """Told by the extension, so that a text file named .wav fails as the audio it claims to be."""
    return Path(path).suffix.lower() in _SUFFIXES and not os.path.isdir(path)


def read_list(path: str | os.PathLike[str], allow_commands: bool = False) -> Iterator[Entry]:
    """The entries in order, read as they are needed. Ids are as written, and may repeat."""
    path = Path(path)
    if path.suffix.lower() != ".scp":
        return _listed(path)
    recordings = _kaldi_recordings(path, allow_commands)
    segments = path.with_name("segments")
    if path.name.lower() == "wav.scp" and segments.exists():
        return _kaldi_segments(segments, recordings)
    return recordings


def _listed(path: Path) -> Iterator[Entry]:
    folder = str(path.absolute().parent)
    clips = f"{folder}/clips" if Path(folder, "clips").is_dir() else None
    for row in read_rows(path):
        where = f"{path}, line {row.line}"
        if not (name := row.cells.get("path")):
            raise InputError(f"{where} names no audio. Give it a 'path', or remove it.")
        source = _absolute(name, folder)
        if clips and "/" not in name and not os.path.lexists(source):
            source = _absolute(name, clips)  # Common Voice
        yield Entry(source, row.cells.get("id"), *_span(row, where), False, row.line)


def _kaldi_recordings(path: Path, allow_commands: bool) -> Iterator[Entry]:
    folder = str(Path.cwd())
    for number, text in read_lines(path):
        fields = text.strip().split(maxsplit=1)
        if len(fields) < 2:
            raise InputError(f"{path}, line {number}: expected an id and a path, not {text!r:.60}.")
        name, target = fields
        if not target.endswith("|"):
            yield Entry(_absolute(target, folder), name, 0.0, None, False, number)
        elif allow_commands:
            yield Entry(target[:-1].rstrip(), name, 0.0, None, True, number)
        else:
            raise UsageError(
                f"{path}, line {number} is a shell command: {target!r:.80}. "
                "If you trust this list, pass --allow-commands."
            )


def _kaldi_segments(path: Path, recordings: Iterator[Entry]) -> Iterator[Entry]:
    by_id: dict[str | None, Entry] = {}
    for recording in recordings:
        if by_id.setdefault(recording.id, recording) is not recording:
            raise InputError(
                f"{path.with_name('wav.scp')}, line {recording.line} repeats the id "
                f"'{recording.id}'. Give each recording its own."
            )
    for number, text in read_lines(path):
        where = f"{path}, line {number}"
        if len(fields := text.split()) != 4:
            raise InputError(f"{where}: expected 'id recording start end', not {text!r:.60}.")
        name, recording_id, start, end = fields
        if recording_id not in by_id:
            raise InputError(f"{where}: the recording '{recording_id}' is not in wav.scp.")
        to_the_end = re.fullmatch(r"-1(\.0*)?", end)
        times = {"start": start} if to_the_end else {"start": start, "end": end}
        offset, duration = _span(Row(number, times), where)
        yield by_id[recording_id]._replace(id=name, start=offset, duration=duration, line=number)


def _absolute(name: str, folder: str) -> str:
    # os.path, because pathlib would take most of the time on a million rows.
    source = os.path.join(folder, os.path.expanduser(name))
    if "\\" in name and not os.path.lexists(source):
        return _absolute(name.replace("\\", "/"), folder)
    # Behind a link, `..` is not the folder that the text suggests.
    return os.path.realpath(source) if "../" in source else os.path.normpath(source)


def _span(row: Row, where: str) -> tuple[float, float | None]:
    """The start and duration. Without a start, a duration only describes the file, rounded."""
    start, end = _seconds(row, "start", where), _seconds(row, "end", where)
    if end is not None:
        duration: float | None = round(end - (start or 0), 9)
    else:
        duration = None if start is None else _seconds(row, "duration", where)
    if duration is not None and duration <= 0:
        raise InputError(f"{where}: the segment must end after its start, {start or 0:g} s.")
    return start or 0.0, duration


def _seconds(row: Row, column: str, where: str) -> float | None:
    typed = row.cells.get(column) or row.cells.get(f"{column}_ms")
    if typed is None:
        return None
    text = "".join(typed.removesuffix("s").split())
    if _GROUPED.fullmatch(text) and not row.decimal_comma:
        raise InputError(
            f"{where}: {column} '{typed}' could be {text.replace(',', '.')} or "
            f"{text.replace(',', '')}. Write it with a decimal point and no comma."
        )
    # Of two marks the last is the decimal one.
    if text.rfind(",") > text.rfind("."):
        text = text.replace(".", "").replace(",", ".")
    text = text.replace(",", "")
    if _NUMBER.fullmatch(text):
        return float(text) / (1 if column in row.cells else 1000)
    if clock := _CLOCK.fullmatch(text):
        return 3600 * float(clock[1] or 0) + 60 * float(clock[2]) + float(clock[3])
    raise InputError(
        f"{where}: {column} is {typed!r:.40}, but should be seconds from 0, as in 90.5 or 1:30.5."
    )
