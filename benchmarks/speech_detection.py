"""The preset silero-vad beside its makers' fastest model, on onnxruntime."""

from functools import partial

import numpy as np
from silero_vad import load_silero_vad
from threadpoolctl import threadpool_limits

from audiofx import Pipeline
from benchmarks.harness import agree, cells, on_numpy, race, speech, table


def main() -> None:
    samples, pipeline = speech(600), Pipeline.load("silero-vad")
    sequence_model = load_silero_vad(sequence=True)
    contenders = {
        "audiofx": partial(pipeline.run, samples),
        "on NumPy": partial(on_numpy(pipeline).run, samples),
        "the makers' sequence model": partial(sequence_model.audio_forward, samples),
    }
    agree("silero-vad", {name: np.ravel(run()) for name, run in contenders.items()}, 1e-4)
    with threadpool_limits(1):
        row = ["`silero-vad`", *cells(race(contenders, 5), list(contenders))]
    table("Speech detection in 10 minutes, one thread (ms)", ["", *contenders], [row])
