import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from audiofx import ops


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((7,), {}),
        ((3,), {"axis": 0}),
        ((5,), {"axis": -1}),
        ((3, 3, 5), {"block_size": 3}),
    ],
)
def test_agrees_with_onnxruntime(runtime, rng, noise, dtype, shape, attributes):
    scale = rng.uniform(0.005, 0.05, shape).astype(np.float32)
    x, zero = noise(3, 7, 5), rng.integers(0, 100, shape).astype(dtype)
    codes = ops.quantize_linear(x, scale, zero, **attributes)
    assert_array_equal(codes, runtime("QuantizeLinear", x, scale, zero, **attributes), strict=True)
    expected = runtime("DequantizeLinear", codes, scale, zero, **attributes)
    assert_array_equal(
        ops.dequantize_linear(codes, scale, zero, **attributes), expected, strict=True
    )


def test_halves_round_to_even_before_the_zero_point_is_added():
    assert ops.quantize_linear([0.5, 1.5, 2.5, -0.5], 1.0, np.int8(1)).tolist() == [1, 3, 3, 1]


@pytest.mark.filterwarnings("error")
def test_extremes_saturate_and_nan_takes_the_lowest_code():
    x = np.float32([3e38, np.inf, -3e38, -np.inf, np.nan])
    assert ops.quantize_linear(x, 0.01, output_dtype=3).tolist() == [127, 127, -128, -128, -128]


def test_precision_and_output_types():
    x, scale = np.float32(2049), np.float32(1)
    assert ops.quantize_linear(x, scale, output_dtype=5) == 2049
    assert ops.quantize_linear(x, scale, output_dtype=5, precision=10) == 2048
    assert ops.dequantize_linear(np.int8([1]), scale, output_dtype=10).dtype == np.float16


@given(x=st.floats(-1, 1, width=32), scale=st.floats(0.01, 1), zero=st.integers(-20, 20))
def test_round_trip_is_within_half_a_step(x, scale, zero):
    codes = ops.quantize_linear(x, scale, np.int8(zero))
    assert abs(ops.dequantize_linear(codes, scale, zero) - x) <= scale / 2 + 1e-6
