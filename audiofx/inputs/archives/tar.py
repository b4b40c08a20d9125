"""The recordings in a tar file or a WebDataset shard, with the labels beside them."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from audiofx.errors import InputError, warn
from audiofx.inputs.archives.labels import (
    MAX_LABEL_BYTES,
    MAYBE_LOST,
    TOO_LARGE,
    WITHOUT_AUDIO,
    LabelFile,
    label_stems,
    labels_in,
)
from audiofx.inputs.archives.member import (
    MEMORY_BYTES,
    Content,
    Member,
    MemberError,
    failing,
    in_memory,
    on_disk,
)
from audiofx.inputs.archives.names import (
    Keys,
    normalise,
    reason_to_pass_over,
    sample_of,
    split_extension,
)
from audiofx.inputs.archives.tar_stream import (
    DAMAGE,
    END,
    FOLDER,
    LINK,
    SPARSE,
    SPECIAL,
    TarError,
    TarHeader,
    TarStream,
)
from audiofx.inputs.lists.labels import NO_LABELS

MAX_HELD_MEMBERS = 64
MAX_HELD_BYTES = 4 << 30
"""For the audio of one sample that waits for labels. Past either, the oldest waits no longer."""
MAX_WAITING_BYTES = 32 << 20
"""For the label files that wait for their audio. Past it, the oldest are passed over."""
LABEL_OVERHEAD_BYTES = 400
TOO_LATE = "labels apart from their audio"

_PROBLEMS = {
    LINK: "is a link, not a file. Pack the archive with tar --dereference --hard-dereference.",
    SPARSE: "is stored as a sparse file. Pack the archive without tar's --sparse.",
}
_LOST = "is damaged: the member that began there is lost. Copy or download the archive again."
_FIELD = re.compile(r"[A-Za-z_][\w.-]*")
"""What WebDataset's users put between a sample's key and an extension, unlike `take.0001`."""


class _Audio(NamedTuple):
    name: str
    stem: str
    size: int
    packed_size: int
    content: Content


def members(
    stream: TarStream, extensions: frozenset[str], passed_over: Counter[str]
) -> Iterator[Member]:
    """Yield each audio member once its sample is over, as labels may follow the audio."""
    samples = _Samples(stream, passed_over)
    last_name = None
    try:
        for header in stream.headers():
            if header.kind in (END, DAMAGE):
                yield from samples.interrupt(header)
            elif header.kind != FOLDER:
                last_name = name = normalise(header.name)
                stem, extension = split_extension(name)
                reason = reason_to_pass_over(name, extension, extensions)
                if reason or header.kind == SPECIAL:
                    passed_over[reason or "not audio"] += 1
                    continue
                if (sample := sample_of(name)) != samples.current:
                    yield from samples.finish()
                    samples.current = sample
                if extension in extensions:
                    yield from samples.add_audio(header, name, stem)
                else:
                    samples.add_labels(header, name, stem, extension)
    except TarError as error:
        samples.is_doubtful = True
        yield from samples.finish()
        raise InputError(_message(stream, str(error), last_name)) from None
    else:
        yield from samples.finish()
    finally:
        samples.count_unused_labels()


def _message(stream: TarStream, problem: str, last_name: str | None) -> str:
    if not problem.endswith("."):
        problem += ". Copy or download it again."
    place = f"in or after {last_name!r}" if last_name else "before its first member"
    return f"{stream.name} {problem} Reading stopped {place}, at byte {stream.file.tell():,}."


class _Samples:
    """Pairs audio with labels. A sample is a run of members that `sample_of` gives one name."""

    def __init__(self, stream: TarStream, passed_over: Counter[str]) -> None:
        self.current: str | None = None
        self.is_doubtful = False
        """Whether the current sample borders on damage, which may have taken its labels."""
        self._stream = stream
        self._passed_over = passed_over
        self._keys = Keys()
        self._offset = 0
        self._held: deque[_Audio] = deque()
        self._held_bytes = 0
        self._waiting: dict[str, list[LabelFile]] = {}
        """By stem, the oldest first."""
        self._waiting_bytes = 0
        self._sample_stems: list[str] = []
        """Those of the current sample's label files."""
        self._used: set[str] = set()
        """The stems whose label files the current sample has used."""
        self._usual: set[str] | None = None
        """The extensions of all label files so far. None until one recording is out."""
        self._extensions: set[str] = set()
        self._released_early = False
        self._late = 0

    def add_audio(self, header: TarHeader, name: str, stem: str) -> Iterator[Member]:
        if header.kind in _PROBLEMS:
            content = failing(_PROBLEMS[header.kind])
        elif self._held_bytes + header.size <= MEMORY_BYTES:
            content = in_memory(self._stream.data())
        else:
            content = on_disk(self._stream.chunks())
        start, self._offset = self._offset, self._stream.file.tell()
        self._held.append(_Audio(name, stem, header.size, self._offset - start, content))
        self._held_bytes += header.size
        while len(self._held) > 1 and (
            len(self._held) > MAX_HELD_MEMBERS or self._held_bytes > MAX_HELD_BYTES
        ):
            self._released_early = True
            yield self._release([])

    def add_labels(self, header: TarHeader, name: str, stem: str, extension: str) -> None:
        self._extensions.add(extension)
        problem = TOO_LARGE if header.size > MAX_LABEL_BYTES else _PROBLEMS.get(header.kind)
        data = b"" if problem else self._stream.data()
        self._waiting.setdefault(stem, []).append(LabelFile(name, extension, data, problem))
        self._waiting_bytes += len(data) + LABEL_OVERHEAD_BYTES
        self._sample_stems.append(stem)
        if self._released_early and stem == self.current:
            self._late += 1
        while self._waiting_bytes > MAX_WAITING_BYTES:
            self._discard(next(iter(self._waiting)))

    def interrupt(self, header: TarHeader) -> Iterator[Member]:
        """End the sample at an end marker or at damage. Damage is a member that fails."""
        self.is_doubtful |= header.kind == DAMAGE
        yield from self.finish()
        if header.kind == DAMAGE:
            self.is_doubtful = True
            key = self._keys.new(header.name.replace(" ", "-"))
            yield Member(self._stream.name, header.name, key, NO_LABELS, 0, failing(_LOST))

    def finish(self) -> Iterator[Member]:
        """Yield the rest of the current sample."""
        if self.current is None:
            return
        fields = self._fields(self.current)
        while self._held:
            yield self._release(fields)
        for stem in self._used:
            self._discard(stem)
        self._used.clear()
        self._sample_stems.clear()
        self.current, self.is_doubtful, self._released_early = None, False, False

    def count_unused_labels(self) -> None:
        for stem in list(self._waiting):
            self._discard(stem)
        if self._late:
            self._passed_over[TOO_LATE] += self._late
            warn(
                f"{self._stream.name} has {self._late:,} label file(s) too far from their audio "
                "to be used. Pack it with tar --sort=name, or as a zip file."
            )

    def _fields(self, sample: str) -> list[LabelFile]:
        """Return the sample's files such as `k.words.json` that are named after no audio in it."""
        others = [stem for stem in self._sample_stems if stem != sample]
        if not others or not self._held or self._released_early:
            return []
        claimed = {stem for audio in self._held for stem in label_stems(audio.stem)}
        fields = []
        for stem in dict.fromkeys(others):
            field = stem[len(sample) + 1 :]
            if stem not in claimed and _FIELD.fullmatch(field) and not self._keys.has(stem):
                self._used.add(stem)
                files = self._waiting.get(stem, [])
                fields += [replace(file, field=field + file.extension) for file in files]
        return fields

    def _release(self, fields: list[LabelFile]) -> Member:
        """Return the oldest audio that is held, with its labels."""
        name, stem, size, packed_size, content = self._held.popleft()
        self._held_bytes -= size
        files = []
        for label_stem in label_stems(stem):
            if label_stem in self._waiting:
                files += self._waiting[label_stem]
                self._used.add(label_stem)
        files += fields
        try:
            if self.is_doubtful and not self._seems_whole(files):
                raise MemberError(MAYBE_LOST)
            labels = labels_in(files)
        except MemberError as error:
            labels, content = NO_LABELS, failing(str(error))
        self._usual = self._extensions
        key = self._keys.new(stem, name[len(stem) :])
        return Member(self._stream.name, name, key, labels, packed_size, content)

    def _seems_whole(self, files: list[LabelFile]) -> bool:
        """Return whether a recording has every kind of label file that the archive has shown."""
        return self._usual is not None and self._usual <= {file.extension for file in files}

    def _discard(self, stem: str) -> None:
        files = self._waiting.pop(stem, [])
        self._waiting_bytes -= sum(len(file.data) + LABEL_OVERHEAD_BYTES for file in files)
        if stem in self._used or not files:
            return
        if self._keys.has(stem):
            self._late += len(files)
        else:
            self._passed_over[WITHOUT_AUDIO] += len(files)
