"""One run's hold on a feature folder.

Each run appends to a journal of its own, and holds that journal's lock for as long as it lives.
At its end it folds all journals into the manifest. The last run to leave also clears away what
killed runs left.
"""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from audiofx.errors import UsageError
from audiofx.storage.atomic import DRAFT_SUFFIX, atomic_write, writing
from audiofx.storage.collect import Tensor
from audiofx.storage.formats import FORMATS, read_array
from audiofx.storage.manifest import (
    MANIFEST,
    WORK,
    Records,
    files_of,
    journals,
    outputs_of,
    read_records,
    rows_of,
    stays_inside,
    to_record,
    write_manifest,
)
from audiofx.storage.metadata import Metadata, encode, read_metadata
from audiofx.storage.stored import HEADER
from audiofx.storage.writers import SHARD_NAME, ShardWriter, scp_lines, shards_in, subfolders

CONFIG = "config.yaml"
SCP = "feats.scp"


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
        taken = [name for name in (CONFIG, MANIFEST, SCP, HEADER) if os.access(self.path / name, 0)]
        if (header := read_metadata(self.path / HEADER)) is None and taken:
            raise UsageError(
                f"{self.path} has its own {taken[0]}, which audiofx will not replace. "
                "Choose another output folder."
            )
        return header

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
            self._remove(files_of(record))
        self._remove([*shards_in(self.path, header["stages"]), MANIFEST])
        self._remove(subfolder + SCP for subfolder in subfolders(header["stages"]).values())
        for journal in journals(self.path):
            journal.write_bytes(b"")

    def begin(self, header: Metadata, config: str) -> None:
        """Needs the lock."""
        self._header = header
        self._format: str = header["config"]["output"]["format"]
        self._replace(HEADER, encode(header))
        self._replace(CONFIG, config.encode())
        self._alive.acquire()
        self._journal.touch()

    def add_rate(self, sample_rate: int, outputs: Metadata) -> None:
        with self.locked():
            header = self.header() or self._header
            header["rates"][str(sample_rate)] = outputs
            self._replace(HEADER, encode(header))

    def record(self, records: Records, previous: Records) -> None:
        """Journal `records`, and remove the files that only their previous versions had."""
        with writing(self.path):
            if not FORMATS[self._format].sharded:
                for key in filter(previous.__contains__, records):
                    self._remove(files_of(previous[key]) - files_of(records[key]))
            with self._journal.open("a", encoding="ascii") as journal:
                journal.writelines(f"{record}\n" for record in records.values())

    def end(self, prune: Collection[str]) -> None:
        """Write the manifest, without the recordings in `prune` and their features."""
        with self.locked():
            others = [path for path in journals(self.path) if path != self._journal]
            changed = prune or others or self._journal.stat().st_size
            if changed or not (self.path / MANIFEST).exists():
                self._fold(others, prune)
            else:
                self._sweep_work()
            self.close()

    def close(self) -> None:
        """From now on, other runs take this one for dead."""
        self._alive.release()

    def _fold(self, others: list[Path], prune: Collection[str]) -> None:
        dead = [path for path in others if not _is_alive(path)]
        alone, sharded = len(dead) == len(others), FORMATS[self._format].sharded
        records = read_records(self.path)
        for key in filter(records.__contains__, prune):
            files = files_of(records.pop(key))
            self._remove(() if sharded else files)
        shards = self._repack(records) if sharded and alone else set()
        write_manifest(self.path, records)
        if self._format == "ark":
            self._write_scp(records)
        # An empty journal tells the last run to leave that there is something to clear away.
        for journal in (*dead, self._journal):
            journal.write_bytes(b"")
        if alone:
            if sharded:
                self._remove(set(shards_in(self.path, self._header["stages"])) - shards)
            self._sweep_work()

    def _repack(self, records: Records) -> set[str]:
        """Copy the live items out of shards that also hold dead ones. Returns the shards in use."""
        users: dict[str, list[str]] = defaultdict(list)
        for key, record in records.items():
            for row in rows_of(record):
                for output in outputs_of(row):
                    users[output["file"]].append(key)
        return {self._without_dead(shard, keys, records) for shard, keys in users.items()}

    def _without_dead(self, shard: str, keys: list[str], records: Records) -> str:
        name = SHARD_NAME.search(shard)
        if not (name and len(keys) < int(name["items"]) and stays_inside(shard)):
            return shard
        rows = {key: rows_of(records[key]) for key in keys}
        outputs = [
            (row["id"], output)
            for recording in rows.values()
            for row in recording
            for output in outputs_of(row)
            if output["file"] == shard
        ]
        if not self.holds(shard, outputs[0][1]["file_size"]):
            return shard
        writer = ShardWriter(self.path, shard[: name.start()], self._format)
        for item_id, output in outputs:
            writer.add(
                item_id, Tensor.of(read_array(self.path / shard, output["position"])), output
            )
        writer.finish()
        records.update((key, to_record(recording)) for key, recording in rows.items())
        return str(outputs[0][1]["file"])

    def holds(self, name: str, size: int) -> bool:
        """Whether a file is as it was written. After a power cut it may be short."""
        try:
            return os.stat(f"{self.path}/{name}").st_size == size
        except OSError:
            return False

    def _write_scp(self, records: Records) -> None:
        for index, subfolder in enumerate(subfolders(self._header["stages"]).values()):
            rows = (row for record in records.values() for row in rows_of(record))
            found = ((row["id"], outputs_of(row)[index]) for row in rows if row["status"] == "ok")
            lines = scp_lines((key, self.path / at["file"], at["position"]) for key, at in found)
            self._replace(subfolder + SCP, b"".join(lines))

    def _sweep_work(self) -> None:
        self.close()
        for pattern in (f".*{DRAFT_SUFFIX}", "*.journal.lock", "*.journal"):
            for path in self._work.glob(pattern):
                path.unlink(missing_ok=True)

    def _replace(self, name: str, content: bytes) -> None:
        path = self.path / name
        if not (path.exists() and path.read_bytes() == content):
            with atomic_write(path, drafts=self._work) as file:
                file.write(content)

    def _remove(self, names: Iterable[str]) -> None:
        for name in filter(stays_inside, names):
            (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.path / parent).rmdir()


def _lock_of(journal: Path) -> FileLock:
    return FileLock(f"{journal}.lock")


def _is_alive(journal: Path) -> bool:
    try:
        with _lock_of(journal).acquire(blocking=False):
            return False
    except Timeout:
        return True
