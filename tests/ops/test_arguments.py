"""Every refusal gives the value and the rule."""

import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from audiofx import ops
from audiofx.errors import UsageError


def ones(*shape):
    return np.ones(shape, np.float32)


SIGNAL, MATRIX, CODES = ones(1, 8, 1), ones(2, 3), np.ones((2, 3), np.int8)
stft, dft = partial(ops.stft, SIGNAL), partial(ops.dft, SIGNAL)
pad, resize = partial(ops.pad, MATRIX), partial(ops.resize, MATRIX)
to_size = partial(resize, None, None, [4, 4])
quantize, normalize = partial(ops.quantize_linear, MATRIX), partial(ops.layer_normalization, MATRIX)
sample = partial(ops.grid_sample, ones(1, 1, 4))
convolve = partial(ops.conv_transpose, ones(1, 2, 3), ones(2, 1, 2))
lstm = partial(ops.lstm, ones(4, 2, 3), ones(1, 8, 3), ones(1, 8, 2))

# In each message, * stands for any text.
REFUSALS = {
    "signal has shape (2, 3)*[batch, samples": partial(ops.stft, MATRIX, 1),
    "signal is int8*float32": partial(ops.stft, CODES, 1),
    "frame_step is 0*at least 1": partial(stft, 0),
    "frame_step is 1.5*an integer": partial(stft, 1.5),
    "frame_length is 9*only 8": partial(stft, 1, None, 9),
    "window has shape (3,)*(4,)": partial(stft, 1, ones(3), 4),
    "onesided is 1*complex": partial(ops.stft, ones(1, 8, 2), 1),
    "input has shape (2, 3)*1 (real)": partial(ops.dft, MATRIX),
    "axis is 2*real and imaginary": partial(dft, None, -1),
    "axis is 3*[-3, 2]": partial(dft, None, 3),
    "dft_length is 0*at least 1": partial(dft, 0),
    "(1, 8, 1)*inverse needs complex": partial(dft, inverse=1, onesided=1),
    "(8, 2)*needs real": partial(ops.dft, ones(8, 2), onesided=1),
    "size is -1*at least 1": partial(ops.hann_window, -1),
    "output_datatype is 8*1 (float32)": partial(ops.blackman_window, 4, output_datatype=8),
    "alpha is 0.6*opset 29": partial(ops.hamming_window, 4, alpha=0.6, opset=17),
    "upper_edge_hertz 5000*4000": partial(ops.mel_weight_matrix, 8, 16, 8000, 0, 5000),
    "Scale has shape (2,)*(2, 3)": partial(normalize, ones(2)),
    "epsilon is -1*at least 0": partial(normalize, None, epsilon=-1),
    "stash_type is 6*float32": partial(normalize, None, stash_type=6),
    "(2, 0)*not be empty": partial(ops.layer_normalization, ones(2, 0), None),
    "y_scale holds 0*divided": partial(quantize, 0.0),
    "y_scale holds nan*finite": partial(quantize, np.nan),
    "y_scale has shape (2,)*(3,)": partial(quantize, ones(2)),
    "y_scale has shape (2, 3)*(2, 2)": partial(quantize, MATRIX, block_size=2),
    "y_zero_point is 300*uint8": partial(quantize, 1.0, 300),
    "y_zero_point has shape (2,)*(3,)": partial(quantize, ones(3), np.int8([0, 0])),
    "y_zero_point is int8*uint8": partial(quantize, 1.0, np.int8(0), output_dtype=2),
    "is int64*int8, uint8": partial(quantize, 1.0, np.int64(0)),
    "x is float32*int8": partial(ops.dequantize_linear, MATRIX, 1.0),
    "first input is ndarray*list": partial(ops.sequence_map, MATRIX, body=abs),
    "lengths [1, 2]*equally long": partial(ops.sequence_map, [1], [1, 2], body=max),
    "returned [1, 2]*as many": partial(ops.sequence_map, [1, 2], body=lambda n: (n,) * n),
    "pads is [1, 1]*4 entries": partial(pad, [1, 1]),
    "pads is [0.5]*integers": partial(pad, [0.5]),
    "axes is [1, -1]*twice": partial(pad, [0] * 4, None, [1, -1]),
    "mode 'reflekt'*'reflect'": partial(pad, [0] * 4, mode="reflekt"),
    "3 and 0*less than its 3": partial(pad, [0, 3, 0, 0], mode="reflect"),
    "-1 and 2*less than its 2": partial(pad, [0, -1, 0, 2], mode="reflect"),
    "-2 and -2*crop more than its 3": partial(pad, [0, -2, 0, -2]),
    "-3 and 1*constant mode only": partial(pad, [0, -3, 0, 1], mode="edge"),
    "constant_value has shape (2,)*one": partial(pad, [0] * 4, [1, 2]),
    "exactly one*neither": resize,
    "exactly one*both": partial(resize, None, [1, 1], [2, 2]),
    "scales has shape (1,)*(2,)": partial(resize, None, [2.0]),
    "scales is [1, 0]*above 0": partial(resize, None, [1, 0]),
    "sizes is [2, -1]*at least 0": partial(resize, None, None, [2, -1]),
    "sizes is [2]*stay empty": partial(ops.resize, ones(0), None, None, [2]),
    "'not_larger'*sizes": partial(resize, None, [1, 1], keep_aspect_ratio_policy="not_larger"),
    "roi is missing*needs": partial(to_size, coordinate_transformation_mode="tf_crop_and_resize"),
    "nearest_mode 'up'*floor": partial(to_size, nearest_mode="up"),
    "X has shape (2, 3)*spatial": partial(ops.grid_sample, MATRIX, MATRIX),
    "grid has shape (2, 5, 1)*first of length 1": partial(sample, ones(2, 5, 1)),
    "grid has shape (1, 5, 2)*last of length 1": partial(sample, ones(1, 5, 2)),
    "grid holds nan*finite": partial(sample, SIGNAL * np.nan),
    "padding_mode 'zero'*'zeros'": partial(sample, SIGNAL, padding_mode="zero"),
    "W (2, 3)*same number of axes": partial(ops.conv_transpose, SIGNAL, MATRIX),
    "W (1, 8, 1)*8 channels": partial(ops.conv_transpose, SIGNAL, SIGNAL),
    "group is 0*at least 1": partial(convolve, group=0),
    "group is 3*divide the 2": partial(convolve, group=3),
    "B has shape (2,)*(1,)": partial(convolve, ones(2)),
    "kernel_shape is [3]*[2]": partial(convolve, kernel_shape=[3]),
    "strides is [0]*at least 1": partial(convolve, strides=[0]),
    "output_padding is [2]*less than": partial(convolve, strides=[2], output_padding=[2]),
    "pads is [2, 2]*4 values": partial(convolve, pads=[2, 2]),
    "pads is [1, 0]*'SAME_UPPER'": partial(convolve, pads=[1, 0], auto_pad="SAME_UPPER"),
    "output_shape is [4]*'VALID'": partial(convolve, output_shape=[4], auto_pad="VALID"),
    "X is float32*float8_e4m3fnuz": partial(convolve, log2_scale=1),
    "X has shape (2, 3)*3 axes": partial(ops.lstm, MATRIX, MATRIX, MATRIX),
    "W has shape (1, 8, 3)*(2, 8, 3)": partial(lstm, direction="bidirectional"),
    "W has shape (1, 8, 3)*(1, 12, 3)": partial(lstm, hidden_size=3),
    "B has shape (1, 8)*(1, 16)": partial(lstm, ones(1, 8)),
    "sequence_lens is [4, 5]*only 4": partial(lstm, None, [4, 5]),
    "initial_h has shape (2, 1, 2)*(1, 2, 2)": partial(lstm, None, None, ones(2, 1, 2)),
    "direction 'backward'*reverse": partial(lstm, direction="backward"),
    "layout is 2*or 1": partial(lstm, layout=2),
    "clip is 0*above 0": partial(lstm, clip=0),
    "activations is ['Tanh']*3": partial(lstm, activations=["Tanh"]),
    "activation 'gelu'*elu": partial(lstm, activations=["Gelu"] * 3),
    "scaledtanh*activation_alpha": partial(lstm, activations=["ScaledTanh"] * 3),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(UsageError, match=re.escape(message).replace(r"\*", ".*")):
        REFUSALS[message]()


def test_importing_the_operators_stays_light():
    script = "import sys, audiofx.ops, audiofx.signal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "audiofx.ops" in loaded
    assert not {"onnx", "ml_dtypes", "scipy.signal", "scipy.sparse"} & set(loaded)
