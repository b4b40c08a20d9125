"""The activation functions that ONNX's recurrent operators can name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from audiofx.dsp.short_time import Array
from audiofx.errors import UsageError
from audiofx.ops.arguments import choice

# Each function with the defaults of its alpha and beta; None where ONNX gives no default.
_FUNCTIONS: dict[str, tuple[Callable[..., Array], tuple[float | None, ...]]] = {
    "sigmoid": (lambda x: 0.5 + 0.5 * np.tanh(0.5 * x), ()),
    "tanh": (np.tanh, ()),
    "relu": (lambda x: np.maximum(x, 0), ()),
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "leakyrelu": (lambda x, alpha: np.where(x < 0, alpha * x, x), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: np.where(x > alpha, x, 0), (1.0,)),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), (None, None)),
    "hardsigmoid": (lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
    "elu": (lambda x, alpha: np.where(x < 0, alpha * np.expm1(np.minimum(x, 0)), x), (1.0,)),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
}


@dataclass(frozen=True)
class Activation:
    """A function by its lower-case ONNX name, with its alpha and beta if it takes them."""

    name: str
    parameters: tuple[float, ...] = ()

    def __call__(self, x: Array) -> Array:
        function, _ = _FUNCTIONS[self.name]
        return function(x, *self.parameters)


def named_activations(
    names: Iterable[str], alphas: Iterable[float], betas: Iterable[float]
) -> tuple[Activation, ...]:
    """Return the activations of these names, with their parameters.

    Each takes the next alpha and the next beta only if it has a use for them.
    """
    supplies = {"activation_alpha": iter(alphas), "activation_beta": iter(betas)}
    activations = []
    for given in names:
        name = choice("activation", given.lower(), _FUNCTIONS)
        _, defaults = _FUNCTIONS[name]
        parameters = []
        for (key, supply), default in zip(supplies.items(), defaults, strict=False):
            if (value := next(supply, default)) is None:
                raise UsageError(f"The activation {name} has no default: add its value to {key}.")
            parameters.append(float(value))
        activations.append(Activation(name, tuple(parameters)))
    return tuple(activations)
