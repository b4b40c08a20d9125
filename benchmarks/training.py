"""An epoch through torch's DataLoader, beside lhotse."""

import csv
import json
import pickle
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import lhotse
import numpy as np
import torch
from lhotse.dataset import (
    DynamicBucketingSampler,
    K2SpeechRecognitionDataset,
    OnTheFlyFeatures,
    PrecomputedFeatures,
)
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader

import audiofx
from benchmarks.harness import AUDIOFX, agree, cells, process, race, speech_folder, table

PRESET = "k2-fbank"
"""The features of lhotse's `Fbank()`."""
BATCH_SECONDS, FRAMES_A_SECOND = 200, 100
STORED_COPIES, ON_THE_FLY_COPIES = 4, 2
"""How many times an epoch has each recording."""
LARGE = 1_000_000
TEXT = "what was said"

Sources = Mapping[str, Path]


class Recordings:
    """Features on the fly, as in docs/training.md."""

    def __init__(self, sources: Sources) -> None:
        self.sources, self.pipeline = list(sources.items()), audiofx.Pipeline.load(PRESET)

    def __getitem__(self, index: int) -> dict[str, Any]:
        item_id, path = self.sources[index]
        return {"id": item_id, "features": self.pipeline.run(path), "labels": {"text": TEXT}}


def _tensors(items: list[dict[str, Any]]) -> dict[str, Any]:
    batch = audiofx.collate(items)
    return batch | {key: torch.from_numpy(batch[key]) for key in ("features", "lengths")}


def _ours(data: Any, lengths: Any, workers: int) -> DataLoader:
    batches = audiofx.LengthBatches(lengths, BATCH_SECONDS * FRAMES_A_SECOND)
    return DataLoader(data, batch_sampler=batches, collate_fn=_tensors, **_with(workers))


def _theirs(manifest: Path, strategy: Any, workers: int) -> DataLoader:
    """Lazy cuts in dynamic buckets, and a dataset that makes whole batches."""
    cuts = lhotse.CutSet.from_jsonl_lazy(manifest)
    sampler = DynamicBucketingSampler(cuts, max_duration=BATCH_SECONDS, shuffle=True)
    data = K2SpeechRecognitionDataset(input_strategy=strategy)
    return DataLoader(data, sampler=sampler, batch_size=None, **_with(workers))


def _with(workers: int) -> dict[str, Any]:
    return {"num_workers": workers, "persistent_workers": workers > 0}


def _sources(copies: int) -> Sources:
    paths = sorted(speech_folder().rglob("*.flac"))
    return {f"{path.stem}-{copy}": path for path in paths for copy in range(copies)}


def _cuts(sources: Sources) -> lhotse.CutSet:
    cuts = [lhotse.Recording.from_file(path, key).to_cut() for key, path in sources.items()]
    for cut in cuts:
        cut.supervisions = [lhotse.SupervisionSegment(cut.id, cut.id, 0, cut.duration, text=TEXT)]
    return lhotse.CutSet.from_cuts(cuts)


def _epoch(loader: Iterable[Any]) -> None:
    for _ in loader:
        pass


def _item_means(loader: DataLoader) -> np.ndarray:
    """Each item's mean of each bin, summed over an epoch, whose order then does not matter."""
    total = 0
    for batch in loader:
        if "features" in batch:
            rows = zip(batch["features"], batch["lengths"], strict=True)
        else:
            rows = zip(batch["inputs"], batch["supervisions"]["num_frames"], strict=True)
        # When lhotse extracts a whole batch, a row's last frames reach into its padding.
        total += sum(row[: length - 2].mean(0).double().numpy() for row, length in rows)
    return np.asarray(total)


def _row(workers: int, loaders: Mapping[str, DataLoader], items: int, rounds: int) -> list[str]:
    # This first epoch also starts the workers, and brings the files into the page cache.
    agree("an epoch", {name: _item_means(loader) for name, loader in loaders.items()}, 1e-4)
    seconds = race({name: partial(_epoch, loader) for name, loader in loaders.items()}, rounds)
    return [str(workers), *cells(seconds, list(loaders), unit=1e-6 * items)]


def _stored_rows(work: Path) -> Iterator[list[str]]:
    sources = _sources(STORED_COPIES)
    with (work / "list.csv").open("w", newline="") as file:
        rows = [(key, path, TEXT) for key, path in sources.items()]
        csv.writer(file).writerows([("id", "path", "text"), *rows])
    process(AUDIOFX, "run", PRESET, work / "list.csv", "-o", work / "ark", "--format", "ark")
    data = audiofx.Dataset(work / "ark")
    writers = {"numpy": lhotse.NumpyFilesWriter, "lilcom": lhotse.LilcomChunkyWriter}
    for name, writer in writers.items():
        cuts = _cuts(sources).compute_and_store_features(
            lhotse.Fbank(), work / name, storage_type=writer, progress_bar=False
        )
        cuts.to_file(work / f"{name}.jsonl")
    for workers in (0, 2):
        loaders = {"audiofx": _ours(data, data.lengths, workers)}
        for name in writers:
            loaders[name] = _theirs(work / f"{name}.jsonl", PrecomputedFeatures(), workers)
        yield _row(workers, loaders, len(sources), rounds=5)


def _on_the_fly_rows(work: Path) -> Iterator[list[str]]:
    sources = _sources(ON_THE_FLY_COPIES)
    cuts = _cuts(sources)
    cuts.to_file(work / "cuts.jsonl")
    lengths = [round(cut.duration * FRAMES_A_SECOND) for cut in cuts]
    for workers in (0, 2):
        loaders = {"audiofx": _ours(Recordings(sources), lengths, workers)}
        for name, together in {"default": True, "one at a time": False}.items():
            strategy = OnTheFlyFeatures(lhotse.Fbank(), use_batch_extract=together)
            loaders[name] = _theirs(work / "cuts.jsonl", strategy, workers)
        yield _row(workers, loaders, len(sources), rounds=3)


def _large_row(folder: Path) -> list[str]:
    """Its manifest is made long by listing the same features under further ids."""
    manifest = folder / "manifest.jsonl"
    rows = list(map(json.loads, manifest.read_text().splitlines()))
    with manifest.open("w") as file:
        for number in range(LARGE):
            print(json.dumps(rows[number % len(rows)] | {"id": f"utterance-{number}"}), file=file)
    start = time.perf_counter()
    data = audiofx.Dataset(folder)
    opened = time.perf_counter()
    _epoch(audiofx.LengthBatches(data.lengths, BATCH_SECONDS * FRAMES_A_SECOND))
    seconds = opened - start, time.perf_counter() - opened
    return [
        f"{len(data):,}",
        *(f"{each:.1f} s" for each in seconds),
        f"{len(pickle.dumps(data)) / 1e6:.0f} MB",
    ]


def main() -> None:
    torch.set_num_threads(1)  # as in a worker, and as lhotse advises
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        header = ["Workers", "audiofx, `ark`", "lhotse, `numpy_files`", "lhotse, `lilcom_chunky`"]
        table("Batches of stored features (µs an utterance)", header, _stored_rows(Path(folder)))
        header = ["Workers", "audiofx", "lhotse", "lhotse, `use_batch_extract=False`"]
        table("Batches from FLAC (µs an utterance)", header, _on_the_fly_rows(Path(folder)))
        header = ["Items", "Opening a `Dataset`", "An epoch's `LengthBatches`", "The index"]
        table("A large folder", header, [_large_row(Path(folder) / "ark")])
