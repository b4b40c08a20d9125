"""torch's legacy checkpoint format, read without torch. Only for files whose hash is pinned.

The format is three pickles of preamble, the saved object, the list of storage keys, and then each
storage as a 64-bit count and its raw values.
"""

import io
import pickle
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np

from audiofx.weights.tensors import Floats, Tensors


class _View(NamedTuple):
    """A saved tensor: where its values lie in a storage, counted in values."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def of(self, values: Floats) -> Floats:
        strides = [step * values.itemsize for step in self.strides]
        start = self.offset * values.itemsize
        return np.ndarray(self.shape, values.dtype, values, start, strides).copy()


_ALLOWED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch", "FloatStorage"): None,
    ("torch._utils", "_rebuild_tensor_v2"): lambda *arguments: _View(*arguments[:4]),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"{module}.{name} is not allowed in a checkpoint")
        return _ALLOWED[module, name]

    def persistent_load(self, pid: Any) -> Any:
        _tag, _type, key, *_ = pid
        return key


def read_state(checkpoint: bytes, state_key: str) -> Tensors:
    """Return the float32 state dict that the checkpoint keeps under `state_key`."""
    file = io.BytesIO(checkpoint)
    _magic, _protocol, _system, saved, keys = (_Unpickler(file).load() for _ in range(5))
    storages = {}
    for key in keys:
        count = int.from_bytes(file.read(8), "little")
        storages[key] = np.frombuffer(file.read(4 * count), "<f4")
    return {name: view.of(storages[view.storage]) for name, view in saved[state_key].items()}
