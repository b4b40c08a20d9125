"""The pitch of arrays in memory, beside librosa."""

import sys
from collections.abc import Iterator
from functools import partial

import librosa
import numpy as np
from threadpoolctl import threadpool_limits

from audiofx import Pipeline
from benchmarks.harness import RATE, cells, on_numpy, race, speech, table

SETTINGS = [(65, 2093, 2048, 512), (60, 400, 1024, 160)]


def _pyin_rows() -> Iterator[list[str]]:
    samples = speech(30)
    for f_min, f_max, frame, hop in SETTINGS:
        frames = {"frame_length": frame, "hop_length": hop}
        stage = {"pitch": {"method": "pyin", "f_min": f_min, "f_max": f_max, **frames}}
        pipeline = Pipeline.from_dict({"audio": {"sample_rate": RATE}, "stages": [stage]})
        keys = {"fmin": f_min, "fmax": f_max, "sr": RATE, "fill_na": 0, **frames}
        contenders = {
            "audiofx": partial(pipeline.run, samples),
            "on NumPy": partial(on_numpy(pipeline).run, samples),
            "librosa": partial(librosa.pyin, samples, **keys),
        }
        equal = np.isclose(contenders["audiofx"]()[:, 0], contenders["librosa"]()[0]).mean()
        if equal < 0.99:
            sys.exit(f"pYIN: only {equal:.1%} of the frames equal librosa's")
        yield [
            f"{f_min} to {f_max} Hz, {frame}/{hop}",
            *cells(race(contenders, 3), list(contenders)),
        ]


def main() -> None:
    with threadpool_limits(1):
        header = ["Range, frame/hop", "audiofx", "on NumPy", "librosa"]
        table("pYIN of 30 s, one thread (ms)", header, _pyin_rows())
