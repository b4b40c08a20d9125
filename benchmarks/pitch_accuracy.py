"""How well each tracker finds a known pitch: that from which WORLD resynthesised some speech."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import librosa
import numpy as np
import parselmouth
import pyworld
import scipy.ndimage
import soundfile

from audiofx import Pipeline
from benchmarks.harness import RATE, speech_folder, table

HOP = RATE // 100
EXCERPT = slice(5 * RATE, 10 * RATE)
"""Of each speaker's first utterance. The default method was tuned on the seconds before it."""
LOW_VOICE_HZ = 155
SHORTEST_VOICE_FRAMES = 6


class Utterance(NamedTuple):
    samples: np.ndarray
    f0: np.ndarray
    """Every 10 ms, and 0 where unvoiced."""


def resynthesised(samples: np.ndarray) -> Utterance:
    f0, times = pyworld.harvest(samples, RATE, f0_floor=55, f0_ceil=600, frame_period=5)
    for run in scipy.ndimage.find_objects(scipy.ndimage.label(f0 > 0)[0]):
        steady = scipy.ndimage.median_filter(f0[run], 5, mode="nearest")
        smooth = scipy.ndimage.uniform_filter1d(steady, 3, mode="nearest")
        f0[run] = smooth * (len(smooth) >= SHORTEST_VOICE_FRAMES)
    envelope = pyworld.cheaptrick(samples, f0, times, RATE)
    aperiodicity = pyworld.d4c(samples, f0, times, RATE)
    # WORLD renders a frame that is wholly aperiodic as noise, whatever its pitch.
    truth = f0 * (aperiodicity[:, 0] < 0.9)
    return Utterance(
        pyworld.synthesize(f0, envelope, aperiodicity, RATE)[: len(samples)], truth[::2]
    )


def with_noise(utterance: Utterance, snr_db: float = 10) -> Utterance:
    noise = np.random.default_rng(0).standard_normal(len(utterance.samples))
    gain = utterance.samples.std() * 10 ** (-snr_db / 20)
    return utterance._replace(samples=utterance.samples + gain * noise)


def ours(**keys: object) -> Callable[[np.ndarray], np.ndarray]:
    pipeline = Pipeline.from_dict({"stages": [{"pitch": {"hop_length": HOP, **keys}}]})
    return lambda samples: pipeline.run(samples, RATE)[:, 0]


def praat(samples: np.ndarray) -> np.ndarray:
    pitch = parselmouth.Sound(samples, RATE).to_pitch()
    times = np.arange(0, len(samples) + 1, HOP) / RATE
    return np.nan_to_num([pitch.get_value_at_time(time) for time in times])


def pyin(samples: np.ndarray) -> np.ndarray:
    keys = {"fmin": 65, "fmax": 600, "frame_length": 1024, "hop_length": HOP}
    return librosa.pyin(samples, sr=RATE, fill_na=0, **keys)[0]


def accuracy(found: np.ndarray, truth: np.ndarray) -> str:
    """Return the percent of voiced frames within 50 cents, and the F1 of the voicing decision."""
    both = (found > 0) & (truth > 0)
    near = np.abs(np.log2(found[both] / truth[both])) < 50 / 1200
    f1 = 2 * both.sum() / (np.count_nonzero(found) + np.count_nonzero(truth))
    return f"{100 * near.sum() / np.count_nonzero(truth):.1f} / {100 * f1:.1f}"


def _rows(groups: list[list[Utterance]]) -> Iterator[list[str]]:
    trackers = {
        "audiofx": ours(),
        "Praat, its defaults": praat,
        "librosa's pYIN, 64 ms frames": pyin,
        "`method: yin`, 32 ms frames": ours(method="yin", frame_length=512),
    }
    for name, tracker in trackers.items():
        found = [np.concatenate([tracker(each.samples) for each in group]) for group in groups]
        truths = [np.concatenate([each.f0 for each in group]) for group in groups]
        yield [name, *map(accuracy, found, truths)]


def main() -> None:
    speakers = sorted(folder for folder in speech_folder().iterdir() if folder.is_dir())
    excerpts = [soundfile.read(min(folder.glob("*.flac")))[0][EXCERPT] for folder in speakers]
    clean = [resynthesised(samples) for samples in excerpts if len(samples) >= RATE]
    is_low = [np.median(each.f0[each.f0 > 0]) < LOW_VOICE_HZ for each in clean]
    low = [each for each, is_so in zip(clean, is_low, strict=True) if is_so]
    high = [each for each, is_so in zip(clean, is_low, strict=True) if not is_so]
    groups = [low, high, list(map(with_noise, low)), list(map(with_noise, high))]
    header = ["Tracker", "Low voices", "High voices", "Low, in noise", "High, in noise"]
    title = f"Pitch within 50 cents / F1 of voicing (%), {len(low)} low and {len(high)} high voices"
    table(title, header, _rows(groups))
