"""A folder's features, an item a file."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from audiofx.errors import AudioFxError
from audiofx.storage.atomic import commit, discard, open_draft, writing
from audiofx.storage.collect import Tensor
from audiofx.storage.fingerprint import fingerprint
from audiofx.storage.folder.manifest import (
    CLAIMS_SUFFIX,
    WORK,
    Entry,
    claims_files,
    files_of,
    read_claims,
)
from audiofx.storage.folder.ownership import Written, has_same_values, is_copy, is_cut_short
from audiofx.storage.writers import write_item


class ForeignFile(AudioFxError):
    """An item's name is taken by a file that audiofx did not write."""


@dataclass(frozen=True)
class Destination:
    """What a worker must know of the folder, and of the run that holds it."""

    folder: Path
    format: str
    subfolders: tuple[str, ...]
    """What begins the file names of each output."""
    journal: str
    """The name of the run's journal."""
    after_crash: bool
    """Another run has not ended, so a power cut may have lost its claims."""
    has_unclaimed_files: bool
    """0.1.0 wrote no claims, so an interrupted run of it left files that no entry names."""


class FileWriter:
    """Writes each item's outputs to files of their own, and never over anyone else's file."""

    def __init__(self, destination: Destination) -> None:
        self._to = destination
        self._folder, self._work = str(destination.folder), str(destination.folder / WORK)
        self._claims: BinaryIO | None = None
        self._claims_pending = False

    def add(
        self,
        entry: Entry,
        outputs: Sequence[tuple[Tensor, Entry]],
        earlier: Mapping[str, Written],
    ) -> None:
        """Write an item. Each tensor comes with the part of `entry` that is to say where it is."""
        drafts: dict[str, BinaryIO] = {}
        try:
            for subfolder, (tensor, place) in zip(self._to.subfolders, outputs, strict=True):
                name = f"{subfolder}{entry['id']}.{self._to.format}"
                with writing(path := f"{self._folder}/{name}"):
                    draft = drafts[path] = open_draft(self._work)
                    write_item(draft, self._to.format, entry["id"], tensor)
                    size = draft.tell()
                    place.update(file=name, file_size=size)
                    place["file_fingerprint"] = fingerprint(draft, size)
                    draft.close()
                    if os.path.lexists(path):
                        self._check_is_ours(path, draft.name, Written.of(place), earlier.get(name))
            self._put_in_place(entry, drafts)
        except BaseException:
            for draft in drafts.values():
                discard(draft)
            raise

    def finish(self) -> str | None:
        """Returns the claims file, if it is of no more use once the items' entries are recorded."""
        return self._claims.name if self._claims and not self._claims_pending else None

    def close(self) -> None:
        if self._claims:
            self._claims.close()

    def _put_in_place(self, entry: Entry, drafts: Mapping[str, BinaryIO]) -> None:
        with writing(self._to.folder):
            if self._claims is None:
                name = f"{self._to.journal}-{os.urandom(8).hex()}{CLAIMS_SUFFIX}"
                self._claims = open(f"{self._work}/{name}", "xb", buffering=0)  # noqa: SIM115
            line = f"{json.dumps(entry)}\n".encode()
            while line:
                line = line[self._claims.write(line) :]
        was_pending, self._claims_pending = self._claims_pending, True
        for path, draft in drafts.items():
            with writing(path):
                commit(draft, path)
        self._claims_pending = was_pending

    def _check_is_ours(self, path: str, draft: str, new: Written, recorded: Written | None) -> None:
        to = self._to
        is_ours = (
            (recorded and recorded.is_in(to.folder))
            or (recorded and is_cut_short(path, draft, recorded.size))
            or is_copy(path, draft)
            or any(claimed.is_in(to.folder) for claimed in self._claimed.get(new.name, ()))
            or (to.after_crash and is_cut_short(path, draft, new.size))
            or (to.has_unclaimed_files and has_same_values(path, draft, to.format))
        )
        if not is_ours:
            whose = "was changed after audiofx wrote it" if recorded else "is not audiofx's"
            raise ForeignFile(
                f"{path} {whose}, so it was not replaced. Move it away, or choose another folder."
            )

    @cached_property
    def _claimed(self) -> dict[str, list[Written]]:
        """By name, the files of other workers, such as one that died with this batch."""
        claimed: dict[str, list[Written]] = {}
        for claim in read_claims(claims_files(self._to.folder)):
            for name, written in files_of([claim]).items():
                claimed.setdefault(name, []).append(written)
        return claimed
