"""A project that was moved or copied together with its feature folder."""

import os
from pathlib import Path

from audiofx.storage.manifest import Records, rows_of, to_record


def with_lists_moved(records: Records, old_folder: Path, new_folder: Path) -> Records:
    """Return the records whose lists have moved with the folder, naming those in the new place."""
    moved: dict[str, str] = {}
    changed: Records = {}
    for key, record in records.items():
        rows = rows_of(record)
        lists = rows[0].get("lists", [])
        for name in lists:
            if name not in moved:
                candidate = os.path.normpath(new_folder / os.path.relpath(name, old_folder))
                moved[name] = candidate if os.path.isfile(candidate) else name
        if (renamed := sorted({moved[name] for name in lists})) != lists:
            changed[key] = to_record([row | {"lists": renamed} for row in rows])
    return changed
