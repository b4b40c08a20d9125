"""What other libraries' recipes need: further windows, files of constants, and `ref=np.max`."""

import librosa
import numpy as np
import pytest
import scipy.signal

from audiofx import AudioFxError
from tests.support import RATE, assert_close, pipeline, speech

pytestmark = pytest.mark.usefixtures("kernels")

POWER = {"n_fft": 400, "hop_length": 160, "spectrum": "power"}
SIGNALS = {"speech": speech(), "silence": np.zeros(4000, np.float32), "short": speech()[:201]}


def power(samples, window="hann"):
    spectrum = librosa.stft(samples, n_fft=400, hop_length=160, window=window, pad_mode="reflect")
    return np.abs(spectrum.T) ** 2


@pytest.mark.filterwarnings("ignore:n_fft=400 is too large")
@pytest.mark.parametrize("top_db", [None, 80, 30])
@pytest.mark.parametrize("signal", SIGNALS)
def test_decibels_below_the_maximum(signal, top_db):
    samples = SIGNALS[signal]
    bands = power(samples) @ librosa.filters.mel(sr=RATE, n_fft=400, n_mels=40).T
    db = {"db": {"ref_value": "max", "top_db": top_db}}
    actual = pipeline({"stft": POWER}, {"mel": {"n_mels": 40}}, db).run(samples)
    expected = librosa.power_to_db(bands, ref=np.max, top_db=top_db)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert actual.max() == 0


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("name", ["bartlett", "blackmanharris", "sine"])
def test_windows_equal_scipys(name, periodic):
    window = scipy.signal.get_window(name.replace("sine", "hann"), 400, fftbins=periodic)
    window = np.sqrt(window) if name == "sine" else window
    actual = pipeline({"stft": {**POWER, "window": name, "periodic": periodic}}).run(speech())
    assert_close(actual, power(speech(), window))


def test_librosas_lifter():
    dct = {"dct": {"n_mfcc": 20, "lifter": 22, "lifter_from": 1}}
    stages = {"stft": POWER}, {"mel": {"n_mels": 40}}, "db"
    expected = librosa.feature.mfcc(S=pipeline(*stages).run(speech()).T, lifter=22)
    assert_close(pipeline(*stages, dct).run(speech()), expected.T)


@pytest.mark.parametrize("shape", [(400,), (1, 1, 400)])
def test_a_window_from_a_file(shape, tmp_path):
    window = np.kaiser(400, 12)
    np.save(tmp_path / "window.npy", window.reshape(shape))
    actual = pipeline({"stft": {**POWER, "weights": str(tmp_path / "window.npy")}}).run(speech())
    assert_close(actual, power(speech(), window))


@pytest.mark.parametrize("stored", [np.asarray, np.transpose, lambda bank: bank[None]])
def test_a_filterbank_from_a_file(stored, tmp_path):
    bank = librosa.filters.mel(sr=RATE, n_fft=400, n_mels=30, norm=1)
    np.savez(tmp_path / "banks.npz", mel_30=stored(bank), mel_10=bank[:10])
    keys = {"weights": str(tmp_path / "banks.npz"), "prefix": "mel_30"}
    pipe = pipeline({"stft": POWER}, {"mel": keys})
    assert_close(pipe.run(speech()), power(speech()) @ bank.T)
    centres = librosa.mel_frequencies(32, fmax=RATE / 2)[1:-1]
    np.testing.assert_allclose(pipe.plan(RATE).outputs["mel"].frequencies, centres, rtol=0.03)


@pytest.mark.parametrize(
    ("stage", "array", "message"),
    [
        ("stft", np.ones(320), "Set win_length to 320"),
        ("stft", np.zeros(400), "no value above 0"),
        ("stft", np.ones((2, 400)), "no window"),
        ("mel", np.ones((80, 257)), "Set n_fft to 512"),
        ("mel", np.full((80, 201), np.nan), "NaN"),
        ("mel", np.array([{}]), "damaged"),
    ],
)
def test_a_file_that_does_not_fit(stage, array, message, tmp_path):
    np.save(tmp_path / "own.npy", array)
    stages = {"stft": POWER, "mel": {}}
    stages[stage] = {**stages[stage], "weights": str(tmp_path / "own.npy")}
    with pytest.raises(AudioFxError, match=message):
        pipeline(*({kind: keys} for kind, keys in stages.items())).plan(RATE)
