"""A feature folder's records: its manifest, brought up to date by the runs that are not in it yet.

Until a run is folded into the manifest, what it has done is in two kinds of file:

- Its journal has a record a line. A store that cannot append holds it in numbered parts.
- A claims file has an entry a line. A worker writes it just before it puts those items' files in
  place, so that they are known as audiofx's own even if the record never reaches the journal.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from audiofx.errors import InputError
from audiofx.storage.folder.manifest import (
    MANIFEST,
    Entry,
    Records,
    entries_of,
    files_of,
    first_entry,
    outputs_of,
    recording_of,
    to_record,
)
from audiofx.storage.folder.ownership import Written
from audiofx.storage.stores import WORK, Store

CLAIMS_SUFFIX = ".claims"
PART_SUFFIX = ".part"
HEARTBEAT_SUFFIX = ".alive"
_RUN_FILE = re.compile(r"(?P<run>.+\.journal)(|-\w+\.claims|-\d+\.part|\.alive)")

Kind = Literal["manifest", "journal", "claims"]
NumberedLine = tuple[int, str]
ParsedLine = tuple[Entry, str]
"""A line's first entry, and its text."""
Parser = Callable[[Kind, str, Iterable[NumberedLine]], Iterable[ParsedLine]]
"""Takes a file's kind, its location and its lines."""


@dataclass
class RunFiles:
    """What one run has in the work folder, by their names in the store."""

    name: str
    """That of its journal, which begins with the time at which the run did."""
    journal: list[str] = field(default_factory=list)
    claims: list[str] = field(default_factory=list)
    heartbeat: str | None = None


def unfolded_runs(store: Store) -> list[RunFiles]:
    """Return the runs that are under way or were cut short, oldest first."""
    runs: dict[str, RunFiles] = {}
    for name in sorted(store.names_in(WORK)):
        if not (match := _RUN_FILE.fullmatch(name)):
            continue
        run = runs.setdefault(match["run"], RunFiles(match["run"]))
        if name.endswith(HEARTBEAT_SUFFIX):
            run.heartbeat = f"{WORK}/{name}"
        else:
            (run.claims if name.endswith(CLAIMS_SUFFIX) else run.journal).append(f"{WORK}/{name}")
    return list(runs.values())


def parse_lines(_: Kind, location: str, lines: Iterable[NumberedLine]) -> Iterator[ParsedLine]:
    for number, text in lines:
        try:
            entry = first_entry(text)
            recording_of(entry)
        except (ValueError, KeyError, AttributeError) as error:
            raise InputError(
                f"{location}, line {number} is damaged. "
                "Delete that line, and a rerun redoes its item."
            ) from error
        yield entry, text


def read_records(
    store: Store, runs: list[RunFiles] | None = None, parse: Parser = parse_lines
) -> Records:
    """Return every record, or those of the lines that `parse` passes on."""

    def keyed_lines(kind: Kind, names: list[str]) -> Iterator[tuple[str, str]]:
        for name in names:
            yield from keyed(parse(kind, store.locate(name), _lines(store, name)))

    # Claims are deleted only once the journal holds them, and a journal only once the manifest
    # does. So reading in this order needs no lock.
    changes = [
        (list(keyed_lines("claims", run.claims)), list(keyed_lines("journal", run.journal)))
        for run in (unfolded_runs(store) if runs is None else runs)
    ]
    records: Records = {}
    replay(records, "manifest", keyed_lines("manifest", [MANIFEST]), store)
    for claims, journal in changes:
        replay(records, "journal", journal, store)
        replay(records, "claims", claims, store)
    return records


def read_entries(store: Store) -> Iterator[Entry]:
    """Yield every entry. Those of a finished folder are parsed once, and not all held."""
    if runs := unfolded_runs(store):
        records = read_records(store, runs).values()
        return (entry for record in records for entry in entries_of(record))
    lines = parse_lines("manifest", store.locate(MANIFEST), _lines(store, MANIFEST))
    return (entry for entry, _ in lines)


def read_claims(store: Store) -> list[Entry]:
    """Return the claims of all runs."""
    names = (name for run in unfolded_runs(store) for name in run.claims)
    return [first_entry(text) for name in names for _, text in _lines(store, name)]


def keyed(lines: Iterable[ParsedLine]) -> Iterator[tuple[str, str]]:
    """Yield each line's text after its recording's id. That of a pruning is empty."""
    return ((recording_of(entry), "" if "pruned" in entry else text) for entry, text in lines)


def replay(records: Records, kind: Kind, lines: Iterable[tuple[str, str]], store: Store) -> None:
    """Change `records` as the keyed lines of one kind of file say."""
    if kind == "manifest":
        _add_entries(records, lines)
    elif kind == "claims":
        _add_claims(records, lines, store)
    else:
        for key, text in lines:
            if text:
                records[key] = text
            else:
                records.pop(key, None)


def _add_entries(records: Records, lines: Iterable[tuple[str, str]]) -> None:
    segments: dict[str, list[str]] = {}
    for key, text in lines:
        if records.setdefault(key, text) is not text:
            segments.setdefault(key, [records[key]]).append(text)
    records.update((key, "\t".join(texts)) for key, texts in segments.items())


def _add_claims(records: Records, lines: Iterable[tuple[str, str]], store: Store) -> None:
    """Give an `unfinished` entry to each item that has a file in place and no record of it."""
    by_recording: dict[str, list[Entry]] = {}
    for key, text in lines:
        by_recording.setdefault(key, []).append(first_entry(text))
    for key, claims in by_recording.items():
        recorded = entries_of(records[key]) if key in records else []
        entries = {entry["id"]: entry for entry in recorded}
        has_changed = False
        for claim in claims:
            if entry := _unfinished_entry(claim, entries.get(claim["id"]), store):
                entries[claim["id"]], has_changed = entry, True
        if has_changed:
            records[key] = to_record(entries.values())


def _unfinished_entry(claim: Entry, recorded: Entry | None, store: Store) -> Entry | None:
    """Return the entry for a claim, unless it was recorded or never carried out."""
    has_its_files = recorded and files_of([recorded]) == files_of([claim])
    if recorded and has_its_files and recorded["stamp"] == claim["stamp"]:
        return None
    in_place = [Written.of(output).is_in(store) for output in outputs_of(claim)]
    if not any(in_place):
        return None
    # Of several outputs, the later ones may still be the earlier files.
    earlier_outputs = outputs_of(recorded) if recorded else []
    for output, earlier, is_new in zip(outputs_of(claim), earlier_outputs, in_place, strict=False):
        if not is_new:
            output.clear()
            output.update(earlier)
    return claim | {"status": "unfinished", "unfinished": True}


def _lines(store: Store, name: str) -> Iterator[NumberedLine]:
    """Yield the lines of a file, if it exists.

    Only the manifest is synced, so a line of any other file may be cut short or be zeros. Such a
    line is left out, and its work is done again.
    """
    is_synced = name == MANIFEST
    try:
        with io.TextIOWrapper(store.open(name), "utf-8-sig", "replace") as file:
            for number, line in enumerate(file, 1):
                is_whole = is_synced or (line.endswith("\n") and "\0" not in line)
                if is_whole and (text := line.strip()):
                    yield number, text
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"Cannot read {store.locate(name)}: {error.strerror}.") from error
