"""A feature folder's list of items.

The entries that one recording gave are one record: several if it was cut into segments. The
manifest has an entry a line. Until a run ends, what it has done is in two kinds of file:

- Its journal has a record a line, with tabs between the entries.
- A claims file has an entry a line. A worker writes it just before it puts that item's files in
  place, so that they are known as audiofx's own even if the record never reaches the journal.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from audiofx.errors import InputError
from audiofx.storage.atomic import atomic_write
from audiofx.storage.folder.ownership import Written

MANIFEST = "manifest.jsonl"
WORK = ".audiofx"
"""The subfolder for journals, claims, locks and unfinished files."""
CLAIMS_SUFFIX = ".claims"

Entry = dict[str, Any]
Records = dict[str, str]
"""By the recording's id. They stay JSON text, which takes a quarter of the memory."""


def to_record(entries: Iterable[Entry]) -> str:
    return "\t".join(map(json.dumps, entries))


def entries_of(record: str) -> list[Entry]:
    return [json.loads(line) for line in record.split("\t")]


def first_entry(record: str) -> Entry:
    text = record.partition("\t")[0]
    try:
        entry: Entry = from_json(text, cache_strings="keys")  # in half the time of the json module
    except ValueError:
        entry = json.loads(text)  # Only this takes the lone surrogates of a name that is not UTF-8.
    return entry


def recording_of(entry: Entry) -> str:
    return str(entry.get("recording", entry["id"]))


def outputs_of(entry: Entry) -> list[Entry]:
    """The parts of an entry that each describe a stored array."""
    return (
        list(entry["outputs"].values())
        if "outputs" in entry
        else [entry]
        if "file" in entry
        else []
    )


def files_of(entries: Iterable[Entry]) -> dict[str, Written]:
    """By name."""
    return {output["file"]: Written.of(output) for entry in entries for output in outputs_of(entry)}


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


def read_claims(paths: Iterable[Path]) -> list[Entry]:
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
    records.update((key, "\t".join(entries)) for key, entries in segments.items())
    for claims, journal in runs:
        records.update(journal)
        _add_claims(records, claims, folder)
    return records


def read_entries(folder: Path) -> Iterator[Entry]:
    """The entries of `read_records`. A finished folder's are parsed once, and not all held."""
    if journals(folder):
        return (entry for record in read_records(folder).values() for entry in entries_of(record))
    path = folder / MANIFEST
    return (_parsed(text, path, number) for number, text in _lines(path, unfinished=False))


def write_manifest(folder: Path, records: Records) -> None:
    with atomic_write(folder / MANIFEST, drafts=folder / WORK, sync=True) as file:
        for key in sorted(records):
            file.write(records[key].replace("\t", "\n").encode() + b"\n")


def _add_claims(records: Records, claims: list[Entry], folder: Path) -> None:
    """Give an `unfinished` entry to each item that has a file in place and no record of it."""
    by_recording: dict[str, list[Entry]] = {}
    for claim in claims:
        by_recording.setdefault(recording_of(claim), []).append(claim)
    for key, claimed in by_recording.items():
        entries = (
            {entry["id"]: entry for entry in entries_of(records[key])} if key in records else {}
        )
        for claim in claimed:
            if entry := _unfinished_entry(claim, entries.get(claim["id"]), folder):
                entries[claim["id"]] = entry
                records[key] = ""
        if records.get(key) == "":
            records[key] = to_record(entries.values())


def _unfinished_entry(claim: Entry, recorded: Entry | None, folder: Path) -> Entry | None:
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


def _parsed(record: str, path: Path, number: int) -> Entry:
    """The first entry of a line."""
    try:
        entry = first_entry(record)
        recording_of(entry)
    except (ValueError, KeyError, AttributeError) as error:
        raise InputError(
            f"{path}, line {number} is damaged. Delete that line, and a rerun redoes its item."
        ) from error
    return entry
