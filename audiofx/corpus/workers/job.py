"""A worker's side of a run: a batch of recordings in, files written, records out."""

import errno
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import groupby
from typing import BinaryIO, cast

from audiofx.audio import Audio, AudioOptions, segments, spans
from audiofx.corpus.items import describe_outputs, extract_item
from audiofx.corpus.resume.corrections import revision_of
from audiofx.errors import (
    AudioFxError,
    InputError,
    OutputError,
    UsageError,
    collected_warnings,
)
from audiofx.inputs.recording import Recording, failed_entry, source_entry
from audiofx.pipeline import Pipeline
from audiofx.stages.user.config import refuse_missing_stages
from audiofx.storage.atomic import writing
from audiofx.storage.collect import Tensor
from audiofx.storage.folder.item_files import Destination, FileWriter
from audiofx.storage.folder.manifest import WORK, Entry, Records, to_record
from audiofx.storage.folder.shards import ShardWriter
from audiofx.storage.formats import ALL_FORMATS
from audiofx.storage.metadata import Metadata
from audiofx.storage.spool import spool_folder, spools_in

REPORT_SECONDS = 0.1
UNKNOWN_SIZE = 100_000
"""What a command's output is taken to weigh."""
BAD_NAME = errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.EISDIR, errno.ENOTDIR, errno.EEXIST
"""The failures to write that are one id's fault, not the disk's."""

Batch = list[Recording]


@dataclass
class Report:
    """What a worker has done since its last report."""

    records: Records = field(default_factory=dict)
    files: int = 0
    weight: float = 0
    seconds: float = 0
    claims: str | None = None
    """A claims file whose items are all in this report or in earlier ones."""
    stop: AudioFxError | None = None
    """A failure that ends the whole run, because the other recordings would meet it too."""


@dataclass(frozen=True)
class Job:
    """All that a worker needs."""

    pipeline: Pipeline
    destination: Destination
    sample_rate: int | None
    """The rate that every recording must have, if any."""
    threads: int

    def run(self, batch: Batch, send: Callable[[Report], None]) -> None:
        try:
            refuse_missing_stages(self.pipeline.config.stages)
        except UsageError as error:
            send(Report(stop=error))
            return
        with collected_warnings() as warnings, spools_in(self.destination.folder / WORK):
            _BatchRun(self, send, warnings).run(batch)


class MixedRates(UsageError):
    @classmethod
    def among(cls, places: dict[int, str]) -> "MixedRates":
        rates = ", ".join(f"{rate} Hz in {place}" for rate, place in places.items())
        return cls(
            f"A folder's features share one sample rate, but there is {rates}. Pass --sample-rate "
            f"{next(iter(places))} to resample, or --sample-rate native to allow the mix."
        )


def by_source(recordings: Sequence[Recording]) -> Iterator[Batch]:
    return (list(group) for _, group in groupby(recordings, lambda recording: recording.source))


def weight_of(group: Batch) -> float:
    """A guess at the work for spans of one source, in bytes of that source."""
    return (group[0].stamp[0] if group[0].stamp else UNKNOWN_SIZE) + 1


def open_spans(group: Batch, options: AudioOptions) -> Generator[tuple[int, Audio], None, None]:
    """The audio of recordings that share a source. `options` cut each of them further."""
    first = group[0]
    with _output_of(first.source) if first.command else nullcontext(first.source) as source:
        yield from spans(source, options, [recording.selection for recording in group])


