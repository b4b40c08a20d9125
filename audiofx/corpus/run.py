"""Many inputs to a feature folder."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from audiofx.config import dump_yaml
from audiofx.corpus.copies import Copies, augmentation_changes, describe_augmentation
from audiofx.corpus.ids import OtherIds, assign_ids, share_of, without_repeats
from audiofx.corpus.items import describe_outputs, describe_run
from audiofx.corpus.overwriting import refuse_overwriting
from audiofx.corpus.progress import Progress, Watcher
from audiofx.corpus.resume.corrections import revision_of
from audiofx.corpus.resume.header import setting_changes, stored_header, tell_of_rebuilding
from audiofx.corpus.resume.moves import with_lists_moved
from audiofx.corpus.resume.prune import prunable
from audiofx.corpus.resume.review import Backlog, Review, keeping_earlier
from audiofx.corpus.survey import survey
from audiofx.corpus.workers.batches import after_death, batches_of
from audiofx.corpus.workers.job import Batch, Job, MixedRates, Report, by_source, weight_of
from audiofx.corpus.workers.local import Death, Events, run_locally
from audiofx.errors import (
    AudioFxError,
    InputError,
    OutputError,
    UsageError,
    import_extra,
    warn,
)
from audiofx.inputs.finder import Finder
from audiofx.inputs.id_root import IdRoot
from audiofx.inputs.recording import Recording
from audiofx.pipeline import Pipeline
from audiofx.storage.folder.item_files import Destination
from audiofx.storage.folder.manifest import (
    Entry,
    Records,
    entries_of,
    outputs_of,
    read_records,
    to_record,
)
from audiofx.storage.folder.writing import Folder
from audiofx.storage.formats import ALL_FORMATS
from audiofx.storage.metadata import Metadata

QUICK_MANIFEST_ENTRIES = 20_000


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
    root: str | None = None
    augment: int | None = None
    """How many augmented copies each item is to have. None leaves those that there are."""
    seed: int = 0


@dataclass
class Summary:
    passed_over: dict[str, int]
    todo: int = 0
    """Recordings that needed work."""
    up_to_date: int = 0
    relabelled: int = 0
    """Recordings that keep their features, and get other labels."""
    missing: int = 0
    """Recordings whose source is gone, the pruned ones too."""
    altered: int = 0
    """Recordings of earlier runs whose source now holds something else."""
    unlisted: int = 0
    """Recordings that have left their list, and are neither missing nor pruned."""
    spare_copies: int = 0
    """Augmented copies that were not asked for, and are kept."""
    stale_copies: int = 0
    """Those of them that are now missing, because their original has other audio."""
    pruned: int = 0
    pruned_missing: int = 0
    """Those of the pruned that are counted as missing."""
    replaced: int = 0
    """Ids that had the features of another source."""
    estimated_bytes: int | None = None
    written: int = 0
    """Items. A recording that is cut into segments gives several."""
    audio_seconds: float = 0
    failures: list[Entry] = field(default_factory=list)
    warnings: list[Entry] = field(default_factory=list)

    def count(self, entry: Entry) -> None:
        origin = {"id": entry["id"], "source": entry["source"]}
        if "error" in entry:
            self.failures.append(origin | {"error": entry["error"]})
        else:
            self.written += 1
            self.audio_seconds += entry["duration"]
        self.warnings.extend(origin | {"warning": text} for text in entry.get("warnings", ()))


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
        self._id_root = IdRoot(options.root) if options.root else None
        if self._id_root:
            self._header["id_root"] = self._id_root.path
        if options.augment:
            about = describe_augmentation(pipeline.config, options.seed, self._folder.path)
            self._header["augmentation"] = about
        self._generation_with_other_ids: int | None = None
        """Set if `--force` is to clear the folder, because `--root` disagrees with its ids."""
        self._records: Records = {}
        self._rates: dict[int, str] = {}

    def run(self, watch: Watcher) -> Summary:
        old = stored_header(self._folder)
        self._folder.check_indexes(old, self._header)
        if old and not self._must_clear(old):
            self._records = read_records(self._folder.path)
        backlog, prune, summary = self._review(old)
        self._learn_rates(backlog.todo, summary)
        if old and self._must_clear(old) and self._records:
            self._records = {}  # The rates differ, which only the audio could show.
            backlog, prune, summary = self._review(old)
            self._learn_rates(backlog.todo, summary)
        if old and self._must_clear(old) and backlog.todo and not self._rates:
            raise InputError(
                f"{backlog.todo[0].source} cannot be read, nor can any other input that was "
                f"tried. The features in {self._folder.path} are kept. Check the inputs' paths."
            )
        if self._options.dry_run:
            summary.replaced = len(backlog.replacing)
            return summary
        destination = self._begin()
        with closing(self._folder):
            try:
                self._folder.record(backlog.changed, {})
                if backlog.todo:
                    self._work(backlog, destination, summary, watch)
            except (KeyboardInterrupt, AudioFxError):
                # The journal has it all, so a manifest that would keep the user waiting can wait.
                if len(self._records) + summary.written < QUICK_MANIFEST_ENTRIES:
                    with suppress(OutputError):
                        self._folder.end(prune=())
                raise
            self._records = {}  # The folder reads its own copy.
            self._folder.end(prune)
        return summary

    def _review(self, old: Metadata | None) -> tuple[Backlog, set[str], Summary]:
        """Find the inputs, and hold them against the records. The set is the ids to prune."""
        raw = bool(self._pipeline.config.audio.raw)
        commands = self._options.allow_commands
        finder = Finder(self._folder.path, raw=raw, allow_commands=commands, id_root=self._id_root)
        recordings = without_repeats(finder.find(self._inputs), finder.passed_over)
        if not (recordings or self._records):
            passed = f" Passed over: {finder.passed_over.total()}." if finder.passed_over else ""
            raise InputError(f"No audio was found in {', '.join(self._inputs)}.{passed}")
        try:
            self._assign_ids(recordings, old)
        except OtherIds:
            if not (old and self._options.force):
                raise
            self._records, self._generation_with_other_ids = {}, old.get("generation", 0)
            return self._review(old)
        copies = Copies(self._options.augment or 0, self._options.seed, self._records)
        copies.check_ids(recordings)
        refuse_overwriting(self._folder.path, old, self._header, recordings)

        rates = map(int, old["rates"]) if old and self._records else ()
        revision = max((revision_of(self._pipeline.plan(rate)) for rate in rates), default=0)
        lists = frozenset(finder.lists)
        folder, old_folder = self._folder.path, _place_of(old) or self._folder.path
        has_moved = old_folder != folder
        review = Review(folder, self._records, lists, revision, self._options.force, has_moved)
        if has_moved:
            review.backlog.changed = with_lists_moved(self._records, old_folder, folder)
            self._records |= review.backlog.changed
        for recording in recordings:
            if self._is_in_share(recording.id):
                review.add_input(recording)
                _review_copies(review, copies, recording)
        inputs = {recording.id for recording in recordings}
        for key in self._records.keys() - inputs:
            original = copies.originals.get(key, key)
            if original not in inputs and self._is_in_share(original):
                review.add_other(key)
        backlog = review.backlog
        backlog.todo.sort(key=lambda recording: recording.source)
        if backlog.outdated:
            warn(
                f"{backlog.outdated} recording(s) in {self._folder.path} keep results that this "
                "version of audiofx corrects. Rerun with their inputs to redo them."
            )
        prune = prunable(backlog, recordings) if self._options.prune else set()
        if self._options.prune and self._options.augment is not None:
            prune |= backlog.spare
        return backlog, prune, _summary_of(backlog, prune, finder.passed_over)

    def _assign_ids(self, recordings: list[Recording], old: Metadata | None) -> None:
        new_ids = assign_ids(recordings, self._records, has_root=bool(self._id_root))
        if new_ids and self._records and old and "id_root" in old and not self._id_root:
            warn(
                f"{self._folder.path} was made with --root {old['id_root']}. Without it, "
                f"{new_ids} new recording(s) get ids that depend on this run's inputs."
            )

    def _is_in_share(self, recording_id: str) -> bool:
        index, count = self._options.shard
        return count == 1 or share_of(recording_id, count) == index

    def _learn_rates(self, todo: Batch, summary: Summary) -> None:
        """Find what no recording could pass now, before anything is written."""
        asked = self._pipeline.config.audio.sample_rate
        found = survey(self._pipeline, todo)
        summary.estimated_bytes = found.estimated_bytes
        if asked is None and len(found.rates) > 1:
            raise MixedRates.among(found.rates)
        self._rates = found.rates
        for rate in found.rates:
            self._header["rates"][str(rate)] = self._describe(rate)

    def _must_clear(self, old: Metadata) -> bool:
        """Whether the folder's features are of another kind. That is refused, unless forced."""
        if old.get("generation", 0) == self._generation_with_other_ids:
            return True
        changes = setting_changes(old, self._header)
        changes += augmentation_changes(self._folder.path, old, self._header)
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

    def _begin(self) -> Destination:
        header = self._header
        with self._folder.locked():
            header["begun_by"] = header["audiofx"]
            # Another run may have come since the first look.
            if (old := stored_header(self._folder)) and self._must_clear(old):
                self._folder.clear(old)
                self._records = {}
                header["generation"] = old.get("generation", 0) + 1
            elif old:
                self._continue(old)
            return self._folder.begin(header, dump_yaml(header["config"]))

    def _continue(self, old: Metadata) -> None:
        """Carry over what the earlier header knows."""
        self._header["begun_by"] = old.get("begun_by", old["audiofx"])
        for key in ("generation", "id_root", "augmentation"):
            if key in old:
                self._header.setdefault(key, old[key])
        for rate, outputs in old["rates"].items():
            if rate not in self._header["rates"]:
                self._header["rates"][rate] = outputs or self._describe(int(rate))
        if "rebuilt" in old:
            tell_of_rebuilding(self._folder, self._header)

    def _describe(self, sample_rate: int) -> Metadata:
        # Some stages fit together only until those that augment act.
        self._pipeline.plan(sample_rate, augmenting=bool(self._options.augment))
        return describe_outputs(self._pipeline, self._output, sample_rate)

    def _work(
        self, backlog: Backlog, destination: Destination, summary: Summary, watch: Watcher
    ) -> None:
        todo = backlog.todo
        progress = Progress(len(todo), sum(map(weight_of, by_source(todo))))
        sharded = ALL_FORMATS[self._output.format].sharded
        queue = batches_of(todo, progress.total_weight, self._options.jobs, sharded)
        with closing(self._start_workers(queue, destination)) as events:
            for event in events:
                report = after_death(event, queue) if isinstance(event, Death) else event
                self._record(report, backlog, summary)
                if report.stop:
                    raise report.stop
                progress.files = min(progress.files + report.files, len(todo))
                progress.weight += report.weight
                progress.seconds += report.seconds
                watch(progress)

    def _start_workers(self, queue: deque[Batch], destination: Destination) -> Events:
        native = self._pipeline.config.audio.sample_rate == "native"
        rate = None if native else next(map(int, self._header["rates"]), None)
        job = Job(self._pipeline, destination, rate, self._options.threads)
        if not self._options.scheduler:
            return run_locally(job, queue, self._options.jobs)
        from audiofx.corpus.workers.cluster import run_on_cluster

        return run_on_cluster(job, queue, self._options.scheduler, self._options.jobs)

    def _record(self, report: Report, backlog: Backlog, summary: Summary) -> None:
        records = dict(report.records)
        for key, record in report.records.items():
            entries = entries_of(record)
            for entry in entries:
                summary.count(entry)
                if (rate := entry.get("sample_rate")) and str(rate) not in self._header["rates"]:
                    self._header["rates"][str(rate)] = self._describe(rate)
                    self._folder.add_rate(rate, self._header["rates"][str(rate)])
            if key in backlog.replacing and any(map(outputs_of, entries)):
                summary.replaced += 1
            if key in self._records:
                records[key] = to_record(keeping_earlier(entries, entries_of(self._records[key])))
        if records or report.claims:
            self._folder.record(records, self._records, report.claims)


def _review_copies(review: Review, copies: Copies, original: Recording) -> None:
    """They take over the labels and lists that the review has given their original."""
    is_gone = original.id in review.backlog.missing
    for copy in copies.asked(original):
        if not is_gone:
            review.add_input(copy)
        elif copy.id in review.records:
            review.add_spare(copy, is_gone)
    for copy in copies.spare(original):
        review.add_spare(copy, is_gone)


def _place_of(header: Metadata | None) -> Path | None:
    """Where the folder was at its last run."""
    path = header and header["config"].get("output", {}).get("path")
    return Path(path) if path else None


def _summary_of(backlog: Backlog, prune: set[str], passed_over: Mapping[str, int]) -> Summary:
    """What is known before any work."""
    return Summary(
        dict(passed_over),
        todo=len(backlog.todo),
        up_to_date=backlog.up_to_date,
        relabelled=backlog.relabelled,
        missing=len(backlog.missing),
        altered=backlog.altered,
        unlisted=len(backlog.unlisted.keys() - backlog.missing.keys() - prune),
        spare_copies=len(backlog.spare - prune),
        stale_copies=0 if backlog.spare <= prune else backlog.stale_copies,
        pruned=len(prune),
        pruned_missing=len(prune & backlog.missing.keys()),
    )
