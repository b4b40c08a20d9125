"""How well the speaker presets and Resemblyzer tell speakers apart, over all pairs of clips."""

from collections.abc import Callable, Iterator
from functools import cache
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


@cache
def _music() -> Array:
    path = max(speech_folder().with_name("music").iterdir(), key=lambda file: file.stat().st_size)
    return audiofx.read_audio(path, sample_rate=RATE)[0]


def with_music_at_each_end(clip: Array) -> Array:
    starts = np.random.default_rng(len(clip)).integers(0, len(_music()) - 5 * RATE, 2)
    before, after = (_music()[start : start + 5 * RATE] for start in starts)
    return np.concatenate([before, clip, after])


CONDITIONS: dict[str, Callable[[Array], Array]] = {
    "as recorded": lambda clip: clip,
    "3 s of noise at -60 dBFS at each end": with_noise_at_each_end,
    "5 s of music at each end": with_music_at_each_end,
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


def _row(title: str, embeddings: list[Array], speakers: Array) -> list[str]:
    """The scores are those of the first embeddings."""
    rates = [f"{equal_error(*pairs(each, speakers))[0]:.2f}" for each in embeddings]
    scores, same = pairs(embeddings[0], speakers)
    ranges = ["{:.2f} to {:.2f}".format(*np.percentile(scores[x], [5, 95])) for x in (same, ~same)]
    return [title, *rates, *ranges, f"{equal_error(scores, same)[1]:.2f}"]


def _rows() -> Iterator[list[str]]:
    paths = sorted(speech_folder().glob("*/*.flac"))
    speakers = np.array([path.parent.name for path in paths])
    clips = [audiofx.read_audio(path, sample_rate=RATE)[0] for path in paths]
    encoder = VoiceEncoder("cpu", verbose=False)
    embedders = [
        audiofx.Pipeline.load("speaker").run,
        audiofx.Pipeline.load("speaker-vad").run,
        lambda clip: encoder.embed_utterance(preprocess_wav(clip)),
    ]
    for title, change in CONDITIONS.items():
        changed = [change(clip) for clip in clips]
        embeddings = [np.array([embed(clip) for clip in changed]) for embed in embedders]
        yield _row(title, embeddings, speakers)
        if title == "as recorded":
            centred = [each - each.mean(axis=0) for each in embeddings]
            yield _row("the same, with `--subtract-mean`", centred, speakers)


def main() -> None:
    header = [
        "Clips",
        "`speaker`",
        "`speaker-vad`",
        "Resemblyzer",
        "Same speaker",
        "Others",
        "Threshold",
    ]
    table("Equal error rate (%), and the scores of `speaker`", header, _rows())
