"""Building ONNX graphs: what a stage's `export` is made of."""

from audiofx.graph.builder import Value
from audiofx.graph.graph import DftForm, Graph
from audiofx.graph.sequences import Sequences

__all__ = ["DftForm", "Graph", "Sequences", "Value"]
