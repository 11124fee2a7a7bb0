"""The layers and losses of neural networks, each with its gradient.

Names and arguments are those of `torch.nn.functional`, with `axis` for `dim`.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from . import _core
from ._core import Array, tanh
from ._creation import asarray
from ._dtypes import finfo

# fmt: off
__all__ = [
    "binary_cross_entropy_with_logits", "cross_entropy", "elu", "gelu", "glu", "hardsigmoid",
    "hardswish", "hardtanh", "huber_loss", "l1_loss", "layer_norm", "leaky_relu", "linear",
    "log_softmax", "logsigmoid", "mish", "mse_loss", "nll_loss", "relu", "relu6", "rms_norm",
    "selu", "sigmoid", "silu", "smooth_l1_loss", "softmax", "softplus", "tanh",
]
# fmt: on

Reduction: TypeAlias = Literal["none", "mean", "sum"]


def _beside(input: Any, other: Any) -> Any:
    """Targets and weights from the host go to the input's device, as a copy that can be saved."""
    if other is None or isinstance(other, Array) or not isinstance(input, Array):
        return other
    return asarray(other, device=input.device, copy=True)


def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """`input @ weight.T + bias`."""
    return _core.linear(input, weight, bias)


def softmax(input: Array, axis: int = -1) -> Array:
    """`exp(input)`, divided by its sum along `axis`."""
    return _core.softmax(input, axis)


def log_softmax(input: Array, axis: int = -1) -> Array:
    """The logarithm of `softmax`, which stays finite where that vanishes."""
    return _core.log_softmax(input, axis)


def layer_norm(
    input: Array,
    normalized_shape: int | Sequence[int],
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Array:
    """`(input - mean) / sqrt(variance + eps) * weight + bias`, over last axes of that shape."""
    return _core.layer_norm(input, normalized_shape, weight, bias, eps)


def rms_norm(
    input: Array,
    normalized_shape: int | Sequence[int],
    weight: Array | None = None,
    eps: float | None = None,
) -> Array:
    """`input / sqrt(mean(input**2) + eps) * weight`. By default `eps` is that of the arithmetic."""
    if eps is None:
        eps = finfo(_core.result_type([asarray(input).dtype, _core.float32], [])).eps
    return _core.rms_norm(input, normalized_shape, weight, eps)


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


def cross_entropy(
    input: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """Minus the `log_softmax` of logits along axis 1, at classes or at probabilities."""
    target, weight = _beside(input, target), _beside(input, weight)
    return _core.cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)


def nll_loss(
    input: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Array:
    """As `cross_entropy`, from log-probabilities."""
    target, weight = _beside(input, target), _beside(input, weight)
    return _core.nll_loss(input, target, weight, ignore_index, reduction)


def binary_cross_entropy_with_logits(
    input: Array,
    target: Array,
    weight: Array | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Array | None = None,
) -> Array:
    """The cross-entropy of `sigmoid(input)` with probabilities."""
    target, weight, pos_weight = (_beside(input, it) for it in (target, weight, pos_weight))
    return _core.binary_cross_entropy_with_logits(input, target, reduction, weight, pos_weight)


def mse_loss(input: Array, target: Array, *, reduction: Reduction = "mean") -> Array:
    """`(input - target)**2`."""
    return _core.mse_loss(input, _beside(input, target), reduction)


def l1_loss(input: Array, target: Array, *, reduction: Reduction = "mean") -> Array:
    """`abs(input - target)`."""
    return _core.l1_loss(input, _beside(input, target), reduction)


def huber_loss(
    input: Array, target: Array, reduction: Reduction = "mean", delta: float = 1.0
) -> Array:
    """Half the square of a difference up to `delta`, and from there on a straight line."""
    return _core.huber_loss(input, _beside(input, target), reduction, delta)


def smooth_l1_loss(
    input: Array, target: Array, *, reduction: Reduction = "mean", beta: float = 1.0
) -> Array:
    """`huber_loss` divided by `beta`, which for 0 is `l1_loss`."""
    return _core.smooth_l1_loss(input, _beside(input, target), reduction, beta)
