"""The part of a user's model between one input and one output, ready to run on onnxruntime."""

from copy import deepcopy
from typing import Any

import numpy as np
import onnx

from audiofx.errors import InputError, ModelFailure, UsageError
from audiofx.spec import Block
from audiofx.weights.model_file import ModelFile, opset_of
from audiofx.weights.model_pruning import prune_graph
from audiofx.weights.runtime import import_onnxruntime

FLOATS = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE
NOT_NUMBERS = onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING
MIN_IR_VERSION = 4
"""Models are raised to this version. Before it, every initializer had to be an input too."""


class ModelSession:
    """A model with one input and one output. Threads may share it."""

    def __init__(self, file: ModelFile, feed: str | None, fetch: str | None) -> None:
        self.source = file.source
        self._file, self._names = file, (feed, fetch)
        model = self.model()
        # Copies, because a part of a message would keep all of it in memory.
        self._input, self._output = deepcopy(model.graph.input[0]), deepcopy(model.graph.output[0])
        self._check_types()
        self.opset = opset_of(model)
        self.has_sparse_tensors = bool(model.graph.sparse_initializer)
        types = [port.type.tensor_type.elem_type for port in (self._input, self._output)]
        self.has_float16_ports = onnx.TensorProto.FLOAT16 in types
        self._dtype = onnx.helper.tensor_dtype_to_np_dtype(types[0])
        self.input_shape: tuple[int | str, ...] | None = _declared_shape(self._input)
        """The declared shape, in which a name stands for any length. None if the file has none."""
        self._session = _open_session(model, self.source)

    def model(self) -> onnx.ModelProto:
        """Return a copy of the model, without all that its output does not need."""
        model = onnx.load_model_from_string(self._file.serialized)
        model.ir_version = max(model.ir_version, MIN_IR_VERSION)
        prune_graph(model.graph, *self._names, self.source)
        return model

    def run(self, batch: Block) -> Block:
        """Return the output as float32. Raises ModelFailure."""
        feeds = {self._input.name: np.ascontiguousarray(batch, self._dtype)}
        try:
            (output,) = self._session.run(None, feeds)
        except Exception as error:  # onnxruntime's errors share no base class.
            raise ModelFailure(_one_line(error)) from None
        return np.asarray(output, np.float32)

    def _check_types(self) -> None:
        if self._input.type.tensor_type.elem_type not in FLOATS:
            raise UsageError(
                f"the input '{self._input.name}' of {self.source} does not take floating-point "
                "values. Export the model with a float32 input."
            )
        if self._output.type.tensor_type.elem_type in NOT_NUMBERS:
            raise UsageError(
                f"the output '{self._output.name}' of {self.source} is not a tensor of numbers. "
                "Name another with fetch, or export the model with such an output."
            )


def _declared_shape(port: onnx.ValueInfoProto) -> tuple[int | str, ...] | None:
    if not port.type.tensor_type.HasField("shape"):
        return None
    dims = port.type.tensor_type.shape.dim
    return tuple(dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in dims)


def _open_session(model: onnx.ModelProto, source: str) -> Any:
    """Return a session that runs the model on one thread. Raises InputError if it cannot load."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # audiofx's own threads and processes fill the cores, and a fork would lose a pool's threads.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # It would keep the memory of the longest file for good.
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # onnxruntime's errors share no base class.
        raise InputError(
            f"onnxruntime {onnxruntime.__version__} cannot load {source}. Export the model again "
            "with standard operators, as audiofx loads no custom operator library, or upgrade "
            f"onnxruntime. It says: {_one_line(error)}"
        ) from None


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
