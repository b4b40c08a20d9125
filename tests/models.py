"""Small ONNX models that stand for a user's, and the front ends that they take."""

import numpy as np
import onnx

LOGMEL = [
    {"stft": {"n_fft": 256, "hop_length": 160, "spectrum": "power"}},
    {"mel": {"n_mels": 12}},
    {"log": {"floor": 1e-6}},
]
WINDOWS = [*LOGMEL, {"window": {"frame_length": 8, "hop_length": 5}}]

SHAPES = {"matrix": (12, 5), "kernel": (5, 12, 3), "filters": (2, 1, 3, 3), "taps": (4, 1, 40)}
TENSORS = {
    name: np.random.default_rng(0).normal(0, 0.1, shape).astype(np.float32)
    for name, shape in SHAPES.items()
}
"""The weights that any model's text may use."""

MODELS = {
    "classifier": """(float[batch, time, 12] x) => (float[batch, 5] y) {
        hidden = MatMul(x, matrix)
        bent = Tanh(hidden)
        y = ReduceMean <axes = [1], keepdims = 0> (bent)
    }""",
    "encoder": """(float[batch, 12, time] x) => (float[batch, 5, steps] y) {
        y = Conv <strides = [2], pads = [1, 1]> (x, kernel)
    }""",
    "unpadded": """(float[1, 12, time] x) => (float[1, 5, steps] y) {
        y = Conv <strides = [3]> (x, kernel)
    }""",
    "image": """(float[1, 1, 8, 12] x) => (float[1, 120] y) {
        maps = Conv(x, filters)
        y = Flatten(maps)
    }""",
    "smoother": """(float[batch, bins, time] x) => (float[batch, bins, steps] y) {
        y = AveragePool <kernel_shape = [3], strides = [2], pads = [1, 1]> (x)
    }""",
    "head": "(float[batch, 12] x) => (float[batch, 5] y) { y = MatMul(x, matrix) }",
    "waveform": """(float[batch, 1, time] x) => (float[batch, 4, steps] y) {
        y = Conv <strides = [20]> (x, taps)
    }""",
}


def model_of(text, opset=17, imports=""):
    """From a name in MODELS, or from a graph in ONNX's text form."""
    text = MODELS.get(text, text)
    ir_version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
    header = f'<ir_version: {max(ir_version, 8)}, opset_import: ["": {opset}{imports}]>'
    model = onnx.parser.parse_model(f"{header} model {text}")
    used = [name for name in TENSORS if name in text]
    model.graph.initializer.extend(onnx.numpy_helper.from_array(TENSORS[n], n) for n in used)
    return model


def save_models(folder):
    for name in MODELS:
        onnx.save(model_of(name), folder / f"{name}.onnx")


def model_stage(folder, model, name="model", **keys):
    """Save a model, or what `model_of` makes one of. Returns the stage that runs it."""
    path = folder / f"{name}.onnx"
    onnx.save(model_of(model) if isinstance(model, str) else model, path)
    return {"model": {"name": name, "weights": str(path), **keys}}


def classified(frames):
    """What `classifier` computes."""
    return np.tanh(frames.astype(float) @ TENSORS["matrix"]).mean(axis=-2)


def encoded(frames):
    """What `encoder` computes, time first."""
    padded = np.pad(frames.astype(float), [(1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, 3, axis=0)[::2]
    return np.einsum("tbk,obk->to", windows, TENSORS["kernel"])
