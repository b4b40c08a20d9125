"""The names of a result's columns."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

MAX_NAMED_COLUMNS = 1 << 16


class ColumnGroup(NamedTuple):
    """Neighbouring columns of one origin: `<stem><suffix>`, or `<stem>_<index><suffix>`."""

    stem: str
    width: int
    suffix: str = ""

    @property
    def title(self) -> str:
        """The group's name, which is also the column's if there is only one."""
        return self.stem + self.suffix

    def numbered(self, index: int) -> str:
        """Return the name of the group's column at `index`."""
        return f"{self.stem}_{index}{self.suffix}"

    def names(self) -> list[str]:
        return [self.title] if self.width == 1 else list(map(self.numbered, range(self.width)))


Columns = tuple[ColumnGroup, ...]


def column_names(columns: Columns) -> list[str] | None:
    """Return a name for each column, or None if there are no columns or too many."""
    if not 0 < sum(group.width for group in columns) <= MAX_NAMED_COLUMNS:
        return None
    return [name for group in columns for name in group.names()]


def column_groups(names: Sequence[str]) -> Columns:
    """Return the groups that a flat list of names was made from."""
    groups = []
    start = 0
    while start < len(names):
        groups.append(_group_at(names, start))
        start += groups[-1].width
    return tuple(groups)


def _group_at(names: Sequence[str], start: int) -> ColumnGroup:
    """Return the longest group whose names begin at `start`."""
    name = names[start]
    # A stage's own name may hold `_0` too, so the index is the one that the next names count up.
    for zero in re.finditer(r"_0(?=_|$)", name):
        group = ColumnGroup(name[: zero.start()], 1, name[zero.end() :])
        width = 1
        while start + width < len(names) and names[start + width] == group.numbered(width):
            width += 1
        if width > 1:
            return group._replace(width=width)
    return ColumnGroup(name, 1)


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
