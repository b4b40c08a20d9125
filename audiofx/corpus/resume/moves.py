"""A project that was moved or copied together with its feature folder."""

import os
from pathlib import Path

from audiofx.storage.folder.manifest import Records, entries_of, to_record


def with_lists_moved(records: Records, old_folder: Path, new_folder: Path) -> Records:
    """Return the records whose lists have moved with the folder, naming those in the new place."""
    moved: dict[str, str] = {}
    changed: Records = {}
    for key, record in records.items():
        entries = entries_of(record)
        lists = entries[0].get("lists", [])
        for name in lists:
            if name not in moved:
                candidate = os.path.normpath(new_folder / os.path.relpath(name, old_folder))
                moved[name] = candidate if os.path.isfile(candidate) else name
        if (renamed := sorted({moved[name] for name in lists})) != lists:
            changed[key] = to_record([entry | {"lists": renamed} for entry in entries])
    return changed
