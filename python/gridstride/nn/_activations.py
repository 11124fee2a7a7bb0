"""Activations."""

from typing import Literal

from .. import _core
from .._core import Array


def relu(input: Array) -> Array:
    """`max(input, 0)`. Its gradient at 0 is 0."""
    return _core.relu(input)


def relu6(input: Array) -> Array:
    """`input`, kept between 0 and 6."""
    return _core.hardtanh(input, 0, 6)


def leaky_relu(input: Array, negative_slope: float = 0.01) -> Array:
    """`input` above 0, and else `negative_slope` times that."""
    return _core.leaky_relu(input, negative_slope)


def hardtanh(input: Array, min_val: float = -1.0, max_val: float = 1.0) -> Array:
    """`input`, kept between the two values."""
    return _core.hardtanh(input, min_val, max_val)


def sigmoid(input: Array) -> Array:
    """`1 / (1 + exp(-input))`."""
    return _core.sigmoid(input)


def logsigmoid(input: Array) -> Array:
    """The logarithm of `sigmoid`, which stays finite where that vanishes."""
    return _core.logsigmoid(input)


def hardsigmoid(input: Array) -> Array:
    """`input / 6 + 1 / 2`, kept between 0 and 1."""
    return _core.hardsigmoid(input)


def hardswish(input: Array) -> Array:
    """`input` times its `hardsigmoid`."""
    return _core.hardswish(input)


def elu(input: Array, alpha: float = 1.0) -> Array:
    """`input` above 0, and else `alpha * (exp(input) - 1)`."""
    return _core.elu(input, alpha)


def selu(input: Array) -> Array:
    """The `elu` whose constants keep a mean of 0 and a variance of 1."""
    return _core.selu(input)


def gelu(input: Array, approximate: Literal["none", "tanh"] = "none") -> Array:
    """`input` times the normal distribution's probability below it."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate is {approximate!r}, not 'none' or 'tanh'")
    return _core.gelu(input) if approximate == "none" else _core.gelu_tanh(input)


def silu(input: Array) -> Array:
    """`input` times its `sigmoid`."""
    return _core.silu(input)


def softplus(input: Array, beta: float = 1.0, threshold: float = 20.0) -> Array:
    """`log(1 + exp(beta * input)) / beta`, or `input` where `beta * input` is above `threshold`."""
    return _core.softplus(input, beta, threshold)


def mish(input: Array) -> Array:
    """`input * tanh(softplus(input))`."""
    return _core.mish(input)


def glu(input: Array, axis: int = -1) -> Array:
    """The first half along `axis`, times the `sigmoid` of the second."""
    return _core.glu(input, axis)
