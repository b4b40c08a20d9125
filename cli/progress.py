"""The progress bar of an extraction."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from audiofx.cli.display import is_terminal, stderr
from audiofx.corpus.progress import Progress, Watcher

REDRAW_SECONDS = 0.2


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Watcher]:
    """It appears only on a terminal, and only for work that lasts long enough to be seen."""
    with ExitStack() as resources:
        yield _Bar(resources).update if is_terminal() and not quiet else lambda _: None


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:,.1f} h"


def status(state: Progress, elapsed: float) -> str:
    parts = [f"{state.files:,}/{state.total_files:,} files"] if state.total_files > 1 else []
    parts += [f"{span(state.seconds)} of audio", f"{state.seconds / elapsed:,.0f}x"]
    if 0 < state.done <= state.total:
        parts.append(f"{span(elapsed * (state.total / state.done - 1))} left")
    return "  ".join(parts)


class _Bar:
    """Redrawn by its caller, not by a thread, so that workers can be forked safely."""

    def __init__(self, resources: ExitStack) -> None:
        self._resources = resources
        self._began: float | None = None
        self._drawn_at = 0.0
        self._live: Any = None

    def update(self, state: Progress) -> None:
        now = time.monotonic()
        if self._began is None:
            self._began = self._drawn_at = now
        if now - self._drawn_at < REDRAW_SECONDS:
            return
        self._drawn_at = now
        self._draw(state, now - self._began)

    def _draw(self, state: Progress, elapsed: float) -> None:
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        if self._live is None:
            live = Live(console=stderr(), auto_refresh=False, transient=True, redirect_stdout=False)
            self._live = self._resources.enter_context(live)
        line = Table.grid(padding=(0, 2))
        line.add_column()
        line.add_column(no_wrap=True)
        bar = ProgressBar(state.total or None, state.done, width=12)
        line.add_row(bar, status(state, elapsed))
        self._live.update(line, refresh=True)
