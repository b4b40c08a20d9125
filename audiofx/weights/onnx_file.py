"""The tensors and LSTM nodes of an ONNX model. The model itself is never run."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from audiofx.weights.tensors import LstmNode, Tensors, Weights

REARRANGING = {"Cast", "Dropout", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
SELECTING = {"Concat", "Expand", "Gather", "Slice", "Split", "Tile"}
PLAIN_ATTRIBUTES = {"direction", "hidden_size", "layout"}
PLAIN_ACTIVATIONS = [b"sigmoid", b"tanh", b"tanh"]


def read_onnx(path: Path, source: str) -> Weights:
    """Return a model's constant tensors, and a description of each of its LSTM nodes."""
    graph = _Graph(onnx.load(path, format="protobuf"))
    nodes, previous = [], None
    for node in graph.nodes:
        if node.op_type == "LSTM":
            nodes.append(graph.describe(node, previous))
            previous = node
    return Weights(source, graph.tensors, tuple(nodes))


class _Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.nodes = model.graph.node
        self.opsets = {opset.domain: opset.version for opset in model.opset_import}
        self.producers = {name: node for node in self.nodes for name in node.output if name}
        stored = {tensor.name: tensor for tensor in model.graph.initializer}
        for node in self.nodes:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                stored[node.output[0]] = node.attribute[0].t
        self.tensors: Tensors = {
            name: onnx.numpy_helper.to_array(tensor)
            for name, tensor in stored.items()
            if tensor.data_type != onnx.TensorProto.STRING
        }

    def describe(self, node: onnx.NodeProto, previous: onnx.NodeProto | None) -> LstmNode:
        """Describe an LSTM node. `previous` is the LSTM node before it, if there is one."""
        x, w, r, b, _lengths, hidden, cell, peepholes = [*node.input, *[""] * 8][:8]
        attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        tensors = tuple(name for name in (w, r, b) if name)
        unsupported = [name for name, value in attributes.items() if not _is_plain(name, value)]
        if any(self._constant(name) is None for name in tensors):
            unsupported.append("weights that the graph computes")
        if self._is_nonzero_constant(peepholes):
            unsupported.append("peepholes")
        if self._is_nonzero_constant(hidden) or self._is_nonzero_constant(cell):
            unsupported.append("a learned initial state")
        return LstmNode(
            name=node.name or w,
            tensors=tensors,
            direction=attributes.get("direction", b"forward").decode(),
            stacked=previous is not None and self._origin(x, REARRANGING) in previous.output[:1],
            unsupported=tuple(unsupported),
        )

    def _origin(self, name: str, through: set[str]) -> str:
        """Return the value that `name` is made from by the operators in `through` alone."""
        for _ in self.nodes:  # Bounded, since a damaged graph may have a cycle.
            if name not in self.producers or self.producers[name].op_type not in through:
                break
            name = self.producers[name].input[0]
        return name

    def _is_nonzero_constant(self, name: str) -> bool:
        return bool(np.any(self.tensors.get(self._origin(name, REARRANGING | SELECTING), 0)))

    def _constant(self, name: str) -> NDArray[Any] | None:
        """Return a value if the graph only rearranges it from stored tensors, or else None.

        Some exporters store their framework's tensors, and reorder the gates in the graph.
        """
        node = self.producers.get(name)
        if name not in self.tensors and node and node.op_type in REARRANGING | SELECTING:
            inputs = {name: self._constant(name) for name in node.input if name}
            if all(value is not None for value in inputs.values()):
                from onnx.reference import ReferenceEvaluator

                outputs = ReferenceEvaluator(node, opsets=self.opsets).run(None, inputs)
                self.tensors.update(zip(node.output, map(np.asarray, outputs), strict=True))
        return self.tensors.get(name)


def _is_plain(attribute: str, value: Any) -> bool:
    """Return whether an attribute leaves the node an ordinary LSTM."""
    if attribute == "activations":
        return [name.lower() for name in value] in (PLAIN_ACTIVATIONS, 2 * PLAIN_ACTIVATIONS)
    return attribute in PLAIN_ATTRIBUTES or not value