class _BatchRun:
    def __init__(self, job: Job, send: Callable[[Report], None], warnings: list[str]) -> None:
        self._job, self._send, self._warnings = job, send, warnings
        self._sharded = ALL_FORMATS[job.destination.format].sharded
        self._writer = (ShardWriter if self._sharded else FileWriter)(job.destination)
        self._revisions: dict[int, int] = {}
        """For each sample rate met so far."""
        self._finished: dict[str, list[Entry]] = {}
        self._report = Report()
        self._reported_at = time.monotonic()
        self._unweighed = 0.0
        """The part of the current recording's weight that is not yet reported."""
        self._per_sample = 0.0

    def run(self, batch: Batch) -> None:
        with closing(self._writer):
            try:
                for group in by_source(batch):
                    self._read(group)
                self._report.claims = self._writer.finish()
            except (MixedRates, OutputError) as error:
                self._report.stop = error
        self._flush(committed=not (self._sharded and self._report.stop))

    def _read(self, group: Batch) -> None:
        unread = dict(enumerate(group))
        fingerprint = group[0].read_fingerprint()
        for recording in group:
            recording.fingerprint = fingerprint
        try:
            with closing(open_spans(group, self._job.pipeline.config.audio)) as pieces:
                for index, audio in pieces:
                    self._unweighed = weight_of(group) / len(group)
                    self._per_sample = self._unweighed / (audio.expected_samples or float("inf"))
                    self._finish(group[index], self._entries(group[index], audio))
                    del unread[index]
        except Exception as error:
            for recording in unread.values():
                self._unweighed = weight_of(group) / len(group)
                self._finish(recording, [self._failure(recording, recording.id, error)])

    def _entries(self, recording: Recording, audio: Audio) -> list[Entry]:
        pipeline, rate = self._job.pipeline, self._job.sample_rate
        if rate and audio.sample_rate != rate:
            raise MixedRates.among(
                {rate: str(self._job.destination.folder), audio.sample_rate: audio.name}
            )
        if audio.sample_rate not in self._revisions:
            describe_outputs(pipeline, pipeline.config.output, audio.sample_rate)
            self._revisions[audio.sample_rate] = revision_of(pipeline.plan(audio.sample_rate))
        if not pipeline.config.audio.segment:
            return [self._item(recording, recording.id, audio)]
        entries = []
        try:
            for first, segment in segments(audio, pipeline.config.audio):
                entries.append(self._item(recording, recording.segment_id(first), segment))
        except Exception as error:
            entries.append(self._failure(recording, recording.id, error))
        return entries

    def _item(self, recording: Recording, item_id: str, audio: Audio) -> Entry:
        def advance(samples: int) -> None:
            weight = min(self._unweighed, samples * self._per_sample)
            self._unweighed -= weight
            self._report.weight += weight
            self._report.seconds += samples / audio.sample_rate
            self._flush_when_due()

        pipeline, threads = self._job.pipeline, self._job.threads
        output, seed = pipeline.config.output, recording.seed_of(item_id)
        try:
            about, outputs = extract_item(pipeline, audio, output, threads, advance, seed)
            entry = source_entry(recording, item_id, "ok") | about
            if revision := self._revisions[audio.sample_rate]:
                entry["revision"] = revision
            if self._warnings:
                entry["warnings"] = list(dict.fromkeys(self._warnings))
                self._warnings.clear()
            self._writer.add(entry, _place_outputs(entry, outputs), recording.earlier_files or {})
        except Exception as error:
            return self._failure(recording, item_id, error)
        return entry

    def _failure(self, recording: Recording, item_id: str, error: Exception) -> Entry:
        """Raises an error instead, unless `error` concerns this item alone."""
        bad_name = getattr(error.__cause__, "errno", None) in BAD_NAME
        if isinstance(error, MixedRates) or (isinstance(error, OutputError) and not bad_name):
            raise error
        if isinstance(error, ImportError):
            text = f"audiofx is not installed whole on {socket.gethostname()}: {error}."
            raise OutputError(f"{text} Install it again, and rerun to go on.") from error
        self._warnings.clear()
        if isinstance(error, AudioFxError):
            return failed_entry(recording, item_id, str(error))
        return failed_entry(recording, item_id, f"{recording.source} caused {error!r}.")

    def _finish(self, recording: Recording, entries: list[Entry]) -> None:
        self._finished[recording.id] = entries
        self._report.files += 1
        self._report.weight += self._unweighed
        self._flush_when_due()

    def _flush_when_due(self) -> None:
        if time.monotonic() - self._reported_at > REPORT_SECONDS:
            self._flush(committed=not self._sharded)

    def _flush(self, committed: bool) -> None:
        if committed:
            self._report.records = {
                key: to_record(entries) for key, entries in self._finished.items()
            }
            self._finished = {}
        self._send(self._report)
        self._report, self._reported_at = Report(), time.monotonic()


def _place_outputs(
    entry: Entry, outputs: dict[str, tuple[Tensor, Metadata]]
) -> list[tuple[Tensor, Entry]]:
    """Put the facts of each output in `entry`. Returns each tensor with its part of the entry."""
    *_, (last_tensor, last_facts) = outputs.values()
    if len(outputs) == 1:
        entry.update(last_facts)
        return [(last_tensor, entry)]
    entry["outputs"] = {name: facts for name, (_, facts) in outputs.items()}
    entry["shape"] = last_facts["shape"]
    return list(outputs.values())


@contextmanager
def _output_of(command: str) -> Iterator[BinaryIO]:
    with ExitStack() as files:
        with writing(spool_folder() or tempfile.gettempdir()):
            file = files.enter_context(tempfile.TemporaryFile(dir=spool_folder()))
        done = subprocess.run(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"{command} ended with status {done.returncode}. {said}".rstrip())
        file.seek(0)
        yield cast(BinaryIO, file)
