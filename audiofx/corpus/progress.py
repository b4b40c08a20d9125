"""How far a run has come."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Progress:
    total_files: int
    total: float
    """The work, in any unit that is known beforehand, such as bytes of source. 0 if unknown."""
    files: int = 0
    done: float = 0
    seconds: float = 0
    """Of audio."""


Watcher = Callable[[Progress], None]
"""Called often, and in the thread that started the run."""
