"""`audiofx.signal` and two of the operators against real Paddle and torch."""

import numpy as np
import paddle
import pytest
import soundfile
import torch
from numpy.testing import assert_allclose, assert_array_equal

from audiofx import ops, signal
from audiofx.errors import UsageError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DTYPES = ["int32", "int64", "float32", "float64", "complex64", "complex128"]


def call(function, convert, *arguments, **options):
    def tensor(value):
        return convert(value.copy()) if isinstance(value, np.ndarray) else value

    options = {key: tensor(value) for key, value in options.items()}
    return function(*map(tensor, arguments), **options).numpy()


def in_paddle(name, *arguments, **options):
    return call(getattr(paddle.signal, name), paddle.to_tensor, *arguments, **options)


def in_torch(name, *arguments, **options):
    options = {"return_complex": name == "stft", **options}
    return call(getattr(torch, name), torch.from_numpy, *arguments, **options)


def draw(rng, shape, dtype):
    real, imaginary = rng.integers(-99, 99, (2, *shape))
    return (real + 1j * imaginary if dtype.startswith("complex") else real).astype(dtype)


def assert_close(actual, expected):
    tolerance = 50 * np.finfo(expected.dtype).eps * np.abs(expected).max()
    assert_allclose(actual, expected, rtol=0, atol=tolerance, strict=True)


@pytest.fixture
def rng(request):
    return np.random.default_rng(list(request.node.name.encode()))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_framing_and_its_gradient(rng, dtype, axis, rank):
    for _ in range(5):
        x = draw(rng, rng.integers(1, 10, rank), dtype)
        size, hop = int(rng.integers(1, x.shape[axis] + 1)), int(rng.integers(1, 6))
        source = paddle.to_tensor(x, stop_gradient=False)
        frames = paddle.signal.frame(source, size, hop, axis)
        assert_array_equal(signal.frame(x, size, hop, axis), frames.numpy(), strict=True)

        grad = draw(rng, frames.shape, dtype)
        if hop <= size:
            expected = in_paddle("overlap_add", grad, hop, axis)
            assert_array_equal(signal.overlap_add(grad, hop, axis), expected, strict=True)
        (expected,) = paddle.grad(frames, source, paddle.to_tensor(grad))
        actual = signal.frame_grad(grad, x.shape, hop, axis)
        assert_array_equal(actual, expected.numpy(), strict=True)


@pytest.mark.parametrize("dtype", DTYPES[2:])
@pytest.mark.parametrize("reference", [in_paddle, in_torch])
def test_stft_options(rng, dtype, reference):
    for _ in range(60):
        n_fft = int(rng.integers(4, 33))
        x = draw(rng, [2, n_fft + rng.integers(40)][rng.integers(2) :], dtype)
        size = int(rng.integers(1, n_fft + 1))
        options = {
            "hop_length": int(rng.integers(1, 40)),
            "center": bool(rng.integers(2)),
            "pad_mode": "constant",
            "normalized": True,
            "onesided": False,
        }
        options = {key: value for key, value in options.items() if rng.random() < 0.5}
        if rng.random() < 0.7:
            window = rng.random(size).astype(x.real.dtype) if rng.random() < 0.7 else None
            options |= {"win_length": size, "window": window}
        assert_close(signal.stft(x, n_fft, **options), reference("stft", x, n_fft, **options))


def test_stft_as_pairs_and_with_a_complex_window(rng):
    x = draw(rng, (2, 50), "float32")
    for options in ({"return_complex": False}, {"window": draw(rng, (16,), "complex64")}):
        assert_close(signal.stft(x, 16, **options), in_torch("stft", x, 16, **options))


