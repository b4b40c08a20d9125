"""Collects the errors that tests measure, and prints them after the run as the docs' tables."""

from collections import defaultdict

import pytest

TABLES = defaultdict(lambda: defaultdict(dict))


@pytest.fixture
def measured():
    """`measured(table, row, column, error)` keeps a cell's largest error, and returns `error`."""

    def record(table, row, column, error):
        cells = TABLES[table][row]
        cells[column] = max(error, cells.get(column, 0))
        return error

    return record


def pytest_terminal_summary(terminalreporter):
    for title, rows in TABLES.items():
        terminalreporter.section(title)
        columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
        terminalreporter.line(f"| | {' | '.join(columns)} |")
        for row, cells in sorted(rows.items()):
            errors = [f"{cells[name]:.1e}" if name in cells else "" for name in columns]
            terminalreporter.line(f"| `{row}` | {' | '.join(errors).replace('e-0', 'e-')} |")
