"""With no options, the stft, mel and mfcc commands are Paddle's, at each file's own rate."""

import numpy as np
import paddle
import pytest
import soundfile
from click.testing import CliRunner

from audiofx.cli.main import cli
from tests.front_ends import Tolerance

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def stft(samples, rate):
    window = paddle.audio.functional.get_window("hann", 512, dtype="float32")
    return paddle.signal.stft(samples, 512, window=window)


def mel(samples, rate):
    return paddle.audio.features.LogMelSpectrogram(sr=rate)(samples)


def mfcc(samples, rate):
    """In float32, Paddle is itself 1.4e-2 off on the chirp, whose far bands hold only rounding."""
    return paddle.audio.features.MFCC(sr=rate, dtype="float64")(samples.astype("float64"))


COMMANDS = {
    "stft": (stft, Tolerance(1e-5, "share")),
    "mel": (mel, Tolerance(0.01, depth=80)),
    "mfcc": (mfcc, Tolerance(0.02)),
}


@pytest.mark.parametrize(
    "file",
    [
        "samples/speech/low-1.flac",
        "samples/chirp.wav",
        "data/speech/248/248-130644-0000.flac",
        "data/speech/1246/1246-124548-0000.flac",
        "data/music/trumpet.ogg",
        "data/music/robin.ogg",
    ],
)
@pytest.mark.parametrize("command", COMMANDS)
def test_command_equals_paddle(command, file, request, tmp_path, measured):
    folder, name = file.split("/", 1)
    path, output = request.getfixturevalue(folder) / name, tmp_path / "features.npy"
    result = CliRunner().invoke(cli, [command, str(path), "-o", str(output)])
    assert result.exit_code == 0, result.output

    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    reference, tolerance = COMMANDS[command]
    tensor = paddle.to_tensor(samples.mean(axis=1)[None])
    expected = reference(tensor, rate).numpy()[0].T
    error = tolerance.error(np.load(output), expected)
    assert measured("commands against Paddle", command, "error", error) <= tolerance.limit

    if command == "mfcc":  # it mixes the bands, so only whole frames can be within 80 dB
        bands = mel(tensor, rate).numpy()[0].T
        loud = bands.min(axis=1) >= bands.max() - 80
        assert np.abs(np.load(output) - expected)[loud].max(initial=0) <= 0.01
