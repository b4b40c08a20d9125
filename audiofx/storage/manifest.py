"""A feature folder's list of items.

The rows that one recording gave are one record: several if it was cut into segments. A journal
has a record a line, with tabs between its rows. The manifest has a row a line.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from audiofx.errors import InputError
from audiofx.storage.atomic import atomic_write

MANIFEST = "manifest.jsonl"
WORK = ".audiofx"
"""The subfolder for journals, locks and unfinished files."""

Row = dict[str, Any]
Records = dict[str, str]
"""By the recording's id. They stay JSON text, which takes a quarter of the memory."""


def to_record(rows: Iterable[Row]) -> str:
    return "\t".join(map(json.dumps, rows))


def rows_of(record: str) -> list[Row]:
    return [json.loads(line) for line in record.split("\t")]


def first_row(record: str) -> Row:
    row: Row = json.loads(record.partition("\t")[0])
    return row


def recording_of(row: Row) -> str:
    return str(row.get("recording", row["id"]))


def outputs_of(row: Row) -> list[Row]:
    """The parts of a row that each describe a stored array."""
    return list(row["outputs"].values()) if "outputs" in row else [row] if "file" in row else []


def files_of(record: str) -> set[str]:
    return {output["file"] for row in rows_of(record) for output in outputs_of(row)}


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


def read_records(folder: Path) -> Records:
    """The manifest, brought up to date by the journals of unfinished runs."""
    # A journal is deleted only once the manifest holds it, so this order needs no lock.
    recent = {key: text for path in journals(folder) for key, text in _read(path, whole=True)}
    records: Records = {}
    segments: dict[str, list[str]] = {}
    for key, text in _read(folder / MANIFEST, whole=False):
        if records.setdefault(key, text) is not text:
            segments.setdefault(key, [records[key]]).append(text)
    records.update((key, "\t".join(rows)) for key, rows in segments.items())
    records.update(recent)
    return records


def write_manifest(folder: Path, records: Records) -> None:
    with atomic_write(folder / MANIFEST, drafts=folder / WORK) as file:
        for key in sorted(records):
            file.write(records[key].replace("\t", "\n").encode() + b"\n")


def _read(path: Path, whole: bool) -> Iterator[tuple[str, str]]:
    """With `whole`, a last line that its writer did not finish is left out."""
    number = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):  # noqa: B007
                if (text := line.strip()) and (line.endswith("\n") or not whole):
                    yield recording_of(first_row(text)), text
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, AttributeError) as error:
        raise InputError(
            f"{path}, line {number} is damaged. Delete that line, and a rerun redoes its item."
        ) from error
