import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from audiofx import ops


@pytest.mark.parametrize("axis", range(-3, 3))
@pytest.mark.parametrize("biased", [False, True])
def test_agrees_with_onnxruntime(runtime, noise, speech, axis, biased):
    x = speech.reshape(9, 25, 80)
    inputs = x, noise(*x.shape[axis:]), noise(*x.shape[axis:]) if biased else None
    expected = runtime("LayerNormalization", *inputs, outputs=3, axis=axis, epsilon=1e-3)
    actual = ops.layer_normalization(*inputs, axis=axis, epsilon=1e-3)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_allclose(ours, theirs, rtol=2e-5, atol=1e-5, strict=True)


@given(level=st.floats(-1e6, 1e6, width=32), size=st.integers(1, 500))
def test_a_constant_row_becomes_exactly_zero(level, size):
    y, _, _ = ops.layer_normalization(np.full((2, size), level, np.float32), None)
    assert not y.any()


def test_a_large_offset_does_not_cancel_the_variance(noise):
    y, _, _ = ops.layer_normalization(noise(4, 256) + 1e4, None)
    assert_allclose(y.std(axis=1), 1, atol=1e-4)


def test_float16_is_computed_in_float32():
    y, mean, _ = ops.layer_normalization(np.float16([[-6e4, 6e4]]), np.float16([1, 1]))
    assert (y.tolist(), y.dtype, mean.dtype) == ([[-1, 1]], np.float16, np.float32)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_quantized_form_is_the_three_operators(runtime, rng, noise, dtype):
    x, scale, bias = rng.integers(0, 256, (20, 16)).astype(dtype), noise(16), noise(16)
    real = runtime("DequantizeLinear", x, np.float32(0.1), dtype(3))
    normal = runtime("LayerNormalization", real, scale, bias)
    expected = runtime("QuantizeLinear", normal, np.float32(0.02), dtype(100))
    actual = ops.quantized_layer_norm(x, 0.1, 3, scale, bias, 0.02, 100)
    np.testing.assert_array_equal(actual, expected, strict=True)
