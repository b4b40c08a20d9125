"""SOURCE TARGET: the means and variances of descriptors and the tempo, on a process pool."""

import multiprocessing
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import librosa
import numpy as np

source, target = map(Path, sys.argv[1:])


def save(file: Path, output: Path) -> None:
    samples, rate = librosa.load(file)
    feature = librosa.feature
    rows = np.concatenate(
        [
            feature.rms(y=samples),
            feature.zero_crossing_rate(samples),
            feature.spectral_centroid(y=samples, sr=rate),
            feature.spectral_bandwidth(y=samples, sr=rate),
            feature.spectral_rolloff(y=samples, sr=rate),
            feature.spectral_flatness(y=samples),
            feature.spectral_contrast(y=samples, sr=rate),
            feature.chroma_stft(y=samples, sr=rate, tuning=0),
            feature.mfcc(y=samples, sr=rate),
        ]
    )
    tempo = feature.tempo(y=samples, sr=rate)
    output.parent.mkdir(parents=True, exist_ok=True)
    np.save(output, np.concatenate([rows.mean(axis=1), rows.var(axis=1), tempo]))


files = [file for file in source.rglob("*") if file.suffix in (".wav", ".flac")]
first, *rest = [(file, target / file.relative_to(source).with_suffix(".npy")) for file in files]
save(*first)  # librosa imports lazily: let the workers inherit that
with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
    pool.starmap(save, rest)
