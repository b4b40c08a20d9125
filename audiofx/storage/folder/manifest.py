"""The entries of a feature folder's manifest.

The manifest has an entry a line, and an entry describes one item. The entries that one recording
gave are one record: several if it was cut into segments.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from audiofx.storage.folder.ownership import Written
from audiofx.storage.stores import WORK

MANIFEST = "manifest.jsonl"

Entry = dict[str, Any]
Records = dict[str, str]
"""By the recording's id. A record stays JSON text, with tabs between its entries, because that
takes a quarter of the memory."""


def to_record(entries: Iterable[Entry]) -> str:
    return "\t".join(map(json.dumps, entries))


def entries_of(record: str) -> list[Entry]:
    return list(map(parse_entry, record.split("\t")))


def first_entry(record: str) -> Entry:
    return parse_entry(record.partition("\t")[0])


def parse_entry(text: str) -> Entry:
    try:
        entry: Entry = from_json(text, cache_strings="keys")  # in half the time of the json module
    except ValueError:
        entry = json.loads(text)  # Only this takes the lone surrogates of a name that is not UTF-8.
    return entry


def pruning_of(key: str, record: str) -> str:
    """Return the line of a journal that takes a record out of the manifest."""
    archive = first_entry(record).get("archive")
    return to_record([{"id": key, "pruned": True} | ({"archive": archive} if archive else {})])


def recording_of(entry: Entry) -> str:
    """Return the id of the recording that gave an item."""
    return str(entry.get("recording", entry["id"]))


def outputs_of(entry: Entry) -> list[Entry]:
    """Return the parts of an entry that each describe a stored array."""
    if "outputs" in entry:
        return list(entry["outputs"].values())
    return [entry] if "file" in entry else []


def files_of(entries: Iterable[Entry]) -> dict[str, Written]:
    """Return the files that hold these items, by name."""
    return {output["file"]: Written.of(output) for entry in entries for output in outputs_of(entry)}


def stays_inside(name: str) -> bool:
    """Return whether `name` is a plain relative path, and clear of the work folder."""
    parts = name.replace("\\", "/").split("/")
    return (
        not {"", ".", ".."}.intersection(parts)
        and parts[0].casefold() != WORK
        and "\0" not in name
        and not (name[1:2] == ":" and Path(name).drive)
    )
