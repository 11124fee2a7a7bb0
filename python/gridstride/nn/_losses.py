"""Losses."""

from typing import Literal, TypeAlias

from .. import _core
from .._core import Array
from ._arguments import beside

Reduction: TypeAlias = Literal["none", "mean", "sum"]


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
    target, weight = beside(input, target), beside(input, weight)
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
    target, weight = beside(input, target), beside(input, weight)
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
    target, weight, pos_weight = (beside(input, it) for it in (target, weight, pos_weight))
    return _core.binary_cross_entropy_with_logits(input, target, reduction, weight, pos_weight)


def mse_loss(input: Array, target: Array, *, reduction: Reduction = "mean") -> Array:
    """`(input - target)**2`."""
    return _core.mse_loss(input, beside(input, target), reduction)


def l1_loss(input: Array, target: Array, *, reduction: Reduction = "mean") -> Array:
    """`abs(input - target)`."""
    return _core.l1_loss(input, beside(input, target), reduction)


def huber_loss(
    input: Array, target: Array, reduction: Reduction = "mean", delta: float = 1.0
) -> Array:
    """Half the square of a difference up to `delta`, and from there on a straight line."""
    return _core.huber_loss(input, beside(input, target), reduction, delta)


def smooth_l1_loss(
    input: Array, target: Array, *, reduction: Reduction = "mean", beta: float = 1.0
) -> Array:
    """`huber_loss` divided by `beta`, which for 0 is `l1_loss`."""
    return _core.smooth_l1_loss(input, beside(input, target), reduction, beta)
