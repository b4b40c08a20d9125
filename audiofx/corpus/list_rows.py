"""The rows of a text list, a table or JSON Lines, with their columns under audiofx's names."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from os.path import lexists
from pathlib import Path
from typing import NamedTuple

from audiofx.errors import InputError

Line = tuple[int, str]

HEADER_WITHIN = 50
"""How many lines may hold a title and notes above a table's header."""

_COMMENTS = ("#", "//")
_SEPARATORS = "\t,;|"
_PATH_COLUMNS = (
    *("audiofilepath", "audiopath", "audiofile", "wavpath", "wavfilename", "path", "filepath"),
    *("audio", "wav", "file", "filename", "source"),
)
_ID_COLUMNS = ("id", "uttid", "utteranceid", "segmentid")
_TIME_COLUMN = re.compile(r"(start|begin|offset|end|stop|duration)(?:time)?(s|secs?|seconds|ms)?")
_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*([{"]|$))')
_TIME_ROLES = {"begin": "start", "offset": "start", "stop": "end"}


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """The cells that are not empty, of: path, id, start, end, duration, and start_ms and so on."""
    decimal_comma: bool = False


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


def read_rows(path: Path) -> Iterator[Row]:
    """The format is told from the content, since lists are often misnamed."""
    lines = read_lines(path)
    head = list(islice(lines, HEADER_WITHIN))
    first = next((text for _, text in head if not text.startswith(_COMMENTS)), "")
    if _JSON_START.match(first):
        return _json_rows(path, chain(head, lines))
    for index, (_, text) in enumerate(head):
        for separator in _SEPARATORS:
            header = _split(text.lstrip("# "), separator)
            if "path" in _roles(header):
                return _table_rows(path, chain(head[index + 1 :], lines), header, separator)
    return _plain_rows(path, chain(head, lines))


def _plain_rows(path: Path, lines: Iterable[Line]) -> Iterator[Row]:
    is_table = path.suffix.lower() in (".csv", ".tsv")
    for number, text in lines:
        name = _unquote(text.strip().rstrip(_SEPARATORS))
        if not name or (name.startswith("#") and not lexists(path.parent / name)):
            continue
        has_columns = "\t" in name or (is_table and any(mark in name for mark in _SEPARATORS))
        if has_columns and not lexists(path.parent / name):
            raise InputError(
                f"{path}, line {number}: {text!r:.80} has several columns, but no header names "
                "the one with the audio. Call it 'path'."
            )
        yield Row(number, {"path": name})


def _json_rows(path: Path, lines: Iterable[Line]) -> Iterator[Row]:
    for number, text in lines:
        if text.startswith(_COMMENTS):
            continue
        try:
            record = json.loads(text)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, line {number}: {text!r:.60} is not a JSON object. "
                'JSON Lines has one whole object on each line: {"path": "a.wav"}'
            )
        values = ["" if value is None else str(value) for value in record.values()]
        yield Row(number, _pick(values, _roles(tuple(record))))


def _table_rows(
    path: Path, lines: Iterator[Line], header: tuple[str, ...], separator: str
) -> Iterator[Row]:
    roles = _roles(header)
    if len(header) == 1:
        yield from _plain_rows(path, lines)
        return
    for number, text in lines:
        cells = text.split(separator)
        if separator == "\t" and len(cells) == len(header):
            # Common Voice and its like leave the quotes in a sentence unescaped, even unclosed.
            cells = [_unquote(cell.strip()) for cell in cells]
        elif '"' in text:
            whole_row = chain([text], (more for _, more in lines))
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
        picked = _pick(cells, roles)
        if picked and not (text.startswith("#") and len(cells) == 1) and tuple(cells) != header:
            yield Row(number, picked, decimal_comma=separator == ";")


@lru_cache(maxsize=64)
def _roles(header: tuple[str, ...]) -> dict[str, int]:
    """The index of each column that matters. `File Path` and `file_path` are one name."""
    names = [re.sub(r"[\W_]", "", name.lower()) for name in header]
    roles = {}
    for role, choices in (("path", _PATH_COLUMNS), ("id", _ID_COLUMNS)):
        if best := next((choice for choice in choices if choice in names), None):
            roles[role] = names.index(best)
    if {"id", "source", "status", "samples"}.issubset(names):
        roles["path"] = names.index("source")  # in audiofx's manifest, `file` holds the features
    for index, name in enumerate(names):
        if match := _TIME_COLUMN.fullmatch(name):
            role = _TIME_ROLES.get(match[1], match[1])
            roles.setdefault(f"{role}_ms" if match[2] == "ms" else role, index)
    return roles


def _pick(cells: list[str], roles: dict[str, int]) -> dict[str, str]:
    present = ((role, cells[index].strip()) for role, index in roles.items() if index < len(cells))
    return {role: cell for role, cell in present if cell}


def _split(text: str, separator: str) -> tuple[str, ...]:
    """A header's cells, or none if `text` is a path that only reads like one: `audio/`."""
    cells = tuple(_unquote(cell.strip()) for cell in text.split(separator))
    is_other = any(mark in cell for cell in cells for mark in _SEPARATORS) and len(cells) == 1
    is_path = len(cells) == 1 and re.search(r"[./\\]", text)
    return () if is_other or is_path else cells


def _unquote(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] == '"':
        return cell[1:-1].replace('""', '"')
    return cell
