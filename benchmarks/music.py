"""The constant-Q transform, chroma and tempo of an array in memory, beside librosa."""

from collections.abc import Callable

import librosa
import numpy as np
from threadpoolctl import threadpool_limits

from audiofx import Pipeline
from benchmarks.harness import RATE, agree, cells, race, speech, table

PRESET_RATE = 22050
PEERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "librosa-cqt": lambda samples: np.abs(librosa.cqt(samples)).T,
    "librosa-chroma": lambda samples: librosa.feature.chroma_stft(y=samples, tuning=0).T,
    "librosa-tempo": lambda samples: librosa.feature.tempo(y=samples),
}


def _row(preset: str, samples: np.ndarray) -> list[str]:
    pipeline = Pipeline.load(preset)
    contenders = {
        "audiofx": lambda: pipeline.run(samples),
        "librosa": lambda: PEERS[preset](samples),
    }
    agree(preset, {name: run() for name, run in contenders.items()}, 1e-3)
    return [f"`{preset}`", *cells(race(contenders, 5), list(contenders))]


def main() -> None:
    samples = librosa.resample(speech(600), orig_sr=RATE, target_sr=PRESET_RATE)
    with threadpool_limits(1):
        rows = (_row(preset, samples) for preset in PEERS)
        table("Music features of 10 minutes, one thread (ms)", ["", "audiofx", "librosa"], rows)
