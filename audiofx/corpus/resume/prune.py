"""What `--prune` may delete. In doubt it deletes nothing, and says why."""

import os
from collections.abc import Iterable
from functools import cache

from audiofx.corpus.resume.review import Backlog
from audiofx.errors import warn
from audiofx.inputs.recording import Recording
from audiofx.storage.folder.manifest import Entry


def prunable(backlog: Backlog, inputs: Iterable[Recording]) -> set[str]:
    """The ids whose source is gone, or whose rows have left their lists."""
    return _without_source(backlog.missing) | _without_row(backlog.unlisted, inputs)


def _without_source(missing: dict[str, Entry]) -> set[str]:
    has_entries = cache(_has_entries)
    doubts: dict[str, str] = {}
    for key, entry in missing.items():
        for place in (entry["root"], _nearest_existing(entry["source"])):
            if not has_entries(place):
                doubts.setdefault(key, place)
    if doubts:
        warn(
            f"{len(doubts)} missing not pruned, because {doubts[min(doubts)]} is absent or empty, "
            "as a disk that is not mounted would be. If a subfolder is empty on purpose, delete it."
        )
    return missing.keys() - doubts.keys()


def _without_row(unlisted: dict[str, list[str]], inputs: Iterable[Recording]) -> set[str]:
    """A list that names nothing that exists may be cut off, or read from the wrong folder."""
    unproven = {name for lists in unlisted.values() for name in lists}
    for recording in inputs:
        names = unproven.intersection(recording.lists or ())
        if names and (recording.command or os.path.exists(recording.source)):
            unproven -= names
    doubts = {key for key, lists in unlisted.items() if unproven.intersection(lists)}
    if doubts:
        warn(f"{len(doubts)} not pruned, because {min(unproven)} names no audio that exists.")
    return unlisted.keys() - doubts


def _nearest_existing(path: str) -> str:
    """The path or the folder nearest above it that exists, if only as a link that leads nowhere."""
    while not os.path.lexists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path


def _has_entries(folder: str) -> bool:
    """Hidden ones do not count: a mount point may hold a `.keep` or a `.DS_Store`."""
    try:
        with os.scandir(folder) as entries:
            return any(not entry.name.startswith(".") for entry in entries)
    except OSError:
        return False
