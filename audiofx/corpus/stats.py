"""The mean and deviation of each bin over a corpus."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from audiofx.errors import InputError, UsageError
from audiofx.spec import Block
from audiofx.storage.atomic import atomic_write
from audiofx.storage.metadata import VERSION, Metadata, encode
from audiofx.storage.stored import HEADER, FeatureSet, Stored, described_by_folder

SUFFIXES = (".json", ".npz", ".safetensors")
BLOCK_VALUES = 1 << 18


class Moments(NamedTuple):
    rows: int
    mean: NDArray[np.float64]
    squares: NDArray[np.float64]
    """The sum of squared distances from the mean."""

    @classmethod
    def of(cls, block: Block) -> "Moments":
        mean = block.mean(axis=0, dtype=np.float64)
        return cls(len(block), mean, np.square(block - mean).sum(axis=0))

    def merged(self, other: "Moments") -> "Moments":
        """Chan's update, which stays exact where the mean is far from 0."""
        rows, step = self.rows + other.rows, other.mean - self.mean
        squares = self.squares + other.squares + step**2 * (self.rows * other.rows / rows)
        return Moments(rows, self.mean + step * (other.rows / rows), squares)

    @property
    def std(self) -> NDArray[np.float64]:
        return np.sqrt(self.squares / self.rows)


def corpus_moments(corpus: FeatureSet) -> Moments:
    """Every row of every item and channel counts once."""
    if len(rates := corpus.metadata["rates"]) > 1:
        raise InputError(
            f"{corpus.path} mixes the sample rates {', '.join(rates)}, so its bins do not mean the "
            "same. Extract it with one --sample-rate."
        )
    total = None
    for item_id in corpus:
        for block in _blocks(corpus.stored(item_id)):
            moments = Moments.of(block)
            total = total.merged(moments) if total else moments
    if total is None:
        raise InputError(f"{corpus.path} holds no features.")
    return total


def write_stats(corpus: FeatureSet, path: Path) -> Metadata:
    """Write the file that the `normalize` stage loads, and return what it holds."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise UsageError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    if path.resolve() == corpus.path / HEADER or (path.exists() and described_by_folder(path)):
        raise UsageError(f"{path} is part of the features. Give -o another name.")
    with atomic_write(path) as file:
        total = corpus_moments(corpus)
        fields = {"version": VERSION, "count": total.rows, "mean": total.mean, "std": total.std}
        arrays: dict[str, Any] = {key: np.asarray(value) for key, value in fields.items()}
        stats = {key: array.tolist() for key, array in arrays.items()}
        if suffix == ".json":
            file.write(encode(stats))
        elif suffix == ".npz":
            np.savez(file, **arrays)
        else:
            from safetensors.numpy import save

            file.write(save(arrays))
    return stats


def _blocks(stored: Stored) -> Iterator[Block]:
    if stored.array.dtype.kind == "c":
        raise InputError(
            f"{stored.path} is complex. Take statistics of a real spectrum, such as magnitude."
        )
    about, values = stored.metadata or {}, stored.time_first()
    for channel in values if about["channel_axis"] else [values]:
        rows = channel if about["timed"] else channel[np.newaxis]
        width = rows.shape[-1] if rows.ndim > 1 else 1
        step = max(1, BLOCK_VALUES // prod(rows.shape[1:]))
        for start in range(0, len(rows), step):
            yield stored.restore(rows[start : start + step]).reshape(-1, width)
