"""What the columns of a list mean, going by their names."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

TimeUnit = Literal["unnamed", "seconds", "milliseconds", "minutes", "samples"]

_PATH_NAMES = (
    *("audiofilepath", "audiopath", "audiofile", "wavpath", "wavfilename", "path", "filepath"),
    *("audio", "wav", "file", "filename", "source"),
)
_ID_NAMES = ("id", "uttid", "utteranceid", "segmentid")
_CHANNEL_NAME = re.compile(r"(audio)?(channel|chan|ch)(id|index|idx|no|number|selector)?")

_ROLES = {
    **dict.fromkeys(("start", "begin", "beg", "onset"), "start"),
    **dict.fromkeys(("end", "stop", "finish"), "end"),
    **dict.fromkeys(("duration", "dur"), "duration"),
    "offset": "offset",
}
_LOOSE_ROLES = {
    **dict.fromkeys(("from", "tmin", "xmin", "stime", "st", "in"), "start"),
    **dict.fromkeys(("to", "tmax", "xmax", "etime", "et", "fin", "out"), "end"),
    **dict.fromkeys(("length", "len", "num", "n"), "duration"),
}
"""These words are times only beside a column that goes with them."""
_UNITS: dict[str, TimeUnit] = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "seconds"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "milliseconds"),
    **dict.fromkeys(("min", "mins", "minutes"), "minutes"),
    **dict.fromkeys(("sample", "samples", "smp"), "samples"),
}
_FILLERS = "segment|seg|clip|utterance|utt|event|chunk|region|audio|timestamp|time|index|idx|in|t"
_UNIT_WORDS = "|".join(_UNITS)
_TIME_NAME = re.compile(
    rf"(?:{_FILLERS})*(?P<before>samples?)?(?P<word>{'|'.join([*_ROLES, *_LOOSE_ROLES])})"
    rf"(?:{_FILLERS})*(?P<after>{_UNIT_WORDS})?(?:index|idx)?"
)
_SUSPECT_WORDS = {*_ROLES, "time", "timestamp", "tmin", "tmax", "t0", "t1", "channel", "chan", "ch"}
_SUSPECT_NAMES = ("from", "to", "stime", "etime", "side", "track", "span", "interval")
_SUSPECT_PARTS = re.compile(r"start|onset|offset|begin|duration")


class TimeColumn(NamedTuple):
    index: int  # type: ignore[assignment]
    unit: TimeUnit
    is_loose: bool
    """Its name may mean something else, so a cell that is no time is not an error."""


class Columns(NamedTuple):
    """Where each column that matters lies."""

    names: tuple[str, ...]
    path: int | None
    id: int | None
    channel: int | None
    times: dict[str, TimeColumn]
    """Of `start`, `end` and `duration`; in a Raven table also `file_offset`."""
    read: frozenset[int]
    """All those that say which audio the item is. The others are its labels."""
    unread: tuple[str, ...]
    """The names of other columns that may be times or channels."""
    dialect: Literal["plain", "nemo", "raven", "manifest"]
    end_path: int | None = None
    """The file in which a Raven selection ends."""


@lru_cache(maxsize=64)
def columns_of(header: tuple[str, ...]) -> Columns:
    """`File Path` and `file_path` are one name."""
    names = [re.sub(r"[\W_]", "", name.lower()) for name in header]

    def first_of(*choices: str) -> int | None:
        return next((names.index(choice) for choice in choices if choice in names), None)

    path, item_id = first_of(*_PATH_NAMES), first_of(*_ID_NAMES)
    channel = next((i for i, name in enumerate(names) if _CHANNEL_NAME.fullmatch(name)), None)
    times = _time_columns(names)

    def read_with(*paths: int | None) -> frozenset[int]:
        places = (*paths, item_id, channel, *(column.index for column in times.values()))
        return frozenset(index for index in places if index is not None)

    if "begintimes" in names and first_of("beginpath", "beginfile", "view") is not None:
        if (offset := first_of("fileoffsets")) is not None:
            times["file_offset"] = TimeColumn(offset, "seconds", False)
        raven_path = first_of("beginpath", "beginfile", *_PATH_NAMES)
        end_path = first_of("endpath" if first_of("beginpath") is not None else "endfile")
        read = read_with(raven_path, end_path)
        return Columns(header, raven_path, item_id, channel, times, read, (), "raven", end_path)
    if {"id", "source", "status", "stamp"}.issubset(names) or {"status", "samples"} < {*names}:
        # audiofx's own manifest, in which `file` holds the features
        source = first_of("source", *_PATH_NAMES)
        return Columns(header, source, item_id, channel, times, read_with(source), (), "manifest")
    read = read_with(path)
    unread = tuple(name for i, name in enumerate(header) if i not in read and _is_suspect(name))
    is_nemo = path is not None and names[path] == "audiofilepath"
    return Columns(
        header, path, item_id, channel, times, read, unread, "nemo" if is_nemo else "plain"
    )


def _time_columns(names: list[str]) -> dict[str, TimeColumn]:
    found: dict[str, TimeColumn] = {}
    loose: dict[str, TimeColumn] = {}
    has_onset = False
    # The plainest name wins: `start` over `clip_start`.
    for index, name in sorted(enumerate(names), key=lambda column: _plainness(column[1])):
        if not (match := _TIME_NAME.fullmatch(name)):
            continue
        word, unit = match["word"], _UNITS.get(match["before"] or match["after"], "unnamed")
        has_onset = has_onset or word == "onset"
        if word in _ROLES:
            found.setdefault(_ROLES[word], TimeColumn(index, unit, word == "onset"))
        elif unit == "samples" or word not in ("num", "n"):
            loose.setdefault(_LOOSE_ROLES[word], TimeColumn(index, unit, True))
    # An offset is where an event ends if it has an onset, and otherwise where it starts.
    if offset := found.pop("offset", None):
        found.setdefault("end" if has_onset else "start", offset._replace(is_loose=has_onset))
    if "start" not in found and "start" in loose and {"end", "duration"} & {*found, *loose}:
        found["start"] = loose["start"]
    loose_ends = [role for role in ("end", "duration") if role in loose]
    if loose_ends and "start" in found and not {"end", "duration"} & found.keys():
        found[loose_ends[0]] = loose[loose_ends[0]]
    return found


def _plainness(name: str) -> tuple[bool, bool]:
    """Sorts first the names with no word before the role's, and of those the ones in seconds."""
    match = _TIME_NAME.fullmatch(name)
    if not match:
        return True, True
    return match.start("word") > 0, _UNITS.get(match["after"], "seconds") != "seconds"


def _is_suspect(name: str) -> bool:
    words = re.findall(r"[a-z]+\d?|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    is_bare = name.strip().lower() in _SUSPECT_NAMES
    return is_bare or bool(
        _SUSPECT_WORDS.intersection(words) or _SUSPECT_PARTS.search(name.lower())
    )
