"""How well the `speaker` preset and Resemblyzer tell speakers apart, over all pairs of clips.

    python benchmarks/speaker_accuracy.py FOLDER

FOLDER holds one folder of FLAC files a speaker, as LibriSpeech does. The exit status is 1 if the
preset misses a target: an equal error rate no higher than Resemblyzer's in each condition and,
with the set's mean subtracted, at most half of Resemblyzer's on the clips as recorded.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from resemblyzer import VoiceEncoder, preprocess_wav

import audiofx

Array = NDArray[Any]

RATE = 16000
NOISE_RMS = 1e-3  # -60 dBFS


def with_noise_at_each_end(clip: Array) -> Array:
    random = np.random.default_rng(len(clip))
    before, after = NOISE_RMS * random.standard_normal((2, 3 * RATE), np.float32)
    return np.concatenate([before, clip, after])


CONDITIONS: dict[str, Callable[[Array], Array]] = {
    "as recorded": lambda clip: clip,
    "3 s of noise at each end": with_noise_at_each_end,
    "first 2 s": lambda clip: clip[: 2 * RATE],
}


def equal_error_rate(embeddings: Array, speakers: Array) -> float:
    """In percent, at the cosine threshold where misses and false alarms are nearest."""
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    first, second = np.triu_indices(len(unit), 1)
    most_alike_first = np.argsort(-(unit @ unit.T)[first, second])
    same = (speakers[first] == speakers[second])[most_alike_first]
    misses = 1 - np.cumsum(same) / same.sum()
    false_alarms = np.cumsum(~same) / (~same).sum()
    nearest = np.argmin(np.abs(misses - false_alarms))
    return float(50 * (misses[nearest] + false_alarms[nearest]))


def report(title: str, ours: float, theirs: float, target: float) -> bool:
    print(f"{title:<30}{ours:>8.2f}{theirs:>13.2f}{'' if ours <= target else '  target missed'}")
    return ours <= target


def main() -> int:
    parser = argparse.ArgumentParser(description="Equal error rates beside Resemblyzer's.")
    parser.add_argument("folder", type=Path, help="one folder of FLAC files a speaker")
    folder = parser.parse_args().folder
    paths = sorted(folder.glob("*/**/*.flac"))
    speakers = np.array([path.relative_to(folder).parts[0] for path in paths])
    if not 1 < len(set(speakers)) < len(paths):
        parser.error(f"{folder} needs several speakers, at least one with several FLAC files.")
    clips = [audiofx.read_audio(path, sample_rate=RATE)[0] for path in paths]
    pipeline, encoder = audiofx.Pipeline.load("speaker"), VoiceEncoder("cpu", verbose=False)

    print(f"{len(clips)} clips of {len(set(speakers))} speakers")
    print(f"{'Equal error rate, %':<30}{'audiofx':>8}{'Resemblyzer':>13}")
    met = []
    for title, change in CONDITIONS.items():
        changed = [change(clip) for clip in clips]
        embeddings = [
            np.array([pipeline.run(clip) for clip in changed]),
            np.array([encoder.embed_utterance(preprocess_wav(clip)) for clip in changed]),
        ]
        ours, theirs = (equal_error_rate(rows, speakers) for rows in embeddings)
        met.append(report(title, ours, theirs, target=theirs))
        if title == "as recorded":
            centred = [equal_error_rate(rows - rows.mean(axis=0), speakers) for rows in embeddings]
            met.append(report("the same, mean subtracted", centred[0], centred[1], theirs / 2))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
