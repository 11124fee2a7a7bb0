"""Normalisation."""

from collections.abc import Sequence

from .. import _core
from .._core import Array
from .._creation import asarray
from .._dtypes import finfo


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


def group_norm(
    input: Array,
    num_groups: int,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Array:
    """Normalises each group of channels of each item. The weight and the bias are for channels."""
    return _core.group_norm(input, num_groups, weight, bias, eps)


def batch_norm(
    input: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Normalises each channel, which is axis 1, by the running statistics.

    In `training` it takes the batch's own, and moves the running ones towards those in place.
    """
    if (running_mean is None) != (running_var is None):
        raise ValueError("batch_norm: give both the running mean and variance, or neither")
    running = None if running_mean is None else (running_mean, running_var)
    return _core.batch_norm(input, running, weight, bias, training, momentum, eps)
