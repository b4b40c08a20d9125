"""What a folder already holds, and so what is left to do."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from audiofx.config import differences
from audiofx.corpus.inputs import Recording
from audiofx.storage.folder import Folder
from audiofx.storage.manifest import Records, Row, outputs_of, rows_of, to_record
from audiofx.storage.metadata import Metadata


@dataclass
class Backlog:
    todo: list[Recording] = field(default_factory=list)
    up_to_date: int = 0
    changed: Records = field(default_factory=dict)
    """Records whose source has gone, or come back."""
    missing: dict[str, str] = field(default_factory=dict)
    """The root of each recording whose source is gone, by id."""

    def prunable(self) -> set[str]:
        """An absent or empty root may be a disk that is not mounted."""
        present = set(filter(_has_entries, set(self.missing.values())))
        return {key for key, root in self.missing.items() if root in present}


def setting_changes(old: Metadata, new: Metadata) -> list[str]:
    """How the settings in two headers differ, a line for each key."""
    config = old["config"]
    asked = new["config"]["audio"]["sample_rate"]
    if config["audio"]["sample_rate"] is None and (
        asked == "native" or {*old["rates"]} <= {str(asked)}
    ):
        # Naming the rate that the features have anyway changes none of them.
        config = config | {"audio": config["audio"] | {"sample_rate": asked}}
    return differences(config, new["config"]) + [
        f"{stage}.weights: sha256 {old['weights'][stage][:12]} != {digest[:12]}"
        for stage, digest in new["weights"].items()
        if old["weights"].get(stage, digest) != digest
    ]


def take_stock(
    recordings: list[Recording], others: Iterable[str], records: Records, folder: Folder, redo: bool
) -> Backlog:
    """Sort out this run's recordings, and look after the `others` that only earlier runs had."""
    backlog = Backlog()
    for recording in recordings:
        gone = False
        if not recording.command:
            recording.stamp, gone = _stamp(recording.source)
        rows = rows_of(records[recording.id]) if recording.id in records else []
        if gone and rows and rows[0]["source"] == recording.source and outputs_of(rows[0]):
            _mark(backlog, recording.id, rows, gone=True)
        elif rows and not redo and _is_current(recording, rows, folder):
            _mark(backlog, recording.id, rows, gone=False)
            backlog.up_to_date += 1
        else:
            backlog.todo.append(recording)
    for key in others:
        rows = rows_of(records[key])
        if rows[0]["root"]:  # A command has none.
            stamp, gone = _stamp(rows[0]["source"])
            if gone or (stamp and list(stamp) == rows[0]["stamp"]):
                _mark(backlog, key, rows, gone)
    return backlog


def _stamp(source: str) -> tuple[tuple[int, int] | None, bool]:
    """A file's size and modification time if they can be read, and whether it is gone."""
    try:
        status = os.stat(source)
    except (OSError, ValueError) as error:
        return None, isinstance(error, FileNotFoundError | NotADirectoryError)
    return (status.st_size, status.st_mtime_ns), False


def _is_current(recording: Recording, rows: list[Row], folder: Folder) -> bool:
    first = rows[0]
    return (
        (first["source"], first.get("span")) == (recording.source, recording.span)
        and first["stamp"] == (recording.stamp and list(recording.stamp))
        and all(
            "error" not in row
            and all(folder.holds(each["file"], each["file_size"]) for each in outputs_of(row))
            for row in rows
        )
    )


def _mark(backlog: Backlog, key: str, rows: list[Row], gone: bool) -> None:
    if gone:
        backlog.missing[key] = rows[0]["root"]
    if gone != (rows[0]["status"] == "missing"):
        for row in rows:
            row["status"] = "missing" if gone else "failed" if "error" in row else "ok"
        backlog.changed[key] = to_record(rows)


def _has_entries(folder: str) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except OSError:
        return False
