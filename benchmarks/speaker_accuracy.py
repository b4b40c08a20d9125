"""How well the `speaker` preset and Resemblyzer tell speakers apart, over all pairs of clips."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from resemblyzer import VoiceEncoder, preprocess_wav

import audiofx
from benchmarks.harness import RATE, speech_folder, table

Array = NDArray[Any]

NOISE_RMS = 1e-3  # -60 dBFS


def with_noise_at_each_end(clip: Array) -> Array:
    random = np.random.default_rng(len(clip))
    before, after = NOISE_RMS * random.standard_normal((2, 3 * RATE), np.float32)
    return np.concatenate([before, clip, after])


def with_any_gain(clip: Array) -> Array:
    decibels = np.random.default_rng(len(clip)).uniform(-30, 0)
    return clip / np.abs(clip).max() * np.float32(10 ** (decibels / 20))


def with_noise_throughout(clip: Array) -> Array:
    random = np.random.default_rng(len(clip))
    level = np.float32(clip.std() * 10 ** (-random.uniform(10, 30) / 20))
    return clip + level * random.standard_normal(len(clip), np.float32)


CONDITIONS: dict[str, Callable[[Array], Array]] = {
    "as recorded": lambda clip: clip,
    "3 s of noise at -60 dBFS at each end": with_noise_at_each_end,
    "the first 2 s": lambda clip: clip[: 2 * RATE],
    "peaks from -30 to 0 dBFS": with_any_gain,
    "white noise throughout, 10 to 30 dB down": with_noise_throughout,
}


def pairs(embeddings: Array, speakers: Array) -> tuple[Array, Array]:
    """Each pair's cosine, the highest first, and whether it is of one speaker."""
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    first, second = np.triu_indices(len(unit), 1)
    scores = (unit @ unit.T)[first, second]
    order = np.argsort(-scores)
    return scores[order], (speakers[first] == speakers[second])[order]


def equal_error(scores: Array, same: Array) -> tuple[float, float]:
    """The rate in percent, and the score, at which misses and false alarms are nearest."""
    misses = 1 - np.cumsum(same) / same.sum()
    false_alarms = np.cumsum(~same) / (~same).sum()
    nearest = np.argmin(np.abs(misses - false_alarms))
    return float(50 * (misses[nearest] + false_alarms[nearest])), float(scores[nearest])


def _row(title: str, ours: Array, theirs: Array, speakers: Array) -> list[str]:
    scores, same = pairs(ours, speakers)
    (rate, threshold), (peer, _) = equal_error(scores, same), equal_error(*pairs(theirs, speakers))
    ranges = ["{:.2f} to {:.2f}".format(*np.percentile(scores[x], [5, 95])) for x in (same, ~same)]
    return [title, f"{rate:.2f}", f"{peer:.2f}", *ranges, f"{threshold:.2f}"]


def _rows() -> Iterator[list[str]]:
    paths = sorted(speech_folder().glob("*/*.flac"))
    speakers = np.array([path.parent.name for path in paths])
    clips = [audiofx.read_audio(path, sample_rate=RATE)[0] for path in paths]
    pipeline, encoder = audiofx.Pipeline.load("speaker"), VoiceEncoder("cpu", verbose=False)
    for title, change in CONDITIONS.items():
        changed = [change(clip) for clip in clips]
        ours = np.array([pipeline.run(clip) for clip in changed])
        theirs = np.array([encoder.embed_utterance(preprocess_wav(clip)) for clip in changed])
        yield _row(title, ours, theirs, speakers)
        if title == "as recorded":
            centred = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
            yield _row("the same, with `--subtract-mean`", *centred, speakers)


def main() -> None:
    header = ["Clips", "EER, `speaker`", "EER, Resemblyzer", "Same speaker", "Others", "Threshold"]
    table("Equal error rate (%), and the scores of `speaker`", header, _rows())
