"""The times and the channel that a row of a list selects."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from audiofx.audio.options import MAX_CHANNELS
from audiofx.audio.selection import LEAST_SAMPLE_NUMBER, WHOLE, Selection, StatedDuration
from audiofx.errors import InputError
from audiofx.inputs.lists.columns import TimeUnit
from audiofx.inputs.lists.rows import ListRow

Notify = Callable[[str, str], None]
"""Takes the name of a column whose cell is not used, and a warning to give once for it."""

_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d*)?)")
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")
_SECONDS_IN = {"milliseconds": Decimal("0.001"), "minutes": Decimal(60)}
_CHANNEL_WORDS = {"a": 0, "l": 0, "left": 0, "b": 1, "r": 1, "right": 1}
_LEAST_RATE = 100
"""A span this many times its stated duration is not in seconds."""


class _Time(NamedTuple):
    value: Decimal
    """In samples, or else in seconds. Its exponent is that of the last digit written."""
    unit: TimeUnit
    precision: Decimal


def selection_of(row: ListRow, where: str, notify: Notify) -> Selection:
    columns = row.columns
    if not columns.times and columns.channel is None:
        return WHOLE
    times = {role: time for role in columns.times if (time := _time(row, role, where, notify))}
    if "file_offset" in times and {"start", "end"} <= times.keys():
        # Raven counts its begin and end through all the files that were open together.
        length = times["end"].value - times["start"].value
        offset = times["file_offset"]
        times = {"start": offset, "end": offset._replace(value=offset.value + length)}
    selection = _span(times, where, cuts=columns.dialect == "nemo")
    return selection._replace(channel=_channel(row, where, notify))


def _span(times: dict[str, _Time], where: str, cuts: bool) -> Selection:
    start, end, duration = (times.get(role) for role in ("start", "end", "duration"))
    if not (start or end):
        if not duration:
            return WHOLE
        if duration.unit == "samples":
            return Selection(stated_samples=int(duration.value) or None)
        # A duration of 0 stands for one that is not known.
        stated = StatedDuration(float(duration.value), float(duration.precision), cuts)
        return Selection(stated=stated) if stated.seconds else WHOLE
    used = [time for time in (start, end or duration) if time]
    in_samples = any(time.unit == "samples" for time in used)
    if in_samples and any(time.unit != "samples" for time in used):
        raise InputError(
            f"{where} mixes samples with another unit of time. "
            "Name the unit of both columns, as in start_sample and end_sample."
        )
    is_bare_number = end and end.unit == "unnamed" and end.value >= LEAST_SAMPLE_NUMBER
    if start and start.unit == "milliseconds" and is_bare_number:
        raise InputError(f"{where}: the start is in milliseconds. Name the end's unit: end_ms.")
    first = start.value if start else Decimal(0)
    length = end.value - first if end else duration.value if duration else None
    if length is not None and length <= 0:
        raise InputError(f"{where}: the segment must end after its start, {float(first):g}.")
    is_assumed = all(time.unit == "unnamed" and time.value % 1 == 0 for time in used)
    if is_assumed and end and duration and length and _counts_samples(length, duration):
        in_samples, is_assumed = True, False
    seconds = None if length is None else round(float(length), 9)
    return Selection(float(first), seconds, in_samples, unit_is_assumed=is_assumed)


def _counts_samples(length: Decimal, duration: _Time) -> bool:
    """SpeechBrain's `start` and `stop` are samples, beside a `duration` in seconds."""
    if duration.unit == "samples" or not duration.value:
        return False
    could_be_milliseconds = abs(length / 1000 - duration.value) <= duration.precision
    return length > _LEAST_RATE * duration.value and not could_be_milliseconds


def _time(row: ListRow, role: str, where: str, notify: Notify) -> _Time | None:
    column = row.columns.times[role]
    name, typed = row.columns.names[column.index], row.cell(column.index)
    if not typed:
        return None
    text = "".join(typed.removesuffix("s").split())
    if column.unit == "samples" and re.fullmatch(r"\d{1,3}([,.]\d{3})+", text):
        text = re.sub(r"\D", "", text)
    if _GROUPED.fullmatch(text) and not row.decimal_comma:
        raise InputError(
            f"{where}: {name} '{typed}' could be {text.replace(',', '.')} or "
            f"{text.replace(',', '')}. Write it with a decimal point and no comma."
        )
    # Of two marks the last is the decimal one.
    if text.rfind(",") > text.rfind("."):
        text = text.replace(".", "").replace(",", ".")
    text = text.replace(",", "")
    if _NUMBER.fullmatch(text) and len(text) < 28 and Decimal(text) < 10**15:
        unit = "seconds" if column.unit == "unnamed" and typed.endswith("s") else column.unit
        scale = _SECONDS_IN.get(unit, Decimal(1))
        return _Time(Decimal(text) * scale, unit, _last_digit(text) * scale)
    if (clock := _CLOCK.fullmatch(text)) and len(text) < 28:
        seconds = 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + Decimal(clock[3])
        return _Time(seconds, "seconds", _last_digit(clock[3]))
    problem = (
        f"{where}: {name} is {typed!r:.40}, but should be seconds from 0, as in 90.5 or 1:30.5."
    )
    if not column.is_loose:
        raise InputError(problem)
    notify(name, f"{problem} Such cells are not used.")
    return None


def _last_digit(number: str) -> Decimal:
    """What one unit of it is worth: 0.01 for `3.10`."""
    return Decimal(10) ** min(0, int(Decimal(number).as_tuple().exponent))


def _channel(row: ListRow, where: str, notify: Notify) -> int | None:
    """Counted from 0."""
    index = row.columns.channel
    if index is None or not (typed := row.cell(index)):
        return None
    if typed.lower() in _CHANNEL_WORDS:
        return _CHANNEL_WORDS[typed.lower()]
    lowest = 1 if row.columns.dialect == "raven" else 0
    # A table with an empty cell has been through floats, and JSON may hold a list of one.
    number = re.fullmatch(r"\[?(\d{1,3})(?:[.,]0*)?\]?", typed, re.ASCII)
    if number and 0 <= int(number[1]) - lowest < MAX_CHANNELS:
        return int(number[1]) - lowest
    name = row.columns.names[index]
    notify(
        name,
        f"{where}: {name} is {typed!r:.40}, which is no channel of the audio. Such cells are not "
        f"used. A channel is a number from {lowest}, A or B, or left or right.",
    )
    return None
