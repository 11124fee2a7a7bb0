"""Convolutions and pooling. An input is (items, channels, space...), or one item."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

from .. import _core
from .._core import Array
from .._creation import asarray

Sizes: TypeAlias = int | Sequence[int]


def _weight(name: str, rank: int, input: Array, weight: Array) -> Array:
    weight = weight if isinstance(weight, Array) else asarray(weight)
    if weight.ndim != rank + 2:
        shapes = f"an input of shape {asarray(input).shape} and a weight of shape {weight.shape}"
        raise ValueError(f"{name}{rank}d: with {shapes}, the weight needs {rank + 2} axes")
    return weight


def _conv(rank: int, input: Array, weight: Array, bias: Array | None, *options: Any) -> Array:
    stride, padding, dilation, groups = options
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise ValueError(f"conv{rank}d: the padding {padding!r} is not 'same' or 'valid'")
        padding = None if padding == "same" else 0
    weight = _weight("conv", rank, input, weight)
    return _core.conv(input, weight, bias, stride, padding, dilation, groups)


def _sizes(given: Any) -> tuple[int, ...]:
    return tuple(given) if isinstance(given, Iterable) else (given,)


def _pooled(rank: int, input: Array, kernel: Any, stride: Any) -> tuple[Array, Any, Any]:
    """The input, the kernel with a size for each axis, and the stride."""
    sizes = _sizes(kernel)
    if len(sizes) not in (1, rank):
        raise ValueError(f"pool{rank}d: the kernel is {sizes}, but needs one size or {rank}")
    sizes *= rank // len(sizes)
    return input, sizes, sizes if stride is None else _sizes(stride) or sizes


def conv1d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | Literal["same", "valid"] = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """Slides a weight of (outputs, inputs / groups, length) over the input."""
    return _conv(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | Literal["same", "valid"] = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """Slides a weight of (outputs, inputs / groups, rows, columns) over the input."""
    return _conv(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | Literal["same", "valid"] = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """Slides a weight of (outputs, inputs / groups, depth, rows, columns) over the input."""
    return _conv(3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Array:
    """The transpose of `conv1d` with this weight, which is (inputs, outputs / groups, ...)."""
    options = stride, padding, dilation, groups, output_padding
    return _core.conv_transpose(input, _weight("conv_transpose", 1, input, weight), bias, *options)


def conv_transpose2d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Array:
    """The transpose of `conv2d` with this weight, which is (inputs, outputs / groups, ...)."""
    options = stride, padding, dilation, groups, output_padding
    return _core.conv_transpose(input, _weight("conv_transpose", 2, input, weight), bias, *options)


def conv_transpose3d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Array:
    """The transpose of `conv3d` with this weight, which is (inputs, outputs / groups, ...)."""
    options = stride, padding, dilation, groups, output_padding
    return _core.conv_transpose(input, _weight("conv_transpose", 3, input, weight), bias, *options)


def max_pool1d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The greatest element of each window, and if asked for, its place in its channel."""
    pool = _core.max_pool_with_indices if return_indices else _core.max_pool
    return pool(*_pooled(1, input, kernel_size, stride), padding, ceil_mode, dilation)


def max_pool2d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The greatest element of each window, and if asked for, its place in its channel."""
    pool = _core.max_pool_with_indices if return_indices else _core.max_pool
    return pool(*_pooled(2, input, kernel_size, stride), padding, ceil_mode, dilation)


def max_pool3d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The greatest element of each window, and if asked for, its place in its channel."""
    pool = _core.max_pool_with_indices if return_indices else _core.max_pool
    return pool(*_pooled(3, input, kernel_size, stride), padding, ceil_mode, dilation)


def avg_pool1d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window."""
    options = padding, ceil_mode, count_include_pad, divisor_override
    return _core.avg_pool(*_pooled(1, input, kernel_size, stride), *options)


def avg_pool2d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window."""
    options = padding, ceil_mode, count_include_pad, divisor_override
    return _core.avg_pool(*_pooled(2, input, kernel_size, stride), *options)


def avg_pool3d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window."""
    options = padding, ceil_mode, count_include_pad, divisor_override
    return _core.avg_pool(*_pooled(3, input, kernel_size, stride), *options)
