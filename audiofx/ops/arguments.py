"""Argument checks shared by the operators. Each refusal gives the value and the rule."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from audiofx.dsp.short_time import Array
from audiofx.errors import UsageError, suggest

_ELEMENT_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}


def integer(name: str, value: ArrayLike, least: int | None = None) -> int:
    """Return a Python integer, from a number or from a tensor that holds one."""
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "iu":
        raise UsageError(f"{name} is {value!r}, but must be an integer.")
    number = int(array.item())
    if least is not None and number < least:
        raise UsageError(f"{name} is {number}, but must be at least {least}.")
    return number


def integers(
    name: str, values: ArrayLike, count: int | None = None, least: int | None = None
) -> list[int]:
    """Return a list of Python integers, `count` of them if that is given."""
    array = np.asarray(values)
    numbers: list[int] = array.tolist()
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise UsageError(f"{name} is {numbers!r}, but must be a list of integers.")
    if count is not None and len(numbers) != count:
        raise UsageError(f"{name} is {numbers}, but must have {count} entries.")
    if least is not None and min(numbers, default=least) < least:
        raise UsageError(f"{name} is {numbers}, but each entry must be at least {least}.")
    return numbers


def choice(name: str, value: str | bytes, choices: Collection[str]) -> str:
    """Return the value as text, if it is one of `choices`. ONNX's attributes are bytes."""
    text = value.decode() if isinstance(value, bytes) else str(value)
    if text not in choices:
        raise UsageError(f"Unknown {name} '{text}'. {suggest(text, choices)}")
    return text


def axis_index(axis: ArrayLike, rank: int) -> int:
    """Return `axis` counted from the front."""
    index = integer("axis", axis)
    if not -rank <= index < rank:
        raise UsageError(f"axis is {index}, but must be in [{-rank}, {rank - 1}] at rank {rank}.")
    return index % rank


def axis_indices(axes: ArrayLike | None, rank: int) -> list[int]:
    """Return distinct axes counted from the front; all of them if none are given."""
    if axes is None:
        return list(range(rank))
    given = integers("axes", axes)
    indices = [axis_index(axis, rank) for axis in given]
    if len(set(indices)) < len(indices):
        raise UsageError(f"axes is {given}, but must not name an axis twice.")
    return indices


def floats(name: str, value: ArrayLike) -> Array:
    """Return the value as an array, if it holds real floating-point numbers."""
    array = np.asarray(value)
    if array.dtype.kind != "f":
        raise UsageError(f"{name} is {array.dtype}, but must be float16, float32 or float64.")
    return array


def shaped(name: str, value: ArrayLike, shape: tuple[int, ...], meaning: str) -> Array:
    """Return the value as an array, if it has exactly `shape`, whose axes `meaning` names."""
    array = np.asarray(value)
    if array.shape != shape:
        raise UsageError(f"{name} has shape {array.shape}, but must be {meaning} = {shape}.")
    return array


def element_type(name: str, code: int) -> np.dtype[Any]:
    """Return the dtype that a number of ONNX's TensorProto.DataType stands for."""
    if code not in _ELEMENT_TYPES:
        known = ", ".join(f"{number} ({dtype})" for number, dtype in _ELEMENT_TYPES.items())
        raise UsageError(f"{name} is {code!r}, but must be one of {known}.")
    return np.dtype(_ELEMENT_TYPES[code])


def float_type(name: str, code: int) -> np.dtype[Any]:
    """Return an `element_type`, which must be floating-point."""
    if code not in (1, 10, 11):
        raise UsageError(f"{name} is {code!r}, but must be 1, 10 or 11 (float32, 16 or 64).")
    return element_type(name, code)


def working_type(*arrays: Array) -> np.dtype[Any]:
    """Return the type to compute in: the arrays' own, but no narrower than float32."""
    return np.result_type(np.float32, *arrays)
