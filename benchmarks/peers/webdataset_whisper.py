"""SHARDS TARGET: Whisper features of WebDataset shards, a shard at a time on a process pool."""

import io
import multiprocessing
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import librosa
import numpy as np

sys.modules["torch"] = None  # webdataset does without it, and then starts seconds sooner
import webdataset  # noqa: E402

del sys.modules["torch"]

source, target = map(Path, sys.argv[1:])


def features(samples: np.ndarray) -> np.ndarray:
    mel = librosa.feature.melspectrogram(
        y=samples, sr=16000, n_fft=400, hop_length=160, n_mels=80, pad_mode="reflect"
    )
    log = np.log10(np.maximum(mel[:, :-1], 1e-10))
    return ((np.maximum(log, log.max() - 8) + 4) / 4).T


def convert(shard: Path) -> None:
    with webdataset.TarWriter(str(target / shard.name)) as writer:
        for sample in webdataset.WebDataset(str(shard), shardshuffle=False):
            samples, _ = librosa.load(io.BytesIO(sample["wav"]), sr=16000)
            key, text = sample["__key__"], sample["txt"]
            writer.write({"__key__": key, "npy": features(samples), "txt": text})


target.mkdir(parents=True, exist_ok=True)
features(np.zeros(8000, np.float32))  # librosa imports lazily: let the workers inherit that
with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
    pool.map(convert, sorted(source.glob("*.tar")), chunksize=1)
