"""The part of a user's model between one input and one output, ready to run on onnxruntime."""

import os
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import onnx

from audiofx.errors import InputError, ModelFailure, UsageError, import_extra, suggest
from audiofx.spec import Block
from audiofx.weights.model_file import ModelFile, opset_of
from audiofx.weights.tensors import listing

FLOATS = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE
NOT_NUMBERS = onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING
LEAST_IR_VERSION = 4
"""Before it, every initializer had to be an input too."""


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
        """A name stands for any length. None if the file does not say."""
        self._session = _opened(model, self.source)

    def model(self) -> onnx.ModelProto:
        """Return a copy of the model, without all that its output does not need."""
        model = onnx.load_model_from_string(self._file.serialized)
        model.ir_version = max(model.ir_version, LEAST_IR_VERSION)
        _cut(model.graph, *self._names, self.source)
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


def _cut(graph: onnx.GraphProto, feed: str | None, fetch: str | None, source: str) -> None:
    """Leave only the output `fetch`, the input `feed`, and what lies between them."""
    outputs = [port.name for port in graph.output]
    if fetch is None and len(outputs) > 1:
        raise UsageError(f"{source} has several outputs. Set fetch to one of: {listing(outputs)}.")
    if fetch is not None and fetch not in outputs:
        raise UsageError(f"{source} has no output '{fetch}'. {suggest(fetch, outputs)}")
    fetch = fetch or outputs[0]
    needed = _drop_unused_nodes(graph, fetch)
    stored = {tensor.name for tensor in graph.initializer}
    stored |= {tensor.values.name for tensor in graph.sparse_initializer}
    inputs = [port.name for port in graph.input if port.name not in stored]
    _check_feed(feed, inputs, [name for name in inputs if name in needed], fetch, source)
    _keep(graph.input, needed - stored)
    _keep(graph.output, {fetch})
    _keep(graph.initializer, needed)


def _check_feed(
    feed: str | None, inputs: list[str], needed: list[str], fetch: str, source: str
) -> None:
    if feed is not None and feed not in inputs:
        raise UsageError(f"{source} has no input '{feed}'. {suggest(feed, inputs)}")
    if len(needed) > 1:
        raise UsageError(
            f"the output '{fetch}' of {source} needs the inputs {listing(needed)}, and a stage can "
            "feed only one. Export the model so that it computes the others, or has their defaults."
        )
    if not needed or feed not in (None, *needed):
        raise UsageError(
            f"the output '{fetch}' of {source} does not depend on "
            f"{repr(feed) if feed else 'any input'}. Change feed or fetch."
        )


def _drop_unused_nodes(graph: onnx.GraphProto, output: str) -> set[str]:
    """Remove the nodes that the output does not need. Returns the names of all that it does."""
    makers = {name: node for node in graph.node for name in node.output if name}
    needed, waiting = set(), [output]
    while waiting:
        if (name := waiting.pop()) and name not in needed:
            needed.add(name)
            waiting += _names_read_by(makers[name]) if name in makers else []
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
    return needed


def _names_read_by(node: onnx.NodeProto) -> Iterator[str]:
    """Yield a node's inputs, and those in its subgraphs, which may read any outer value."""
    yield from node.input
    for attribute in node.attribute:
        for subgraph in (attribute.g, *attribute.graphs):
            yield from (port.name for port in subgraph.output)
            for inner in subgraph.node:
                yield from _names_read_by(inner)


def _keep(entries: Any, names: set[str]) -> None:
    for index in reversed(range(len(entries))):
        if entries[index].name not in names:
            del entries[index]


def _declared_shape(port: onnx.ValueInfoProto) -> tuple[int | str, ...] | None:
    if not port.type.tensor_type.HasField("shape"):
        return None
    dims = port.type.tensor_type.shape.dim
    return tuple(dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in dims)


def _opened(model: onnx.ModelProto, source: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    onnxruntime = import_extra("onnxruntime", "onnxruntime")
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
