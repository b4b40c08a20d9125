"""The names of a result's columns."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

MAX_NAMED_COLUMNS = 1 << 16


class ColumnGroup(NamedTuple):
    """Neighbouring columns of one origin: `<stem><suffix>`, or `<stem>_<index><suffix>`."""

    stem: str
    width: int
    suffix: str = ""

    def names(self) -> list[str]:
        if self.width == 1:
            return [self.stem + self.suffix]
        return [f"{self.stem}_{index}{self.suffix}" for index in range(self.width)]


Columns = tuple[ColumnGroup, ...]


def column_names(columns: Columns) -> list[str] | None:
    """Return a name for each column, or None if there are no columns or too many."""
    if not 0 < sum(group.width for group in columns) <= MAX_NAMED_COLUMNS:
        return None
    return [name for group in columns for name in group.names()]


def suffixed(columns: Columns, suffixes: Iterable[str]) -> Columns:
    """Return all the columns with the first suffix, then all with the second, and so on."""
    return tuple(
        group._replace(suffix=group.suffix + suffix) for suffix in suffixes for group in columns
    )


def joined_columns(inputs: Mapping[str, Columns]) -> Columns:
    """Return the columns of stages side by side. Names that clash begin with their stage's."""
    uses = Counter((group.stem, group.suffix) for columns in inputs.values() for group in columns)
    joined = []
    for stage, columns in inputs.items():
        clashes = any(uses[group.stem, group.suffix] > 1 for group in columns)
        for group in columns:
            stem = f"{stage}_{group.stem}" if clashes and group.stem != stage else group.stem
            joined.append(group._replace(stem=stem))
    return tuple(joined)
