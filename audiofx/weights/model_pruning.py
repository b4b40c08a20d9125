"""Cuts a user's ONNX graph down to one input, one output and the nodes between them."""

from collections.abc import Iterator
from typing import Any

import onnx

from audiofx.errors import UsageError, suggest
from audiofx.weights.tensors import listing


def prune_graph(graph: onnx.GraphProto, feed: str | None, fetch: str | None, source: str) -> None:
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


def _keep(items: Any, names: set[str]) -> None:
    """Remove from a repeated protobuf field the items that have none of these names."""
    for index in reversed(range(len(items))):
        if items[index].name not in names:
            del items[index]
