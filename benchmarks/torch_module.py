"""The torch module's log-mel on the CPU, beside the same written by hand in torch."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import librosa
import torch

from audiofx import Pipeline
from benchmarks.harness import RATE, agree, cells, race, speech, table

SIZES = [(400, 160, 80), (512, 160, 80), (1024, 256, 80), (2048, 512, 128)]
FLOOR = 1e-5
COLUMNS = ["audiofx", "tuned torch", "tuned torch, clip by clip"]


class Work(NamedTuple):
    title: str
    clips: int
    seconds: int
    calls: int = 1
    has_lengths: bool = False
    """The frames are then centred, so that each row is also mirrored at its own end."""
    backward: bool = False


WORKS = [
    Work("1 s", 1, 1, calls=50),
    Work("10 s", 1, 10, calls=10),
    Work("16 x 10 s", 16, 10),
    Work("16 x 10 s, centred, with lengths", 16, 10, has_lengths=True),
    Work("16 x 2 s, with the gradient", 16, 2, backward=True),
]


def contenders(work: Work, n_fft: int, hop: int, mels: int) -> dict[str, Callable[[], Any]]:
    """The peer is the tuned torch of `features`. It takes no lengths, so it masks nothing."""
    stft = {"n_fft": n_fft, "hop_length": hop, "center": work.has_lengths}
    stages = [{"stft": {**stft, "spectrum": "power"}}, {"mel": {"n_mels": mels}}]
    pipeline = Pipeline.from_dict({"stages": [*stages, {"log": {"floor": FLOOR}}]})
    module = pipeline.to_torch(sample_rate=RATE)
    window = torch.hann_window(n_fft)
    bank = torch.from_numpy(librosa.filters.mel(sr=RATE, n_fft=n_fft, n_mels=mels).T.copy())
    audio = torch.tensor(speech(work.clips * work.seconds)).reshape(work.clips, -1)
    audio.requires_grad_(work.backward)
    lengths = torch.full([work.clips], audio.shape[1]) if work.has_lengths else None

    def by_hand(samples: torch.Tensor) -> torch.Tensor:
        bins = torch.stft(samples, window=window, return_complex=True, **stft)
        return ((bins.real**2 + bins.imag**2).mT @ bank).clamp_(min=FLOOR).log_()

    def timed(features: Callable[[], list[torch.Tensor]]) -> Callable[[], list[torch.Tensor]]:
        def run() -> list[torch.Tensor]:
            with torch.inference_mode(not work.backward):
                parts = features()
                if work.backward:
                    torch.autograd.grad(sum(part.sum() for part in parts), audio)
            return parts

        return run

    runs = {
        "audiofx": timed(lambda: [module(audio, lengths)[0]]),
        "tuned torch": timed(lambda: [by_hand(audio)]),
    }
    if work.clips > 1:
        runs["tuned torch, clip by clip"] = timed(lambda: list(map(by_hand, audio.split(1))))
    agree("log-mel", {name: torch.cat(run()).detach().numpy() for name, run in runs.items()}, 1e-3)
    return runs


def _rows() -> Iterator[list[str]]:
    for work in WORKS:
        for n_fft, hop, mels in SIZES:
            seconds = race(contenders(work, n_fft, hop, mels), rounds=5, calls=work.calls)
            fastest_peer = min(time for name, time in seconds.items() if name != "audiofx")
            ratio = f"{seconds['audiofx'] / fastest_peer:.2f}"
            yield [work.title, f"{n_fft}/{hop}/{mels}", *cells(seconds, COLUMNS), ratio]


def main() -> None:
    torch.set_num_threads(1)
    header = ["Audio", "n_fft/hop/mels", *COLUMNS, "audiofx's time over the faster peer's"]
    table("Log-mel in the torch module, one thread (ms)", header, _rows())
