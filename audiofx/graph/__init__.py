"""The tools with which a stage's `export` builds an ONNX graph."""

from audiofx.graph.builder import Value
from audiofx.graph.graph import DftForm, Graph
from audiofx.graph.sequences import Sequences

__all__ = ["DftForm", "Graph", "Sequences", "Value"]
