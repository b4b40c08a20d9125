"""Turns what a builder has collected into ONNX's own messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from audiofx.graph.builder import Builder, Node

INLINED = "inlined"
"""The `op` of a node that stands for all the nodes and tensors of its attribute `graph`."""


def graph_proto(
    builder: Builder,
    name: str,
    inputs: Iterable[onnx.ValueInfoProto],
    outputs: Iterable[onnx.ValueInfoProto],
) -> onnx.GraphProto:
    """Return the builder's graph, without whatever no output depends on."""
    graph = helper.make_graph([], name, list(inputs), list(outputs))
    used, nodes = {port.name for port in graph.output}, []
    for node in reversed(builder.nodes):
        if not used.isdisjoint(node.outputs):
            used.update(node.inputs)
            nodes.append(node)
    for constant, array in builder.constants.items():
        if constant in used:
            graph.initializer.append(numpy_helper.from_array(array, constant))
    for node in reversed(nodes):
        if node.op == INLINED:
            graph.MergeFrom(node.attributes["graph"])
        else:
            graph.node.append(_node_proto(node))
    return graph


def _node_proto(node: Node) -> onnx.NodeProto:
    attributes: dict[str, Any] = {
        key: helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value
        for key, value in node.attributes.items()
    }
    inputs = list(node.inputs)
    while not inputs[-1]:  # a trailing omitted input can crash onnxruntime
        inputs.pop()
    return helper.make_node(node.op, inputs, node.outputs, node.outputs[0], **attributes)
