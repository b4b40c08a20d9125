"""The operators beside onnxruntime's, at audio sizes. Time them with BLAS on one thread."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from audiofx import ops

Array = NDArray[Any]
Case = tuple[str, dict[str, Callable[[], Array]]]

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "STFT": ops.stft,
    "GridSample": ops.grid_sample,
    "Resize": ops.resize,
    "ConvTranspose": ops.conv_transpose,
    "LSTM": ops.lstm,
}


def cases() -> Iterator[Case]:
    """Each title with a call for each side. Both return the same array."""
    rng = np.random.default_rng(0)

    def noise(*shape: int, scale: float = 1) -> Array:
        return scale * rng.standard_normal(shape, np.float32)

    audio = noise(1, 480_000, 1, scale=0.1)
    for size in (400, 512):
        title = f"stft, 30 s, {size}/160"
        yield _case(title, "STFT", audio, np.array(160), ops.hann_window(size))

    bins, frames = np.meshgrid(np.geomspace(0.02, 2, 128) - 1, np.linspace(-1, 1, 3000))
    grid = np.stack([bins, frames], axis=-1)[np.newaxis].astype(np.float32)
    title = "grid_sample, 3000 x 257 to 128 log bins"
    yield _case(title, "GridSample", noise(1, 1, 3000, 257), grid, align_corners=1)

    mel, sizes = noise(1, 1, 3000, 128), np.array([1, 1, 224, 224])
    title = "resize, 3000 x 128 to 224 x 224"
    yield _case(title, "Resize", mel, None, None, sizes, mode="linear")
    yield _case(
        f"{title}, antialiased", "Resize", mel, None, None, sizes, mode="linear", antialias=1
    )

    slow, up = noise(1, 80, 3000), {"strides": [4], "pads": [2, 2]}
    title = "conv_transpose, 3000 x 80, 4 times the rate"
    yield _case(title, "ConvTranspose", slow, noise(80, 80, 8, scale=0.1), **up)
    yield _case(f"{title}, depthwise", "ConvTranspose", slow, noise(80, 1, 8), group=80, **up)
    title, basis = "conv_transpose, overlap-add of 1000 frames, 512/128", noise(514, 1, 512)
    yield _case(title, "ConvTranspose", noise(1, 514, 1000, scale=0.01), basis, strides=[128])

    weights = [noise(1, *shape, scale=0.05) for shape in ((1024, 256), (1024, 256), (2048,))]
    for batch in (1, 8, 64):
        title = f"lstm, 256 units, 160 steps, batch {batch}"
        yield _case(title, "LSTM", noise(160, batch, 256), *weights, hidden_size=256)


def _case(title: str, operator: str, x: Array, *constants: Array | None, **attributes: Any) -> Case:
    """onnxruntime gets every input but `x` as a constant, which it may prepare ahead."""
    names = ["" if value is None else f"c{index}" for index, value in enumerate(constants)]
    graph = helper.make_graph(
        [helper.make_node(operator, ["x", *names], ["y"], **attributes)],
        operator,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(value, name)
            for name, value in zip(names, constants, strict=True)
            if value is not None
        ],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )

    def ours() -> Array:
        result = _FUNCTIONS[operator](x, *constants, **attributes)
        y: Array = result[0] if isinstance(result, tuple) else result
        return y

    return title, {"audiofx": ours, "onnxruntime": lambda: session.run(None, {"x": x})[0]}
