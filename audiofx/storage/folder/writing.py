"""One run's hold on a feature folder.

Each run appends to a journal of its own, and holds that journal's lock for as long as it lives.
At its end it folds all journals into the manifest. The last run to leave also clears away what
killed runs left.
"""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from audiofx.errors import InputError, UsageError
from audiofx.storage.atomic import DRAFT_SUFFIX, atomic_write, writing
from audiofx.storage.folder.item_files import Destination
from audiofx.storage.folder.manifest import (
    CLAIMS_SUFFIX,
    MANIFEST,
    WORK,
    Records,
    claims_files,
    entries_of,
    files_of,
    journals,
    outputs_of,
    read_records,
    stays_inside,
    write_manifest,
)
from audiofx.storage.folder.ownership import Written
from audiofx.storage.folder.shards import repack, shards_in
from audiofx.storage.formats import ALL_FORMATS
from audiofx.storage.metadata import DamagedMetadata, Metadata, encode, read_metadata
from audiofx.storage.stored import HEADER
from audiofx.storage.writers import scp_lines

CONFIG = "config.yaml"
SCP = "feats.scp"


class LostHeader(InputError):
    """The folder is audiofx's, but its header is gone or cannot be read."""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._work = path / WORK
        self._journal = self._work / f"{time.time_ns():020}-{os.urandom(4).hex()}.journal"
        self._alive = _lock_of(self._journal)

    def header(self) -> Metadata | None:
        """None for a new folder. Refuses one where a file of the user's would be replaced."""
        if self.path.is_file():
            raise UsageError(f"{self.path} is a file, but the output must be a folder.")
        # The header is written first, so it is read last: another run may be starting.
        taken = [name for name in (HEADER, CONFIG, MANIFEST) if os.path.lexists(self.path / name)]
        with suppress(DamagedMetadata):
            if header := read_metadata(self.path / HEADER):
                return header
        if not taken:
            return None
        if self._work.is_dir() or (HEADER in taken and self._has_our_manifest()):
            raise LostHeader(f"{self.path / HEADER} is lost or damaged.")
        raise self._refusal(taken[0])

    def check_indexes(self, old: Metadata | None, new: Metadata) -> None:
        """Refuse to write Kaldi's index where the user has one."""
        for name in set(_indexes(new)) - set(_indexes(old) if old else ()):
            if os.path.lexists(self.path / name) and not self._is_our_index(name):
                raise self._refusal(name)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs from starting or ending."""
        with writing(self.path):
            self._work.mkdir(parents=True, exist_ok=True)
            with FileLock(self._work / "folder.lock"):
                yield

    def clear(self, header: Metadata) -> None:
        """Remove all that audiofx wrote, and nothing else. Needs the lock."""
        if any(map(_is_alive, journals(self.path))):
            raise UsageError(f"Another run is writing to {self.path}. Let it end first.")
        for record in read_records(self.path).values():
            self._remove_ours(files_of(entries_of(record)).values())
        self._remove([*shards_in(self.path, subfolders_of(header)), *_indexes(header), MANIFEST])
        for journal in journals(self.path):
            self._empty(journal)

    def begin(self, header: Metadata, config: str) -> Destination:
        """Needs the lock."""
        self._header = header
        self._format: str = header["config"]["output"]["format"]
        self._replace(HEADER, encode(header))
        self._replace(CONFIG, config.encode())
        after_crash = bool(journals(self.path))
        self._alive.acquire()
        self._journal.touch()
        return Destination(
            self.path,
            self._format,
            subfolders_of(header),
            self._journal.name,
            after_crash,
            has_unclaimed_files=header["begun_by"] == "0.1.0",
        )

    def add_rate(self, sample_rate: int, outputs: Metadata) -> None:
        with self.locked():
            header = self.header() or self._header
            header["rates"][str(sample_rate)] = outputs
            self._replace(HEADER, encode(header))

    def record(self, records: Records, previous: Records, claims: str | None = None) -> None:
        """Journal `records`. Remove the files that only `previous` had, and their `claims`."""
        with writing(self.path):
            if not ALL_FORMATS[self._format].sharded:
                for key in filter(previous.__contains__, records):
                    old, new = (files_of(entries_of(each[key])) for each in (previous, records))
                    self._remove_ours(old[name] for name in old.keys() - new.keys())
            with self._journal.open("a", encoding="ascii") as journal:
                journal.writelines(f"{record}\n" for record in records.values())
            if claims:
                Path(claims).unlink(missing_ok=True)

    def end(self, prune: Collection[str]) -> None:
        """Write the manifest, without the recordings in `prune` and their features."""
        with self.locked():
            others = [path for path in journals(self.path) if path != self._journal]
            changed = prune or others or self._journal.stat().st_size or claims_files(self.path)
            if changed or not (self.path / MANIFEST).exists() or self._has_stale_index():
                self._fold(others, prune)
            else:
                self._sweep_work()
            self.close()

    def close(self) -> None:
        """From now on, other runs take this one for dead."""
        self._alive.release()

    def _fold(self, others: list[Path], prune: Collection[str]) -> None:
        dead = [path for path in others if not _is_alive(path)]
        alone, sharded = len(dead) == len(others), ALL_FORMATS[self._format].sharded
        records = read_records(self.path)
        for key in filter(records.__contains__, prune):
            files = files_of(entries_of(records.pop(key)))
            self._remove_ours(() if sharded else files.values())
        shards = repack(self.path, self._format, records) if sharded and alone else set()
        write_manifest(self.path, records)
        self._write_indexes(records)
        # An empty journal tells the last run to leave that there is something to clear away.
        for journal in (*dead, self._journal):
            self._empty(journal)
        if alone:
            if sharded:
                self._remove(set(shards_in(self.path, subfolders_of(self._header))) - shards)
            self._sweep_work()

    def _write_indexes(self, records: Records) -> None:
        for output, name in enumerate(_indexes(self._header)):
            entries = (entry for record in records.values() for entry in entries_of(record))
            found = (
                (entry["id"], outputs_of(entry)[output])
                for entry in entries
                if entry["status"] == "ok"
            )
            lines = scp_lines((key, self.path / at["file"], at["position"]) for key, at in found)
            self._replace(name, b"".join(lines))

    def _has_stale_index(self) -> bool:
        """An index holds absolute paths, which lead elsewhere once the folder is moved."""
        for name in _indexes(self._header):
            shard_start = os.fsencode(f" {(self.path / name).with_name('shard-')}")
            if shard_start not in self._first_line(name):
                return True
        return False

    def _is_our_index(self, name: str) -> bool:
        """For a folder whose header is lost."""
        first_line = self._first_line(name)
        return self._work.is_dir() and (b"shard-" in first_line or not any(first_line))

    def _has_our_manifest(self) -> bool:
        first_entry = self._first_line(MANIFEST)
        return all(key in first_entry for key in (b'"source"', b'"status"', b'"stamp"'))

    def _first_line(self, name: str) -> bytes:
        with suppress(FileNotFoundError), (self.path / name).open("rb") as file:
            return file.readline(1 << 16)
        return b""

    def _refusal(self, name: str) -> UsageError:
        return UsageError(
            f"{self.path} has its own {name}, which audiofx will not replace. "
            "Choose another output folder."
        )

    def _empty(self, journal: Path) -> None:
        # Claims go first: without their journal's records they would look unfinished.
        for claims in claims_files(self.path, journal.name):
            claims.unlink(missing_ok=True)
        journal.write_bytes(b"")

    def _sweep_work(self) -> None:
        self.close()
        for pattern in (f".*{DRAFT_SUFFIX}", f"*{CLAIMS_SUFFIX}", "*.journal.lock", "*.journal"):
            for path in self._work.glob(pattern):
                path.unlink(missing_ok=True)

    def _replace(self, name: str, content: bytes) -> None:
        path = self.path / name
        if not (path.exists() and path.read_bytes() == content):
            with atomic_write(path, drafts=self._work, sync=True) as file:
                file.write(content)

    def _remove_ours(self, files: Iterable[Written]) -> None:
        self._remove(file.name for file in files if file.is_in(self.path))

    def _remove(self, names: Iterable[str]) -> None:
        for name in filter(stays_inside, names):
            (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.path / parent).rmdir()


def subfolders_of(header: Metadata) -> tuple[str, ...]:
    """What begins the file names of each output."""
    stages = header["stages"]
    return tuple(f"{name}/" for name in stages) if len(stages) > 1 else ("",)


def _indexes(header: Metadata) -> list[str]:
    """The names of Kaldi's index for each output, if the format has one."""
    is_ark = header["config"].get("output", {}).get("format") == "ark"
    return [subfolder + SCP for subfolder in subfolders_of(header)] if is_ark else []


def _lock_of(journal: Path) -> FileLock:
    return FileLock(f"{journal}.lock")


def _is_alive(journal: Path) -> bool:
    try:
        with _lock_of(journal).acquire(blocking=False):
            return False
    except Timeout:
        return True