@pytest.mark.parametrize("dtype", DTYPES[4:])
@pytest.mark.parametrize(("reference", "n_fft"), [(in_paddle, 16), (in_torch, 16), (in_torch, 15)])
def test_istft_options(rng, dtype, reference, n_fft):
    for _ in range(40):
        center, normalized, onesided, is_complex = (rng.random(4) < 0.5).tolist()
        shape = [2, n_fft // 2 + 1 if onesided else n_fft, 12][rng.integers(2) :]
        x, size = draw(rng, shape, dtype), n_fft - 3 * center
        options = {
            "hop_length": int(rng.integers(2, 6)),
            "win_length": size,
            "window": rng.uniform(0.5, 1, size).astype(x.real.dtype),
            "center": center,
            "normalized": normalized,
            "onesided": onesided,
            "length": int(rng.integers(1, 25)) if rng.random() < 0.5 else None,
            "return_complex": is_complex and not onesided,
        }
        assert_close(signal.istft(x, n_fft, **options), reference("istft", x, n_fft, **options))


def test_istft_past_the_end_follows_torch(rng):
    x = draw(rng, (9, 5), "complex64")
    assert_close(signal.istft(x, 16, length=60), in_torch("istft", x, 16, length=60))


@pytest.mark.parametrize("reference", [in_paddle, in_torch])
def test_speech_and_silence(samples, reference):
    clip, _ = soundfile.read(samples / "speech" / "soft-1.flac", dtype="float32")
    x, options = np.pad(clip, 2000), {"hop_length": 160, "window": ops.hann_window(400)}
    spectrum = reference("stft", x, 400, **options)
    assert_close(signal.stft(x, 400, **options), spectrum)
    assert_close(
        signal.istft(spectrum, 400, **options), reference("istft", spectrum, 400, **options)
    )


X, SPECTRUM = np.ones(16), np.ones((5, 4), complex)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("frame", (X, 17, 1), {}),
        ("frame", (X, 0, 1), {}),
        ("frame", (X, 4, 0), {}),
        ("frame", (X, 4.0, 1), {}),
        ("frame", (SPECTRUM, 2, 1), {"axis": 1}),
        ("overlap_add", (X, 1), {}),
        ("overlap_add", (SPECTRUM, 6), {}),
        ("overlap_add", (SPECTRUM, 0), {}),
        ("stft", (X[None, None], 8), {}),
        ("stft", (X, 0), {}),
        ("stft", (X, 2), {}),
        ("stft", (X, 17), {"center": False}),
        ("stft", (X, 8), {"win_length": 9}),
        ("stft", (X, 8), {"window": X[:6]}),
        ("stft", (X, 8), {"pad_mode": "edge"}),
        ("stft", (X * 1j, 8), {"onesided": True}),
        ("istft", (SPECTRUM[0], 8), {}),
        ("istft", (SPECTRUM, 16), {}),
        ("istft", (SPECTRUM, 8), {"onesided": False}),
        ("istft", (SPECTRUM, 8), {"hop_length": 9}),
        ("istft", (SPECTRUM, 8), {"return_complex": True}),
        ("istft", (SPECTRUM, 8), {"window": np.hanning(8), "center": False}),
    ],
)
def test_the_same_calls_are_refused(name, arguments, options):
    with pytest.raises(UsageError):
        getattr(signal, name)(*arguments, **options)
    for reference in (in_paddle, in_torch) if name.endswith("stft") else (in_paddle,):
        with pytest.raises((AssertionError, IndexError, RuntimeError, TypeError, ValueError)):
            reference(name, *arguments, **options)


def test_integer_samples_are_accepted_as_in_paddle():
    assert_close(signal.stft(np.arange(16), 8), in_paddle("stft", np.arange(16), 8))


def test_a_real_spectrum_is_refused_as_in_torch():
    with pytest.raises(RuntimeError):
        in_torch("istft", SPECTRUM.real, 8)
    with pytest.raises(UsageError):
        signal.istft(SPECTRUM.real, 8)


def test_a_signal_shorter_than_n_fft_is_refused_as_in_paddle():
    with pytest.raises(AssertionError):
        in_paddle("stft", X, 20)
    with pytest.raises(UsageError):
        signal.stft(X, 20)


@pytest.mark.parametrize(("dtype", "zero"), [(torch.quint8, 128), (torch.qint8, -3)])
@pytest.mark.parametrize("axis", [-1, -2])
def test_quantized_layer_norm_equals_torchs(rng, dtype, zero, axis):
    real = torch.from_numpy(rng.standard_normal((4, 6, 80), np.float32))
    x, shape = torch.quantize_per_tensor(real, 0.03, zero, dtype), real.shape[axis:]
    scale, bias = rng.standard_normal((2, *shape), np.float32)
    expected = torch.ops.quantized.layer_norm(
        x, shape, torch.from_numpy(scale), torch.from_numpy(bias), 1e-5, 0.025, zero
    )
    codes = x.int_repr().numpy()
    actual = ops.quantized_layer_norm(codes, 0.03, zero, scale, bias, 0.025, zero, axis=axis)
    assert_array_equal(actual, expected.int_repr().numpy(), strict=True)


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_cubic_grid_sample_follows_torch(rng, padding_mode, align_corners):
    x, grid = rng.standard_normal((2, 3, 1, 5)), 2 * rng.standard_normal((2, 9, 9, 2))
    options = {"mode": "bicubic", "padding_mode": padding_mode, "align_corners": align_corners}
    expected = call(torch.nn.functional.grid_sample, torch.from_numpy, x, grid, **options)
    assert_close(ops.grid_sample(x, grid, **options), expected)
