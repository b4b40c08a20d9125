"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from audiofx.errors import OutputError

DRAFT_SUFFIX = ".audiofx-draft"


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into an OutputError."""
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has all that it wants.
    except OSError as error:
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a place that is writable and has room."
        ) from error


def open_draft(folder: Path) -> BinaryIO:
    """A new hidden file, to be renamed when it is whole."""
    path = folder / f".{os.urandom(8).hex()}{DRAFT_SUFFIX}"
    try:
        return path.open("x+b")
    except FileNotFoundError:
        folder.mkdir(parents=True, exist_ok=True)
        return path.open("x+b")


def commit(draft: BinaryIO, path: Path) -> None:
    draft.close()
    try:
        Path(draft.name).replace(path)
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        Path(draft.name).replace(path)


def discard(draft: BinaryIO) -> None:
    # Closing flushes, which fails again on a full disk.
    with suppress(OSError):
        draft.close()
    Path(draft.name).unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Fail before the work, not after it."""
    with writing(path):
        discard(open_draft(path.parent))


@contextmanager
def atomic_write(path: str | Path, drafts: Path | None = None) -> Iterator[BinaryIO]:
    """A binary file that takes the name `path` once the block ends without an error.

    Until then it is hidden in the same folder, or in `drafts`.
    """
    path = Path(path)
    with writing(path):
        draft = open_draft(drafts or path.parent)
        try:
            yield draft
            commit(draft, path)
        except BaseException:
            discard(draft)
            raise
