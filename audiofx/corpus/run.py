"""Many inputs to a feature folder."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from audiofx.config import dump_yaml
from audiofx.corpus.ids import assign_ids, shard_of
from audiofx.corpus.inputs import Finder
from audiofx.corpus.items import describe_outputs, describe_run
from audiofx.corpus.job import Batch, Job, MixedRates, Report, by_source, failed_row, weight_of
from audiofx.corpus.progress import Progress, Watcher
from audiofx.corpus.resume import Backlog, setting_changes, take_stock
from audiofx.corpus.survey import survey
from audiofx.corpus.workers import Death, Events, run_locally
from audiofx.errors import (
    AudioFxError,
    InputError,
    OutputError,
    UsageError,
    import_extra,
    warn,
)
from audiofx.pipeline import Pipeline
from audiofx.storage.folder import Folder
from audiofx.storage.formats import FORMATS
from audiofx.storage.manifest import Records, Row, read_records, rows_of, to_record
from audiofx.storage.metadata import Metadata

QUICK_MANIFEST_ROWS = 20_000
BATCH_LIMITS = (256, 16 << 20)
SHARD_LIMITS = (2000, 256 << 20)
"""Recordings, and bytes of source. In a sharded format a batch is a shard."""


@dataclass(frozen=True)
class RunOptions:
    jobs: int = 1
    threads: int = 1
    force: bool = False
    prune: bool = False
    shard: tuple[int, int] = (0, 1)
    scheduler: str | None = None
    dry_run: bool = False
    allow_commands: bool = False


@dataclass
class Summary:
    passed_over: dict[str, int]
    todo: int = 0
    """Recordings that needed work."""
    up_to_date: int = 0
    missing: int = 0
    pruned: int = 0
    estimated_bytes: int | None = None
    written: int = 0
    """Items. A recording that is cut into segments gives several."""
    audio_seconds: float = 0
    failures: list[Row] = field(default_factory=list)
    warnings: list[Row] = field(default_factory=list)

    def count(self, row: Row) -> None:
        origin = {"id": row["id"], "source": row["source"]}
        if "error" in row:
            self.failures.append(origin | {"error": row["error"]})
        else:
            self.written += 1
            self.audio_seconds += row["duration"]
        self.warnings.extend(origin | {"warning": text} for text in row.get("warnings", ()))


class CorpusRun:
    def __init__(
        self, pipeline: Pipeline, inputs: Sequence[str], output: Path, options: RunOptions
    ) -> None:
        if options.scheduler:
            import_extra("distributed", "cluster")  # before the folder is touched
        self._pipeline, self._options = pipeline, options
        self._inputs = [str(Path(text).absolute()) for text in inputs]
        self._folder = Folder(output.resolve())
        self._output = pipeline.config.output.model_copy(update={"path": str(self._folder.path)})
        self._header = describe_run(pipeline, self._inputs, self._output)
        self._header |= {"stages": list(pipeline.config.output_names), "rates": {}}
        self._records: Records = {}
        self._rates: dict[int, str] = {}

    def run(self, watch: Watcher) -> Summary:
        if (old := self._folder.header()) and not self._must_clear(old):
            self._records = read_records(self._folder.path)
        backlog, summary = self._take_stock()
        self._learn_rates(backlog.todo, summary)
        if old and self._must_clear(old):
            backlog.changed, backlog.missing, summary.missing = {}, {}, 0
        prune = self._to_prune(backlog)
        summary.pruned = len(prune)
        if self._options.dry_run:
            return summary
        self._begin()
        with closing(self._folder):
            try:
                self._folder.record(backlog.changed, {})
                if backlog.todo:
                    self._work(backlog.todo, summary, watch)
            except (KeyboardInterrupt, AudioFxError):
                # The journal has it all, so a manifest that would keep the user waiting can wait.
                if len(self._records) + summary.written < QUICK_MANIFEST_ROWS:
                    with suppress(OutputError):
                        self._folder.end(prune=())
                raise
            self._records = {}  # The folder reads its own copy.
            self._folder.end(prune)
        return summary

    def _take_stock(self) -> tuple[Backlog, Summary]:
        raw = bool(self._pipeline.config.audio.raw)
        finder = Finder(self._folder.path, raw=raw, allow_commands=self._options.allow_commands)
        recordings = assign_ids(finder.find(self._inputs), self._records)
        if not (recordings or self._records):
            passed = f" Passed over: {finder.passed_over.total()}." if finder.passed_over else ""
            raise InputError(f"No audio was found in {', '.join(self._inputs)}.{passed}")
        self._refuse_overwriting(recordings)
        others = self._records.keys() - {recording.id for recording in recordings}
        index, count = self._options.shard
        if count > 1:
            recordings = [each for each in recordings if shard_of(each.id, count) == index]
            others = {key for key in others if shard_of(key, count) == index}
        backlog = take_stock(recordings, others, self._records, self._folder, self._options.force)
        backlog.todo.sort(key=lambda recording: recording.source)
        counts = len(backlog.todo), backlog.up_to_date, len(backlog.missing)
        return backlog, Summary(dict(finder.passed_over), *counts)

    def _refuse_overwriting(self, recordings: Batch) -> None:
        suffix = f".{self._output.format}"
        for source in (*self._inputs, *(recording.source for recording in recordings)):
            if (
                source.lower().endswith(suffix)
                and self._folder.path in Path(source).resolve().parents
            ):
                raise UsageError(
                    f"The input {source} could be overwritten by features. "
                    "Choose another output folder."
                )

    def _learn_rates(self, todo: Batch, summary: Summary) -> None:
        """Find what no recording could pass now, before anything is written."""
        asked = self._pipeline.config.audio.sample_rate
        found = survey(self._pipeline, todo)
        summary.estimated_bytes = found.estimated_bytes
        if asked is None and len(found.rates) > 1:
            raise MixedRates.among(found.rates)
        self._rates = found.rates
        for rate in found.rates:
            self._header["rates"][str(rate)] = describe_outputs(self._pipeline, self._output, rate)

    def _must_clear(self, old: Metadata) -> bool:
        """Whether the folder's features are of another kind. That is refused, unless forced."""
        changes = setting_changes(old, self._header)
        rates = {*old["rates"], *self._header["rates"]}
        mixed = self._pipeline.config.audio.sample_rate is None and len(rates) > 1
        if self._options.force or not (changes or mixed):
            return bool(changes or mixed)
        if not changes:
            held = dict.fromkeys(map(int, old["rates"]), str(self._folder.path))
            raise MixedRates.among(held | self._rates)
        raise UsageError(
            f"{self._folder.path} was made with other settings (then != now):\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Choose another folder, or pass --force to replace its features."
        )

    def _to_prune(self, backlog: Backlog) -> set[str]:
        prune = backlog.prunable() if self._options.prune else set()
        if self._options.prune and (kept := backlog.missing.keys() - prune):
            root = backlog.missing[min(kept)]
            text = f"{len(kept)} missing not pruned, because {root} is absent or empty."
            warn(text)
        return prune

    def _begin(self) -> None:
        with self._folder.locked():
            # Another run may have come since the first look.
            if (old := self._folder.header()) and self._must_clear(old):
                self._folder.clear(old)
                self._records = {}
            elif old:
                self._header["rates"] = old["rates"] | self._header["rates"]
            self._folder.begin(self._header, dump_yaml(self._header["config"]))

    def _work(self, todo: Batch, summary: Summary, watch: Watcher) -> None:
        progress = Progress(len(todo), sum(map(weight_of, by_source(todo))))
        sharded = FORMATS[self._output.format].sharded
        queue = _batches(todo, progress.total_weight, self._options.jobs, sharded)
        with closing(self._start_workers(queue)) as events:
            for event in events:
                report = _after_death(event, queue) if isinstance(event, Death) else event
                self._record(report.records, summary)
                if report.stop:
                    raise report.stop
                progress.files = min(progress.files + report.files, len(todo))
                progress.weight += report.weight
                progress.seconds += report.seconds
                watch(progress)

    def _start_workers(self, queue: deque[Batch]) -> Events:
        native = self._pipeline.config.audio.sample_rate == "native"
        rate = None if native else next(map(int, self._header["rates"]), None)
        job = Job(self._pipeline, self._folder.path, rate, self._options.threads)
        if not self._options.scheduler:
            return run_locally(job, queue, self._options.jobs)
        from audiofx.corpus.cluster import run_on_cluster

        return run_on_cluster(job, queue, self._options.scheduler, self._options.jobs)

    def _record(self, records: Records, summary: Summary) -> None:
        for row in (row for record in records.values() for row in rows_of(record)):
            summary.count(row)
            if (rate := row.get("sample_rate")) and str(rate) not in self._header["rates"]:
                outputs = describe_outputs(self._pipeline, self._output, rate)
                self._header["rates"][str(rate)] = outputs
                self._folder.add_rate(rate, outputs)
        if records:
            self._folder.record(records, self._records)


def _batches(todo: Batch, total_weight: float, jobs: int, sharded: bool) -> deque[Batch]:
    """Small files travel together, and spans of one source never part."""
    most_files, most_weight = SHARD_LIMITS if sharded else BATCH_LIMITS
    # Several batches a worker let all workers end at about the same time.
    most_weight = min(most_weight, int(total_weight / jobs / (2 if sharded else 16)))
    batches: deque[Batch] = deque()
    weight = 0.0
    for group in by_source(todo):
        if not batches or len(batches[-1]) >= most_files or weight >= most_weight:
            batches.append([])
            weight = 0
        batches[-1] += group
        weight += weight_of(group)
    return batches


def _after_death(death: Death, queue: deque[Batch]) -> Report:
    """Try the batch again in halves, until the recording that kills a worker is alone."""
    batch, half = death.batch, len(death.batch) // 2
    if len(batch) != 1:
        queue.extendleft(part for part in (batch[half:], batch[:half]) if part)
        return Report()
    error = (
        f"{batch[0].source} ended its worker ({death.cause}). "
        "The file may be damaged, or memory may have run out."
    )
    record = to_record([failed_row(batch[0], batch[0].id, error)])
    return Report({batch[0].id: record}, files=1)
