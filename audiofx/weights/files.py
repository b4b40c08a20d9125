"""Weight files, told apart by their content. None is ever unpickled unless its hash is pinned."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from audiofx.errors import InputError
from audiofx.weights.published import PUBLISHED, published_tensors
from audiofx.weights.tensors import MAX_BYTES, Tensors, Weights

FORMATS = "safetensors, npz, npy, ONNX or JSON"
SAFETENSORS_DTYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "I32": "<i4", "I64": "<i8"}
PICKLE_STARTS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))

CONVERT = """\
{source} is a pickle, which can run code when read, so audiofx does not open it. \
If you trust it, convert it in Python and use the result:
  import numpy, {module}
  state = {load}  # or the entry that holds the state dict
  numpy.savez("weights.npz", **{{name: {array} for name, value in state.items()}})"""


def read_weights(path: Path, source: str) -> Weights:
    """Return the tensors in a file of any supported format. `source` names it in errors."""
    try:
        _check_size(path.stat().st_size, source)
        return _read(path, source)
    except FileNotFoundError as error:
        raise InputError(f"The weights file {source} does not exist. Check the path.") from error
    except IsADirectoryError as error:
        raise InputError(f"{source} is a folder. Name the {FORMATS} file in it.") from error
    except PermissionError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    except InputError:
        raise
    except Exception as error:  # Each parser fails in many ways of its own on a damaged file.
        raise InputError(
            f"{source} is damaged ({error}). Save or download it again, as {FORMATS}."
        ) from error


def _read(path: Path, source: str) -> Weights:
    """Return a file's tensors, in whichever format its first bytes show."""
    with path.open("rb") as file:
        head = file.read(256)
    # A safetensors file starts with its header's length, which can look like any other format.
    if head[4:9] == b"\0\0\0\0{":
        return Weights(source, _read_safetensors(path))
    if published := published_tensors(path):
        return Weights(source, published)
    if head.startswith(PICKLE_STARTS):
        raise _pickle_refusal(path, source)
    if head.startswith(b"PK"):
        return Weights(source, _read_npz(path, source))
    if head.startswith(np.lib.format.MAGIC_PREFIX):
        return Weights(source, _numeric({"array": np.load(path, allow_pickle=False)}))
    if head.startswith(b"\x08"):  # The tag of ONNX's first field, the IR version.
        from audiofx.weights.onnx_file import read_onnx

        return read_onnx(path, source)
    if re.match(rb"[^!-~]*\{", head):  # The first visible character, in any encoding.
        return Weights(source, _read_json(path))
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{source} is a Git LFS pointer, not the weights. Run: git lfs pull")
    raise InputError(f"{source} is not a weights file. Save the tensors as {FORMATS}.")


def _check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{source} holds {size / 2**30:.1f} GiB, and the limit is {MAX_BYTES >> 30} GiB. "
            "Save only the layers that the pipeline uses."
        )


def _read_safetensors(path: Path) -> Tensors:
    tensors: Tensors = {}
    stored = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    for name, tensor in sorted(stored):
        if tensor["dtype"] == "BF16":  # NumPy lacks it: it is the upper half of a float32.
            bits = np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16
            tensors[name] = bits.view(np.float32).reshape(tensor["shape"])
        elif dtype := SAFETENSORS_DTYPES.get(tensor["dtype"]):
            tensors[name] = np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])
    return tensors


def _read_npz(path: Path, source: str) -> Tensors:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if any(member.filename.endswith(".pkl") for member in members):
        raise _pickle_refusal(path, source)
    if not all(member.filename.endswith(".npy") for member in members):
        packages = " or ".join(each.package for each in PUBLISHED.values())
        raise InputError(
            f"{source} is an archive, but neither an npz file nor the wheel of {packages}. "
            f"Save the tensors as {FORMATS}."
        )
    _check_size(sum(member.file_size for member in members), source)
    with np.load(path, allow_pickle=False) as arrays:
        return _numeric(dict(arrays))


def _read_json(path: Path) -> Tensors:
    stored = json.loads(path.read_bytes())
    return _numeric({name: np.asarray(value) for name, value in stored.items()})


def _numeric(arrays: dict[str, NDArray[Any]]) -> Tensors:
    return {name: values for name, values in arrays.items() if values.dtype.kind in "fiu"}


def _pickle_refusal(path: Path, source: str) -> InputError:
    """Return the error for a pickle, with the code that converts it."""
    if path.suffix.lower().startswith(".pd"):
        module, array = "paddle", 'value.astype("float32").numpy()'
        load = f"paddle.load({str(path)!r})"
    else:
        module, array = "torch", "value.detach().float().numpy()"
        load = f'torch.load({str(path)!r}, map_location="cpu", weights_only=True)'
    return InputError(CONVERT.format(source=source, module=module, load=load, array=array))
