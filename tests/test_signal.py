import re
from functools import partial

import librosa
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from audiofx import ops, signal
from audiofx.errors import UsageError

pytestmark = pytest.mark.usefixtures("kernels")

DTYPES = [np.int32, np.int64, np.float32, np.float64, np.complex64, np.complex128]


@pytest.fixture(scope="module")
def speech(samples):
    clip, _ = soundfile.read(samples / "speech" / "high-1.flac", 30001, dtype="float32")
    return np.pad(clip, (2000, 0))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("shape", [(9,), (4, 4), (7, 2, 10)])
def test_frame_agrees_with_librosa(dtype, axis, shape):
    x = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    frames = signal.frame(x, 4, 3, axis)
    expected = librosa.util.frame(x, frame_length=4, hop_length=3, axis=axis)
    assert_array_equal(frames, expected, strict=True)
    assert not np.shares_memory(frames, x)


@given(
    size=st.integers(1, 8),
    hop=st.integers(1, 10),
    spare=st.integers(0, 20),
    axis=st.sampled_from([0, -1]),
    others=st.lists(st.integers(1, 3), max_size=2),
)
def test_frame_grad_adds_each_value_where_its_sample_came_from(size, hop, spare, axis, others):
    shape = (size + spare, *others) if axis == 0 else (*others, size + spare)
    count = np.prod(shape)
    sources = signal.frame(np.arange(count).reshape(shape), size, hop, axis)
    grad = np.random.default_rng(0).integers(-99, 99, sources.shape)
    expected = np.bincount(sources.ravel(), grad.ravel(), count).reshape(shape)
    assert_array_equal(signal.frame_grad(grad, shape, hop, axis), expected)


def test_overlap_add_in_both_layouts():
    frames = np.int32([[1, 2, 3], [10, 20, 30]])
    expected = np.int32([1, 2, 13, 20, 30])
    assert_array_equal(signal.overlap_add(frames, 2, axis=0), expected, strict=True)
    assert_array_equal(signal.overlap_add(frames.T, 2), expected, strict=True)


@pytest.mark.parametrize(("n_fft", "win_length"), [(512, 512), (512, 399), (401, 400)])
@pytest.mark.parametrize("edges", [{"center": False}, {}, {"pad_mode": "constant"}])
@pytest.mark.parametrize("length", [512, 513, None])
def test_stft_agrees_with_librosa(speech, n_fft, win_length, edges, length):
    x = speech[::-1][:length]
    options = {"n_fft": n_fft, "win_length": win_length, "window": ops.hann_window(win_length)}
    expected = librosa.stft(x, hop_length=n_fft // 4, **options, **{"pad_mode": "reflect", **edges})
    assert_allclose(signal.stft(x, **options, **edges), expected, atol=2e-5, strict=True)


def test_normalized_two_sided_stft_keeps_the_energy(speech):
    x = speech[:32000].reshape(2, -1)
    options = {"center": False, "normalized": True, "onesided": False, "return_complex": False}
    pairs = signal.stft(x, 400, 400, **options)
    assert (pairs.shape, pairs.dtype) == ((2, 400, 40, 2), np.float32)
    assert_allclose(np.square(pairs).sum((1, 2, 3)), np.square(x).sum(1), rtol=1e-5)


@pytest.mark.parametrize(("n_fft", "hop"), [(512, 128), (400, 160), (255, 64)])
def test_round_trip_returns_16_bit_speech(speech, n_fft, hop):
    options = {"n_fft": n_fft, "hop_length": hop, "window": ops.hann_window(n_fft)}
    restored = signal.istft(signal.stft(speech, **options), length=len(speech), **options)
    assert_array_equal(np.rint(restored * 32768), speech * 32768, strict=True)


@given(
    n_fft=st.integers(4, 33),
    spare=st.integers(0, 50),
    normalized=st.booleans(),
    is_complex=st.booleans(),
)
def test_istft_undoes_stft(n_fft, spare, normalized, is_complex):
    real, imaginary = np.random.default_rng(0).standard_normal((2, 3, n_fft + spare))
    x = real + 1j * imaginary if is_complex else real
    options = {"window": np.hamming(n_fft), "normalized": normalized, "onesided": not is_complex}
    spectrum = signal.stft(x, n_fft, **options)
    restored = signal.istft(
        spectrum, n_fft, length=x.shape[1], return_complex=is_complex, **options
    )
    assert_allclose(restored, x, atol=1e-12, strict=True)


def test_istft_fills_a_longer_length_with_zeros():
    restored = signal.istft(
        signal.stft(np.ones(8), 4, 4, center=False), 4, 4, center=False, length=10
    )
    assert_allclose(restored, [1] * 8 + [0, 0])


X, SPECTRUM = np.ones(16), np.ones((5, 4), complex)

# In each message, * stands for any text.
REFUSALS = {
    "axis is 1*0 or -1": partial(signal.frame, X, 4, 2, 1),
    "frame_length is 17*only 16": partial(signal.frame, X, 17, 2),
    "frame_length is 2.0*integer": partial(signal.frame, X, 2.0, 2),
    "hop_length is 0*at least 1": partial(signal.frame, X, 4, 0),
    "single number*one axis": partial(signal.frame, 1.0, 1, 1),
    "grad has shape (5, 4)*(5, 6)": partial(signal.frame_grad, SPECTRUM, [16], 2),
    "x has shape (16,)*2 axes": partial(signal.overlap_add, X, 2),
    "hop_length is 6*frame length, 5": partial(signal.overlap_add, SPECTRUM, 6),
    "x has shape (1, 1, 16)*[batch, samples]": partial(signal.stft, X[None, None], 8),
    "n_fft is 17*only 16": partial(signal.stft, X, 17),
    "win_length is 9*n_fft, 8": partial(signal.stft, X, 8, win_length=9),
    "window has shape (6,)*(8,)": partial(signal.stft, X, 8, window=X[:6]),
    "pad_mode 'edge'*reflect": partial(signal.stft, X, 8, pad_mode="edge"),
    "onesided is True*complex input": partial(signal.stft, X * 1j, 8, onesided=True),
    "x is float64*complex64": partial(signal.istft, SPECTRUM.real, 8),
    "x has shape (5, 0)*non-empty": partial(signal.istft, SPECTRUM[:, :0], 8),
    "x has 5 bins*needs 9": partial(signal.istft, SPECTRUM, 16),
    "hop_length is 5*win_length, 4": partial(signal.istft, SPECTRUM, 8, 5, 4),
    "onesided is True*return_complex": partial(signal.istft, SPECTRUM, 8, return_complex=True),
    "window is complex*return_complex": partial(signal.istft, SPECTRUM, 8, window=X[:8] * 1j),
    "sample 0*center=True": partial(signal.istft, SPECTRUM, 8, window=np.hanning(8), center=False),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(UsageError, match=re.escape(message).replace(r"\*", ".*")):
        REFUSALS[message]()
