"""Each recording's id: unique whatever the letter case, and the same from run to run."""

import hashlib
import os
import posixpath
from collections.abc import Iterable

from audiofx.corpus.inputs import Recording
from audiofx.errors import UsageError, warn
from audiofx.storage.manifest import Records, first_row, stays_inside

Origin = str | tuple[str, float, float | None]


def assign_ids(found: Iterable[Recording], records: Records) -> list[Recording]:
    """Settle the ids, and drop the second mention of a source that no list names."""
    recorded: dict[Origin, str] = {}
    owners: dict[str, str] = {}
    for key, record in records.items():
        row = first_row(record)
        recorded[_origin(row["source"], row.get("span"))] = key
        owners[key.casefold()] = row["source"]

    recordings = _distinct(found)
    taken: dict[str, Recording] = {}
    new, renamed = [], []
    for recording in recordings:
        if recording.listed:
            _take(recording, taken)
    for recording in (recording for recording in recordings if not recording.listed):
        known = recorded.get(_origin(recording.source, recording.span))
        if known and known.casefold() not in taken:
            recording.id = known
            _take(recording, taken)
        else:
            new.append(recording)
    for recording in new:
        suffix = _span_suffix(recording)
        plain = posixpath.splitext(recording.id)[0] + suffix
        collides = plain.casefold() in taken or _kept_from(recording, owners.get(plain.casefold()))
        recording.id = recording.id + suffix if collides else plain
        if collides:
            renamed.append(recording)
            if _kept_from(recording, owner := owners.get(recording.id.casefold())):
                raise _repeated(recording, str(owner))
        _take(recording, taken)
    if renamed:
        more = f" So do {len(renamed) - 1} more." if len(renamed) > 1 else ""
        text = f"{renamed[0].source} would share its id, so it keeps its extension: "
        warn(f"{text}'{renamed[0].id}'.{more}")
    return recordings


def shard_of(item_id: str, count: int) -> int:
    digest = hashlib.sha256(item_id.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8]) % count


def _distinct(found: Iterable[Recording]) -> list[Recording]:
    distinct: dict[object, Recording] = {}
    for index, recording in enumerate(found):
        key = index if recording.listed else _origin(recording.source, recording.span)
        distinct.setdefault(key, recording)
    return list(distinct.values())


def _origin(source: str, span: list[float | None] | None) -> Origin:
    return (source, span[0] or 0.0, span[1]) if span else source


def _span_suffix(recording: Recording) -> str:
    """Its start and end in milliseconds."""
    if not recording.span:
        return ""
    end = round(1000 * (recording.start + recording.duration)) if recording.duration else "end"
    return f"/{round(1000 * recording.start)}-{end}"


def _kept_from(recording: Recording, owner: str | None) -> bool:
    """An earlier run's source keeps its id, unless this is that file in a new place."""
    if owner is None or owner == recording.source:
        return False
    return os.path.basename(owner) != os.path.basename(recording.source) or os.path.lexists(owner)


def _take(recording: Recording, taken: dict[str, Recording]) -> None:
    if not stays_inside(recording.id):
        raise UsageError(
            f"{recording.listed or recording.source}: the id {recording.id!r} is not a path inside "
            "the output folder. Give it one with no leading '/' and no empty, '.' or '..' part."
        )
    if (other := taken.setdefault(recording.id.casefold(), recording)) is not recording:
        raise _repeated(recording, other.listed or other.source)


def _repeated(recording: Recording, other: str) -> UsageError:
    return UsageError(
        f"{recording.listed or recording.source} repeats the id '{recording.id}' of {other}. "
        "Ids must differ by more than letter case: give each its own, in a list."
    )
