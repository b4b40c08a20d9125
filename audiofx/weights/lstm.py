"""Stacks of LSTM layers, from torch's names, Paddle's names or an ONNX graph."""

import math
import re
from collections import defaultdict
from itertools import pairwise

import numpy as np

from audiofx.errors import InputError, UsageError
from audiofx.weights.tensors import Direction, Floats, LstmLayer, LstmNode, Weights, listing

ONNX_GATE_ORDER = [0, 3, 1, 2]  # From torch's and Paddle's i, f, g, o.

# The first that fits a name wins: torch's and Paddle's flat names, Paddle's nested ones, one cell.
FLAT = re.compile(r"(?:(?P<prefix>.*)\.)?weight_hh_l(?P<layer>\d+)(?P<backward>_reverse)?")
NESTED = re.compile(
    r"(?:(?P<prefix>.*?)\.)??"
    r"(?:(?P<layer>\d+)\.cell|cell(?=_))"  # A bare `cell` may be anyone's name for one cell.
    r"(?:_fw|(?P<backward>_bw))?\.weight_hh"
)
CELL = re.compile(r"(?:(?P<prefix>.*)\.)?weight_hh")

Cells = dict[tuple[int, bool], str]
"""The name of each cell's recurrent matrix, by its layer and whether it runs backwards."""


def lstm_layers(weights: Weights, prefix: str | None = None) -> list[LstmLayer]:
    """Return the layers of the LSTM under `prefix`, or of the only one in the file."""
    if weights.lstm_nodes:
        layers = [_from_node(weights, node) for node in _choose_nodes(weights, prefix)]
    else:
        stacks = _named_stacks(weights)
        cells = stacks[weights.choose("LSTM", stacks, prefix)]
        layers = [_from_cells(weights, cells, index) for index in range(max(cells)[0] + 1)]
    for number, (below, above) in enumerate(pairwise(layers), 1):
        outputs, inputs = len(below.R) * below.R.shape[2], above.W.shape[2]
        if outputs != inputs:
            raise InputError(
                f"{weights.source}: LSTM layer {number} gives {outputs} values and the next takes "
                f"{inputs}, so they are not one stack. Check prefix."
            )
    return layers


def untrained_lstm(
    inputs: int, hidden: int, layers: int, bidirectional: bool, seed: int
) -> list[LstmLayer]:
    """Return seeded random layers, uniform within 1 / sqrt(hidden) as in torch and Paddle."""
    random = np.random.default_rng(seed)
    bound = 1 / math.sqrt(hidden)
    directions = 2 if bidirectional else 1
    direction: Direction = "bidirectional" if bidirectional else "forward"

    def draw(*shape: int) -> Floats:
        return random.uniform(-bound, bound, (directions, *shape)).astype(np.float32)

    return [
        LstmLayer(draw(4 * hidden, width), draw(4 * hidden, hidden), draw(8 * hidden), direction)
        for width in [inputs] + [directions * hidden] * (layers - 1)
    ]


def lstm_framework(weights: Weights) -> str | None:
    """Return `paddle` or `torch` if the names of an LSTM show which of them saved the file.

    Paddle writes both the nested and the flat names, and torch only the flat ones.
    """
    for framework, spelling in (("paddle", NESTED), ("torch", FLAT)):
        if any(spelling.fullmatch(name) for name in weights.tensors):
            return framework
    return None


def _named_stacks(weights: Weights) -> dict[str, Cells]:
    """Return the cells of each LSTM in a state dict, by the LSTM's prefix."""
    stacks: dict[str, Cells] = defaultdict(dict)
    for name in weights.tensors:
        if match := FLAT.fullmatch(name) or NESTED.fullmatch(name) or CELL.fullmatch(name):
            parts = match.groupdict()
            place = int(parts.get("layer") or 0), bool(parts.get("backward"))
            stacks[parts["prefix"] or ""][place] = name
    return stacks


