"""Write an ONNX graph as ordinary expressions: `graph.Log(graph.Max(x, 1e-10)) * 2`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

_COMPARISONS = {"And", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}


def _operator(op: str, swapped: bool = False) -> Callable[[Value, Any], Value]:
    """Return a method that applies a binary ONNX operator, for Python's `+`, `<` and the like."""

    def apply(self: Value, other: Any) -> Value:
        if not isinstance(other, Value):
            other = self.builder.constant(other, self.dtype)
        return self.builder.node(op, *((other, self) if swapped else (self, other)))

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in the graph. A number or array beside it becomes a constant of its type."""

    builder: Builder
    name: str
    dtype: np.dtype[Any]

    __array_ufunc__ = None  # so that `array * value` reaches __rmul__
    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", swapped=True)
    __floordiv__ = _operator("Div")  # ONNX truncates: only for integers that are not negative
    __mod__ = _operator("Mod")
    __and__ = _operator("And")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")

    def astype(self, dtype: DTypeLike) -> Value:
        return self.builder.node("Cast", self, dtype=dtype, to=np.dtype(dtype))

    def at_least(self, other: Any) -> Value:
        """Return the elementwise maximum."""
        return self.builder.node("Max", self, other)

    def at_most(self, other: Any) -> Value:
        """Return the elementwise minimum."""
        return self.builder.node("Min", self, other)

    def size(self, axis: int) -> Value:
        """Return the length of an axis, as int64 `[1]`."""
        return self.builder.node("Shape", self, dtype=np.int64, start=axis, end=axis + 1)

    def reshape(self, *shape: int | Value) -> Value:
        """Return it in this shape. 0 keeps an axis's length, and -1 takes what is left."""
        return self.builder.node("Reshape", self, self.builder.integers(*shape))

    def transpose(self, *order: int) -> Value:
        return self.builder.node("Transpose", self, perm=order)

    def slice(self, axis: int, start: int | Value, stop: int | Value = 2**31 - 1) -> Value:
        integers = self.builder.integers
        return self.builder.node("Slice", self, integers(start), integers(stop), [axis])

    def take(self, indices: Any, axis: int) -> Value:
        return self.builder.take(self, indices, axis)


class Node(NamedTuple):
    """One operator in the graph, with the names of its inputs and outputs."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Builder:
    """Collects nodes and constants. Any capitalised attribute is the operator of that name."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.scope = "audio"
        """Names begin with it, so that a viewer shows which stage made each node."""
        self.domains: dict[str, int] = {}
        """The versions of any operator sets in use besides the standard one."""
        self.nodes: list[Node] = []
        self.constants: dict[str, NDArray[Any]] = {}
        self._known: dict[tuple[Any, ...], Value] = {}

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if not op[0].isupper():
            raise AttributeError(op)
        return partial(self.node, op)

    def node(self, op: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Value:
        """Add a node with one output, and return that."""
        return self.outputs(1, op, *inputs, dtype=dtype, **attributes)[0]

    def outputs(
        self, count: int, op: str, *inputs: Any, dtype: Any = None, **attributes: Any
    ) -> list[Value]:
        """Add a node with `count` outputs, and return them.

        They have the type of its data input, unless `dtype` says otherwise.
        """
        values = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        if dtype is None:
            data = values[1] if op == "Where" else values[0]  # Where has its condition first.
            dtype = bool if op in _COMPARISONS or data is None else data.dtype
        names = [f"{self.scope}/{op}_{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(Node(op, [x.name if x else "" for x in values], names, attributes))
        return [Value(self, name, np.dtype(dtype)) for name in names]

    def constant(self, data: Any, dtype: DTypeLike | None = None) -> Value:
        """Return a constant, stored once however often it is asked for.

        Floating-point data becomes float32, unless `dtype` says otherwise.
        """
        array = np.asarray(data, dtype)
        if dtype is None and array.dtype.kind == "f":
            array = array.astype(np.float32)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._known:
            name = f"{self.scope}/constant_{len(self.constants)}"
            self.constants[name] = array
            self._known[key] = Value(self, name, array.dtype)
        return self._known[key]

    def integers(self, *parts: int | Value) -> Value:
        """Return an int64 vector made of numbers and `[1]` values."""
        if not any(isinstance(part, Value) for part in parts):
            return self.constant(parts, np.int64)
        values = [part if isinstance(part, Value) else self.integers(part) for part in parts]
        return values[0] if len(values) == 1 else self.node("Concat", *values, axis=0)

    def take(self, x: Value, indices: Any, axis: int) -> Value:
        return self.node("Gather", x, indices, axis=axis)

    def arange(self, start: int | Value, stop: int | Value) -> Value:
        ends = [self.node("Squeeze", self.integers(end), [0]) for end in (start, stop)]
        return self.node("Range", *ends, 1)

    def reduce(self, kind: str, x: Value, axes: Sequence[int], keep: bool = True) -> Value:
        """Reduce `x` over `axes`. `kind` is Sum, Mean, Max, Min, L1 or L2."""
        if kind == "Sum" or self.opset >= 18:
            return self.node(f"Reduce{kind}", x, list(axes), keepdims=int(keep))
        return self.node(f"Reduce{kind}", x, axes=list(axes), keepdims=int(keep))
