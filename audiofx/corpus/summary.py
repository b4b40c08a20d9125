"""What a run into a folder did, or would do."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from audiofx.corpus.resume.review import Backlog
from audiofx.storage.folder.manifest import Entry


@dataclass
class Summary:
    passed_over: dict[str, int] = field(default_factory=dict)
    """How many files of folders and archives were left out, by reason."""
    todo: int = 0
    """Recordings that needed work, without those in archives."""
    archives: int = 0
    """Archives that needed reading."""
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
    """Each has an `id`, a `source` and an `error`; for an archive also the `member`."""
    warnings: list[Entry] = field(default_factory=list)
    """As `failures`, with a `warning`."""

    def count(self, entry: Entry) -> None:
        """Add an item that a worker has written, or failed to."""
        if "error" in entry:
            self.failures.append(_origin_of(entry) | {"error": entry["error"]})
        else:
            self.written += 1
            self.audio_seconds += entry["duration"]
        for text in entry.get("warnings", ()):
            self.warnings.append(_origin_of(entry) | {"warning": text})

    def count_backlog(self, backlog: Backlog, prune: Set[str]) -> None:
        """Add what a review has found, where the ids in `prune` are to be removed."""
        self.up_to_date += backlog.up_to_date
        self.relabelled += backlog.relabelled
        self.missing += len(backlog.missing)
        self.altered += backlog.altered
        self.unlisted += len(backlog.unlisted.keys() - backlog.missing.keys() - prune)
        self.spare_copies += len(backlog.spare - prune)
        self.stale_copies += 0 if backlog.spare <= prune else backlog.stale_copies
        self.pruned += len(prune)
        self.pruned_missing += len(prune & backlog.missing.keys())

    def count_passed_over(self, counts: Mapping[str, int]) -> None:
        self.passed_over = dict(Counter(self.passed_over) + Counter(counts))


def _origin_of(entry: Entry) -> Entry:
    return {key: entry[key] for key in ("id", "source", "member") if key in entry}
