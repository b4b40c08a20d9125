"""The LSTM recurrence, which the `lstm` operator and the `lstm` stage both run."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from audiofx.dsp.short_time import Array
from audiofx.kernels import compiled
from audiofx.kernels.choice import NUMPY
from audiofx.ops.activations import Activation
from audiofx.ops.arguments import working_type

State = tuple[Array, Array]
"""The hidden state and the cell state, each `[batch, hidden]`."""

RUNS_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
"""For each value of ONNX's `direction`, whether each of its passes runs backwards."""

STANDARD_ACTIVATIONS = (Activation("sigmoid"), Activation("tanh"), Activation("tanh"))

# ONNX's gates i, o, f, c are kept as o, i, f, c with the cell state after them, so that the
# sigmoids are adjacent and one product of (i, f) with (c, state) gives both terms of the update.
_GATE_ORDER = [1, 0, 2, 3]

# OpenBLAS repacks the weights on every call unless a product has at most a million terms.
# Narrow panels of weights and small groups of batch rows stay under that at 256 units.
_PANEL_COLUMNS = 64
_GROUP_ROWS = 60

_PROJECTED_ROWS = 512
"""Steps x batch rows whose inputs go through one product."""


class Recurrence:
    """One direction of one LSTM layer, with its weights laid out once for speed.

    `w` is `[4 hidden, input]`, `r` `[4 hidden, hidden]`, `b` `[8 hidden]` and `peepholes`
    `[3 hidden]`, all in ONNX's gate order. A call changes neither the object nor its arguments.
    """

    def __init__(
        self,
        w: Array,
        r: Array,
        b: Array | None = None,
        *,
        peepholes: Array | None = None,
        clip: float | None = None,
        input_forget: bool = False,
        activations: Sequence[Activation] = STANDARD_ACTIVATIONS,
    ) -> None:
        self.hidden_size = hidden = r.shape[1]
        self.dtype = working_type(w, r)
        self._peepholes = None if peepholes is None else peepholes.reshape(3, hidden).copy()
        self._clip, self._input_forget, self._activations = clip, input_forget, tuple(activations)
        options = (peepholes is not None, clip is not None, input_forget)
        self._standard = self._activations == STANDARD_ACTIVATIONS and not any(options)

        bias = _summed_bias(b, hidden)
        # The bias is the weight of one more input, which is always 1.
        self._input_weights = self._by_gate(np.column_stack([w, bias.astype(self.dtype)]), hidden)
        self._panels = self._by_gate(r, hidden if hidden % _PANEL_COLUMNS else _PANEL_COLUMNS)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._panels = _aligned(state["_panels"].shape, self.dtype)
        self._panels[...] = state["_panels"]

    def __call__(self, x: Array, state: State | None = None) -> tuple[Array, State]:
        """Return `[steps, batch, hidden]` for `[steps, batch, input]`, and the final state."""
        steps, batch, _ = x.shape
        y = np.empty((steps, batch, self.hidden_size), self.dtype)
        h, c = np.zeros((2, batch, self.hidden_size), self.dtype)
        if state is not None:
            h[...], c[...] = state
        groups = math.ceil(batch / _GROUP_ROWS)
        for group in range(groups):
            rows = slice(group * batch // groups, (group + 1) * batch // groups)
            self._run(x[:, rows], y[:, rows], h[rows], c[rows])
        return y, (h, c)

    def _by_gate(self, weights: Array, columns: int) -> Array:
        """Return `[4 hidden, inputs]` rearranged as `[gate, panel, inputs, columns]`."""
        gates = weights.reshape(4, self.hidden_size // columns, columns, -1).swapaxes(2, 3)
        panels = _aligned(gates.shape, self.dtype)
        for panel, gate in zip(panels, _GATE_ORDER, strict=True):
            panel[...] = gates[gate]
        if self._standard:
            panels[:3] *= 0.5  # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one tanh serves all gates
        return panels

    def _run(self, x: Array, y: Array, h: Array, c: Array) -> None:
        """Fill `y` for one group of batch rows, and leave its last state in `h` and `c`."""
        steps, batch, size = x.shape
        chunk = max(1, min(steps, _PROJECTED_ROWS // batch))
        inputs = np.ones((chunk, batch, size + 1), self.dtype)
        projected = _aligned((4, 1, chunk * batch, self.hidden_size), self.dtype)
        by_step = projected.reshape(4, chunk, batch, -1).swapaxes(0, 1)
        work = _aligned((5, batch, self.hidden_size), self.dtype)
        gates, cell = work[:4], work[4]
        cell[...] = c
        panels = self._panels
        gate_panels = gates.reshape(4, batch, -1, panels.shape[-1]).swapaxes(1, 2)
        update = _standard_cell(work) if self._standard else self._general_cell(work)

        previous = h
        for start in range(0, steps, chunk):
            count = min(chunk, steps - start)
            inputs[:count, :, :size] = x[start : start + count]
            rows = inputs[:count].reshape(count * batch, -1)
            np.matmul(rows, self._input_weights, out=projected[:, :, : len(rows)])
            for from_input, output in zip(by_step[:count], y[start : start + count], strict=True):
                np.matmul(previous, panels, gate_panels)
                gates += from_input
                update(output)
                previous = output
        h[...], c[...] = previous, cell

    def _general_cell(self, work: Array) -> Callable[[Array], None]:
        """Return a step's update with every option of ONNX's.

        Only the gates' inputs are clipped.
        """
        o, i, f, candidate, state = work
        gate_activation, input_activation, output_activation = self._activations
        peep_i, peep_o, peep_f = (0, 0, 0) if self._peepholes is None else self._peepholes
        limit = math.inf if self._clip is None else self._clip

        def update(output: Array) -> None:
            input_gate = gate_activation((i + peep_i * state).clip(-limit, limit))
            if self._input_forget:
                forget_gate = 1 - input_gate
            else:
                forget_gate = gate_activation((f + peep_f * state).clip(-limit, limit))
            cell_input = input_activation(candidate.clip(-limit, limit))
            state[...] = forget_gate * state + input_gate * cell_input
            output_gate = gate_activation((o + peep_o * state).clip(-limit, limit))
            output[...] = output_gate * output_activation(state)

        return update


AnyRecurrence = Recurrence | compiled.Recurrence


def recurrence_on(kernels: str, w: Array, r: Array, b: Array | None) -> AnyRecurrence:
    """Return a recurrence with the usual cell, compiled if those kernels can take it."""
    if kernels == NUMPY or working_type(w, r) != np.float32:
        return Recurrence(w, r, b)
    if not (compiled.takes_rows_of(w.shape[1]) and compiled.takes_rows_of(len(w))):
        return Recurrence(w, r, b)
    return compiled.Recurrence(kernels, w, r, _summed_bias(b, r.shape[1]))


def _summed_bias(b: Array | None, hidden: int) -> Array:
    """Return the `[4 hidden]` sum of ONNX's two biases, the input's and the hidden state's."""
    return np.zeros(4 * hidden) if b is None else b.reshape(2, -1).sum(0, dtype=np.float64)


def _standard_cell(work: Array) -> Callable[[Array], None]:
    """Return a step's update for the usual cell, which works in place in `work`.

    The views are made once, as each costs as much as a small ufunc.
    """
    o, i, f, candidate, state = work
    gates, sigmoids, factors, terms = work[:4], work[:3], work[1:3], work[3:]
    half = np.array(0.5, work.dtype)

    def update(output: Array) -> None:
        np.tanh(gates, gates)
        np.multiply(sigmoids, half, sigmoids)
        np.add(sigmoids, half, sigmoids)
        np.multiply(factors, terms, factors)  # i *= candidate, and f *= state
        np.add(i, f, state)
        np.tanh(state, candidate)  # The candidate's room is free by now.
        np.multiply(o, candidate, output)

    return update


def _aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an empty array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)
