"""Descriptors of arrays in memory, beside librosa."""

import librosa
import numpy as np
from threadpoolctl import threadpool_limits

from audiofx import Pipeline
from benchmarks.harness import RATE, agree, cells, on_numpy, race, speech, table

SPECTRAL = [f"spectral_{x}" for x in ("centroid", "bandwidth", "rolloff", "flatness", "contrast")]
OF_SAMPLES = ["rms", "zero_crossing_rate"]
STFT = {"n_fft": 2048, "hop_length": 512, "pad_mode": "constant"}


def descriptors() -> Pipeline:
    stages = [
        {"stft": {**STFT, "spectrum": "magnitude"}},
        *({kind: {"input": "stft"}} for kind in SPECTRAL),
        *({kind: {"input": "audio"}} for kind in OF_SAMPLES),
        {"concat": {"inputs": SPECTRAL + OF_SAMPLES}},
    ]
    return Pipeline.from_dict({"audio": {"sample_rate": RATE}, "stages": stages})


def with_librosa(samples: np.ndarray) -> list[np.ndarray]:
    """One STFT serves all five, and the bandwidth is given the centroid."""
    feature, spectrum = librosa.feature, np.abs(librosa.stft(samples, **STFT))
    centroid = feature.spectral_centroid(S=spectrum, sr=RATE)
    return [
        centroid,
        feature.spectral_bandwidth(S=spectrum, sr=RATE, centroid=centroid),
        feature.spectral_rolloff(S=spectrum, sr=RATE),
        feature.spectral_flatness(S=spectrum),
        feature.spectral_contrast(S=spectrum, sr=RATE),
        feature.rms(y=samples),
        feature.zero_crossing_rate(samples),
    ]


def _descriptor_row() -> list[str]:
    samples, pipeline = speech(600), descriptors()
    plain = on_numpy(pipeline)
    columns = zip(pipeline.run(samples).T, np.concatenate(with_librosa(samples)), strict=True)
    for number, (ours, theirs) in enumerate(columns):
        # By their means, as a rolloff's ties and a contrast's empty valleys differ in some frames.
        agree(f"column {number}", {"audiofx": ours.mean(), "librosa": theirs.mean()}, 1e-3)
    contenders = {
        "audiofx": lambda: pipeline.run(samples),
        "on NumPy": lambda: plain.run(samples),
        "librosa": lambda: with_librosa(samples),
    }
    return ["five spectral, RMS, zero crossings", *cells(race(contenders, 5), list(contenders))]


def main() -> None:
    with threadpool_limits(1):
        header = ["", "audiofx", "on NumPy", "librosa"]
        table("Descriptors of 10 minutes, one thread (ms)", header, [_descriptor_row()])
