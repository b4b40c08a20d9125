"""A feature folder's list of items.

The rows that one recording gave are one record: several if it was cut into segments. The manifest
has a row a line. Until a run ends, what it has done is in two kinds of file:

- Its journal has a record a line, with tabs between the rows.
- A claims file has a row a line. A worker writes it just before it puts that item's files in
  place, so that they are known as audiofx's own even if the record never reaches the journal.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from audiofx.errors import InputError
from audiofx.storage.atomic import atomic_write
from audiofx.storage.ownership import Written

MANIFEST = "manifest.jsonl"
WORK = ".audiofx"
"""The subfolder for journals, claims, locks and unfinished files."""
CLAIMS_SUFFIX = ".claims"

Row = dict[str, Any]
Records = dict[str, str]
"""By the recording's id. They stay JSON text, which takes a quarter of the memory."""


def to_record(rows: Iterable[Row]) -> str:
    return "\t".join(map(json.dumps, rows))


def rows_of(record: str) -> list[Row]:
    return [json.loads(line) for line in record.split("\t")]


def first_row(record: str) -> Row:
    text = record.partition("\t")[0]
    try:
        row: Row = from_json(text, cache_strings="keys")  # in half the time of the json module
    except ValueError:
        row = json.loads(text)  # Only this takes the lone surrogates of a name that is not UTF-8.
    return row


def recording_of(row: Row) -> str:
    return str(row.get("recording", row["id"]))


def outputs_of(row: Row) -> list[Row]:
    """The parts of a row that each describe a stored array."""
    return list(row["outputs"].values()) if "outputs" in row else [row] if "file" in row else []


def files_of(rows: Iterable[Row]) -> dict[str, Written]:
    """By name."""
    return {output["file"]: Written.of(output) for row in rows for output in outputs_of(row)}


def stays_inside(name: str) -> bool:
    """Whether `name` is a plain relative path, and clear of the work folder."""
    parts = name.replace("\\", "/").split("/")
    return (
        not {"", ".", ".."}.intersection(parts)
        and parts[0].casefold() != WORK
        and "\0" not in name
        and not (name[1:2] == ":" and Path(name).drive)
    )


def journals(folder: Path) -> list[Path]:
    """Oldest first: their names begin with the time."""
    return sorted((folder / WORK).glob("*.journal"))


def claims_files(folder: Path, journal: str = "*") -> list[Path]:
    """Those of one run, or of all. Their names begin with their journal's."""
    return sorted((folder / WORK).glob(f"{journal}-*{CLAIMS_SUFFIX}"))


def read_claims(paths: Iterable[Path]) -> list[Row]:
    return [json.loads(text) for path in paths for _, text in _read(path, unfinished=True)]


def read_records(folder: Path) -> Records:
    """The manifest, brought up to date by the journals and claims of unfinished runs."""
    # A journal is deleted only once the manifest holds it, so this order needs no lock.
    runs = [
        (read_claims(claims_files(folder, path.name)), dict(_read(path, unfinished=True)))
        for path in journals(folder)
    ]
    records: Records = {}
    segments: dict[str, list[str]] = {}
    for key, text in _read(folder / MANIFEST, unfinished=False):
        if records.setdefault(key, text) is not text:
            segments.setdefault(key, [records[key]]).append(text)
    records.update((key, "\t".join(rows)) for key, rows in segments.items())
    for claims, journal in runs:
        records.update(journal)
        _add_claims(records, claims, folder)
    return records


def read_rows(folder: Path) -> Iterator[Row]:
    """The rows of `read_records`. Those of a finished folder are parsed once, and not all held."""
    if journals(folder):
        return (row for record in read_records(folder).values() for row in rows_of(record))
    path = folder / MANIFEST
    return (_parsed(text, path, number) for number, text in _lines(path, unfinished=False))


def write_manifest(folder: Path, records: Records) -> None:
    with atomic_write(folder / MANIFEST, drafts=folder / WORK, sync=True) as file:
        for key in sorted(records):
            file.write(records[key].replace("\t", "\n").encode() + b"\n")


def _add_claims(records: Records, claims: list[Row], folder: Path) -> None:
    """Give an `unfinished` row to each item that has a file in place and no record of it."""
    by_recording: dict[str, list[Row]] = {}
    for claim in claims:
        by_recording.setdefault(recording_of(claim), []).append(claim)
    for key, claimed in by_recording.items():
        rows = {row["id"]: row for row in rows_of(records[key])} if key in records else {}
        for claim in claimed:
            if row := _unfinished_row(claim, rows.get(claim["id"]), folder):
                rows[claim["id"]] = row
                records[key] = ""
        if records.get(key) == "":
            records[key] = to_record(rows.values())


def _unfinished_row(claim: Row, recorded: Row | None, folder: Path) -> Row | None:
    """None if the claim was recorded, or never carried out."""
    if recorded and (recorded["stamp"], files_of([recorded])) == (
        claim["stamp"],
        files_of([claim]),
    ):
        return None
    in_place = [Written.of(output).is_in(folder) for output in outputs_of(claim)]
    if not any(in_place):
        return None
    # Of several outputs, the later ones may still be the earlier files.
    earlier_outputs = outputs_of(recorded) if recorded else []
    for output, earlier, is_new in zip(outputs_of(claim), earlier_outputs, in_place, strict=False):
        if not is_new:
            output.clear()
            output.update(earlier)
    return claim | {"status": "unfinished", "unfinished": True}


def _read(path: Path, unfinished: bool) -> Iterator[tuple[str, str]]:
    """Each line with its recording's id."""
    for number, text in _lines(path, unfinished):
        yield recording_of(_parsed(text, path, number)), text


def _lines(path: Path, unfinished: bool) -> Iterator[tuple[int, str]]:
    """Each line with its number.

    An `unfinished` file is not synced, so a line of it may be cut short or be zeros. Such a line is
    left out, and its work is done again.
    """
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(file, 1):
                if not (text := line.strip()):
                    continue
                if unfinished and (not line.endswith("\n") or "\0" in line):
                    continue
                yield number, text
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _parsed(record: str, path: Path, number: int) -> Row:
    """The first row of a line."""
    try:
        row = first_row(record)
        recording_of(row)
    except (ValueError, KeyError, AttributeError) as error:
        raise InputError(
            f"{path}, line {number} is damaged. Delete that line, and a rerun redoes its item."
        ) from error
    return row
