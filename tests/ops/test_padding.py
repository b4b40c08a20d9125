import numpy as np
import pytest
from numpy.testing import assert_array_equal

from audiofx import ops


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_agrees_with_onnxruntime(runtime, rng, mode, dtype):
    for _ in range(25):
        rank = rng.integers(1, 4)
        x = rng.integers(0, 100, rng.integers(6, 9, rank)).astype(dtype)
        axes = rng.permutation(rank)[: rng.integers(1, rank + 1)] - rank * rng.integers(2)
        inputs = x, rng.integers(-2, 4, 2 * len(axes)), dtype(7), axes
        expected = runtime("Pad", *inputs, mode=mode)
        assert_array_equal(ops.pad(*inputs, mode=mode), expected, strict=True)


def test_wrap_goes_round_more_than_once():
    assert ops.pad([1, 2], [3, 2], mode="wrap").tolist() == [2, 1, 2, 1, 2, 1, 2]


@pytest.mark.parametrize(("data", "fill"), [(["a"], ""), ([True], False), ([1.5], 0)])
def test_default_fill_suits_the_type(data, fill):
    assert ops.pad(data, [0, 1]).tolist() == [*data, fill]
