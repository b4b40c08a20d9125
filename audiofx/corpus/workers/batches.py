"""How recordings are dealt out to workers."""

from collections import deque

from audiofx.corpus.workers.job import Batch, Report, by_source, weight_of
from audiofx.corpus.workers.local import Death
from audiofx.inputs.recording import failed_entry
from audiofx.storage.folder.manifest import to_record

BATCH_LIMITS = (256, 16 << 20)
SHARD_LIMITS = (2000, 256 << 20)
"""Recordings, and bytes of source. In a sharded format a batch is a shard."""


def batches_of(todo: Batch, total_weight: float, jobs: int, sharded: bool) -> deque[Batch]:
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


def after_death(death: Death, queue: deque[Batch]) -> Report:
    """Try the batch again in halves, until the recording that kills a worker is alone."""
    batch, half = death.batch, len(death.batch) // 2
    if len(batch) != 1:
        queue.extendleft(part for part in (batch[half:], batch[:half]) if part)
        return Report()
    error = (
        f"{batch[0].source} ended its worker ({death.cause}). "
        "The file may be damaged, or memory may have run out."
    )
    record = to_record([failed_entry(batch[0], batch[0].id, error)])
    return Report({batch[0].id: record}, files=1)
