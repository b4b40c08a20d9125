from functools import partial

import numpy as np
import onnxruntime
import pytest
import soundfile
from onnx import helper
from onnx.reference import ReferenceEvaluator


def run_node(load, operator, *inputs, outputs=1, opset=22, **attributes):
    """Run one operator. `None` stands for an omitted input or attribute."""
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    feeds = {name: np.array(value) for name, value in zip(names, inputs, strict=True) if name}
    while not names[-1]:  # onnxruntime's LayerNormalization crashes on a trailing omitted input
        names.pop()
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(operator, names, results, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    values = load(model).run(None, feeds)
    return values[0] if outputs == 1 else values


def open_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


@pytest.fixture
def runtime():
    """An operator as onnxruntime computes it."""
    return partial(run_node, open_session)


@pytest.fixture
def reference():
    """An operator as onnx's reference evaluator computes it."""
    return partial(run_node, ReferenceEvaluator)


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so each parametrized case draws its own values."""
    return np.random.default_rng(list(request.node.name.encode()))


@pytest.fixture
def noise(rng):
    return lambda *shape: rng.standard_normal(shape, np.float32)


@pytest.fixture(scope="session")
def speech(samples):
    """A second of speech, then digital silence."""
    clip, _ = soundfile.read(samples / "speech" / "low-1.flac", 16000, dtype="float32")
    return np.pad(clip, (0, 2000))
