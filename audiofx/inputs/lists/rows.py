"""The rows of a text list, a table or JSON Lines, each with the meaning of its columns."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from os.path import lexists, splitext
from pathlib import Path
from typing import NamedTuple

from audiofx.audio import AUDIO_EXTENSIONS
from audiofx.errors import InputError
from audiofx.inputs.lists.columns import Columns, columns_of

Line = tuple[int, str]

HEADER_WITHIN = 50
"""How many lines may hold a title and notes above a table's header."""

_COMMENTS = ("#", "//")
_SEPARATORS = "\t,;|"
_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*([{"]|$))')
_ONLY_PATH = columns_of(("path",))


class ListRow(NamedTuple):
    line: int
    cells: Sequence[str]
    columns: Columns
    decimal_comma: bool = False
    json_text: str | None = None
    """The whole line of JSON Lines, whose types the cells have lost."""

    def cell(self, index: int | None) -> str:
        """Empty if the list or the row has no such column."""
        return self.cells[index].strip() if index is not None and index < len(self.cells) else ""


def read_lines(path: Path) -> Iterator[Line]:
    """The numbered lines of a text file, without blank ones."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise UnicodeError
                if not line.isspace():
                    yield number, line.rstrip("\n")
    except UnicodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read the list {path}: {error.strerror}.") from error


def read_rows(path: Path) -> Iterator[ListRow]:
    """The format is told from the content, since lists are often misnamed."""
    lines = read_lines(path)
    head = list(islice(lines, HEADER_WITHIN))
    first = next((text for _, text in head if not text.startswith(_COMMENTS)), "")
    if _JSON_START.match(first):
        return _json_rows(path, chain(head, lines))
    below_audio = False
    for index, (_, text) in enumerate(head):
        for separator in _SEPARATORS:
            header = _split(text.lstrip("# "), separator)
            # In a plain list, a line such as `audio` is a name like those above it.
            is_name = below_audio and sum(map(bool, header)) == 1
            if columns_of(header).path is not None and not is_name:
                return _table_rows(path, chain(head[index + 1 :], lines), header, separator)
        below_audio = below_audio or _is_audio_name(text)
    return _plain_rows(path, chain(head, lines))


def _plain_rows(path: Path, lines: Iterable[Line]) -> Iterator[ListRow]:
    is_table = path.suffix.lower() in (".csv", ".tsv")
    for number, text in lines:
        name = _unquote(text.strip().rstrip(_SEPARATORS))
        if not name or (name.startswith("#") and not lexists(path.parent / name)):
            continue
        has_columns = "\t" in name or (is_table and any(mark in name for mark in _SEPARATORS))
        if has_columns and not lexists(path.parent / name):
            raise InputError(
                f"{path}, line {number}: {text!r:.80} has several columns, but no header names "
                "the one with the audio. Call it 'path'. In Raven, add the measurement Begin Path."
            )
        yield ListRow(number, [name], _ONLY_PATH)


def _json_rows(path: Path, lines: Iterable[Line]) -> Iterator[ListRow]:
    for number, text in lines:
        if text.startswith(_COMMENTS):
            continue
        try:
            record = json.loads(text, parse_float=str)  # A duration's last digit matters.
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, line {number}: {text!r:.60} is not a JSON object. "
                'JSON Lines has one whole object on each line: {"path": "a.wav"}'
            )
        record = _flattened(record)
        values = ["" if value is None else str(value) for value in record.values()]
        yield ListRow(number, values, columns_of(tuple(record)), json_text=text)


def _flattened(record: dict[str, object]) -> dict[str, object]:
    """`{"segment": {"start": 1}}` gives the column `segment.start`."""
    flat: dict[str, object] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner_key}": inner for inner_key, inner in value.items()}
        else:
            flat[key] = value
    return flat


def _table_rows(
    path: Path, lines: Iterator[Line], header: tuple[str, ...], separator: str
) -> Iterator[ListRow]:
    columns = columns_of(header)
    if len(header) == 1:
        yield from _plain_rows(path, lines)
        return
    that_matter = [columns.path, columns.id, *(time.index for time in columns.times.values())]
    for number, text in lines:
        cells = text.split(separator)
        if separator == "\t" and len(cells) == len(header):
            # Common Voice and its like leave the quotes in a sentence unescaped, even unclosed.
            cells = [_unquote(cell.strip()) for cell in cells]
        elif '"' in text:
            whole_row = _with_line_breaks(number, chain([(number, text)], lines))
            try:
                cells = next(
                    csv.reader(whole_row, delimiter=separator, skipinitialspace=True, strict=True)
                )
            except csv.Error as error:
                raise InputError(
                    f"{path}, line {number}: the quotes do not pair up ({error})."
                ) from None
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{path}, line {number} has {len(cells)} cells, but the header has {len(header)}. "
                f"Put quotes around a cell that holds {separator!r}."
            )
        row = ListRow(number, cells, columns, decimal_comma=separator == ";")
        is_comment = text.startswith("#") and len(cells) == 1
        if any(map(row.cell, that_matter)) and not is_comment and tuple(cells) != header:
            yield row


def _with_line_breaks(first: int, lines: Iterable[Line]) -> Iterator[str]:
    """The lines from number `first` on, with the blank ones that a quoted cell may hold."""
    for number, text in lines:
        yield "\n" * (number - first) + text + "\n"
        first = number + 1


def _is_audio_name(text: str) -> bool:
    name = _unquote(text.strip().rstrip(_SEPARATORS))
    return not name.startswith(_COMMENTS) and splitext(name)[1].lower() in AUDIO_EXTENSIONS


def _split(text: str, separator: str) -> tuple[str, ...]:
    """A header's cells, or none if `text` is a path that only reads like one: `audio/`."""
    cells = tuple(_unquote(cell.strip()) for cell in text.split(separator))
    is_other = any(mark in cell for cell in cells for mark in _SEPARATORS) and len(cells) == 1
    is_path = len(cells) == 1 and re.search(r"[./\\]", text)
    return () if is_other or is_path else cells


def _unquote(cell: str) -> str:
    # In `"Stop," he said, "now"` the quotes are the text's own.
    if len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', ""):
        return cell[1:-1].replace('""', '"')
    return cell