def _from_cells(weights: Weights, cells: Cells, index: int) -> LstmLayer:
    """Return layer `index` of a stack, with all its directions."""
    bidirectional = any(backward for _, backward in cells)
    places = [(index, False), (index, True)] if bidirectional else [(index, False)]
    if not all(place in cells for place in places):
        raise InputError(
            f"{weights.source} lacks part of LSTM layer {index}: it has only "
            f"{listing(cells.values())}. Save the whole state dict."
        )
    forward, *others = parts = [_cell(weights, cells[place]) for place in places]
    if any(other[0].shape != forward[0].shape for other in others):
        raise InputError(
            f"{weights.source}: the two directions of LSTM layer {index} differ in size, "
            f"{list(forward[0].shape)} and {list(others[0][0].shape)}, which is not supported."
        )
    w, r, b = (np.stack(directions) for directions in zip(*parts, strict=True))
    return LstmLayer(w, r, b, "bidirectional" if bidirectional else "forward")


def _cell(weights: Weights, name: str) -> tuple[Floats, Floats, Floats]:
    """Return W, R and B of the cell whose recurrent matrix is `name`, in ONNX's gate order."""
    before, _, after = name.rpartition("weight_hh")
    if any(f"{before}{kind}{after}" in weights.tensors for kind in ("weight_hr", "weight_ho")):
        raise InputError(
            f"{weights.source}: the LSTM of {name!r} has a projection (proj_size), which neither "
            "audiofx nor ONNX's LSTM has. Use one trained without it."
        )
    w, r = weights.tensor(f"{before}weight_ih{after}"), weights.tensor(name)
    found = [weights.optional(f"{before}{kind}{after}") for kind in ("bias_ih", "bias_hh")]
    biases = [np.zeros(r.shape[:1], np.float32) if bias is None else bias for bias in found]
    _check_shapes(weights, name, w[None], r[None], np.hstack(biases)[None], directions=1)
    return (
        _in_onnx_gate_order(w),
        _in_onnx_gate_order(r),
        np.concatenate([_in_onnx_gate_order(bias) for bias in biases]),
    )


def _in_onnx_gate_order(gates: Floats) -> Floats:
    return gates.reshape(4, -1)[ONNX_GATE_ORDER].reshape(gates.shape)


def _choose_nodes(weights: Weights, prefix: str | None) -> list[LstmNode]:
    """Return the one stack of LSTM nodes under `prefix`, which applies to their or their W's name.

    Nodes that feed one another are a stack.
    """
    stacks: dict[str, list[LstmNode]] = {}
    first = None
    for node in weights.lstm_nodes:
        if not any(_is_under(name, prefix) for name in (node.name, node.tensors[0])):
            first = None
            continue
        first = first if first and node.stacked else node.name
        stacks.setdefault(first, []).append(node)
    if len(stacks) == 1:
        return next(iter(stacks.values()))
    problem = "several separate LSTMs" if stacks else f"no LSTM under {prefix!r}"
    raise UsageError(
        f"{weights.source} has {problem}. Set prefix to the start of the names that you want: "
        f"{listing(node.name for node in weights.lstm_nodes)}."
    )


def _is_under(name: str, prefix: str | None) -> bool:
    """Return whether an ONNX name lies in the module `prefix`.

    Exporters write the module `encoder.lstm` as `/encoder/lstm/LSTM_1` or `encoder.lstm.W`.
    """
    path, start = (text.replace("/", ".").strip(".") for text in (name, prefix or ""))
    return not start or f"{path}.".startswith(f"{start}.")


def _from_node(weights: Weights, node: LstmNode) -> LstmLayer:
    if node.unsupported:
        raise InputError(
            f"{weights.source}: the LSTM node {node.name!r} uses {', '.join(node.unsupported)}, "
            "which the lstm stage would ignore. Export a plain float LSTM."
        )
    w, r, *bias = (weights.tensor(name) for name in node.tensors)
    b = bias[0] if bias else np.zeros((len(r), 2 * r.shape[1]), np.float32)
    _check_shapes(weights, node.name, w, r, b, 2 if node.direction == "bidirectional" else 1)
    return LstmLayer(w, r, b, node.direction)


def _check_shapes(
    weights: Weights, name: str, w: Floats, r: Floats, b: Floats, directions: int
) -> None:
    hidden = r.shape[-1]
    gates = directions, 4 * hidden
    matrices_fit = w.size and w.shape[:-1] == r.shape[:-1] == gates
    if not matrices_fit or b.shape != (directions, 8 * hidden):
        raise InputError(
            f"{weights.source}: {name!r} is not of an LSTM, whose {hidden} units would have "
            f"{4 * hidden} rows of weights and biases. The matrices are {list(w.shape[1:])} and "
            f"{list(r.shape[1:])}; a GRU or a plain RNN is not supported."
        )
