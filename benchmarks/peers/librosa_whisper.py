"""SOURCE TARGET: Whisper features of a file or, on a process pool, of a folder."""

import multiprocessing
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1" if Path(sys.argv[1]).is_dir() else ""

import librosa
import numpy as np

source, target = map(Path, sys.argv[1:])


def save(file: Path, output: Path) -> None:
    samples, _ = librosa.load(file, sr=16000)
    mel = librosa.feature.melspectrogram(
        y=samples, sr=16000, n_fft=400, hop_length=160, n_mels=80, pad_mode="reflect"
    )
    log = np.log10(np.maximum(mel[:, :-1], 1e-10))
    output.parent.mkdir(parents=True, exist_ok=True)
    np.save(output, ((np.maximum(log, log.max() - 8) + 4) / 4).T)


if source.is_dir():
    files = [file for file in source.rglob("*") if file.suffix in (".wav", ".flac")]
    first, *rest = [(file, target / file.relative_to(source).with_suffix(".npy")) for file in files]
    save(*first)  # librosa imports lazily: let the workers inherit that
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        pool.starmap(save, rest)
else:
    save(source, target)
