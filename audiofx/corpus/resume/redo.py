"""What a folder keeps when extracting a recording again fails."""

from audiofx.storage.folder.manifest import Entry, outputs_of


def keeping_earlier(new: list[Entry], earlier: list[Entry]) -> list[Entry]:
    """Return the entries of a redo, in which each item that failed keeps the features that it had.

    Such an entry describes those features and their source, with the new error. It is `ok` again
    once that source is back.
    """
    errors = {entry["id"]: entry["error"] for entry in new if "error" in entry}
    if not errors:
        return new
    written = {entry["id"] for entry in new if "error" not in entry}
    whole_error = next(
        (entry["error"] for entry in new if "error" in entry and not _is_segment(entry)), None
    )
    kept = {}
    for entry in earlier:
        error = errors.get(entry["id"], whole_error)
        if error and entry["id"] not in written:
            kept[entry["id"]] = _with_lists_of(new[0], entry) | {"status": "failed", "error": error}
    if not any(map(outputs_of, kept.values())):
        return new
    if not written and whole_error:
        return list(kept.values())
    kept = {key: entry for key, entry in kept.items() if outputs_of(entry)}
    return [entry for entry in new if entry["id"] not in kept] + list(kept.values())


def _with_lists_of(new: Entry, entry: Entry) -> Entry:
    entry = {key: value for key, value in entry.items() if key != "lists"}
    return entry | {"lists": new["lists"]} if "lists" in new else entry


def _is_segment(entry: Entry) -> bool:
    return "recording" in entry
