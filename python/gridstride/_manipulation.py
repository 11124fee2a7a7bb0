"""Views, and new arrays that are put together from the elements of others."""

import numbers
from collections.abc import Sequence
from typing import Literal

import numpy as np

from . import _core
from ._core import Array
from ._creation import asarray
from ._typing import Axes, Number, Operand, Shape


def flat_unless(x: Array, axis: int | None) -> tuple[Array, int]:
    """The array and the axis, where no axis stands for all elements in a row."""
    return (_core.reshape(x, -1), 0) if axis is None else (x, axis)


def reshape(x: Array, /, shape: Shape, *, copy: bool | None = None) -> Array:
    """The elements in their order, with another shape, in which -1 stands for whatever is left.

    It is a view where it can be. `copy=True` never is, and `copy=False` fails if it cannot be.
    """
    if copy is None:
        return _core.reshape(x, shape)
    return _core.reshape_view(_core.copy(x) if copy else x, shape)


def permute_dims(x: Array, /, axes: Sequence[int]) -> Array:
    """The view whose axis `k` is the old axis `axes[k]`."""
    return _core.permute_dims(x, axes)


def matrix_transpose(x: Array, /) -> Array:
    """The view with the last two axes swapped."""
    return _core.matrix_transpose(x)


def moveaxis(x: Array, source: Axes, destination: Axes, /) -> Array:
    """The view in which each axis of `source` has the position in `destination`."""
    return _core.moveaxis(x, source, destination)


def expand_dims(x: Array, /, axis: Axes = 0) -> Array:
    """The view with a new axis of one index at each of these positions of the result."""
    return _core.expand_dims(x, axis)


def squeeze(x: Array, /, axis: Axes) -> Array:
    """The view without these axes, each of which has one index."""
    return _core.squeeze(x, axis)


def flip(x: Array, /, *, axis: Axes | None = None) -> Array:
    """The view with the order along these axes reversed."""
    return _core.flip(x, (axis, False))


def broadcast_to(x: Array, /, shape: Shape) -> Array:
    """The view with this shape. If it repeats elements, it cannot be written."""
    return _core.broadcast_to(x, shape)


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """Views of the arrays with the shape that they broadcast to."""
    return _core.broadcast_arrays(arrays)


def broadcast_shapes(*shapes: Shape) -> tuple[int, ...]:
    """The shape that arrays of these shapes broadcast to."""
    return _core.broadcast_shapes(shapes)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view for each index along `axis`."""
    return _core.unstack(x, axis)


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    """The arrays one after the other along `axis`, or else their elements in a row."""
    if axis is None:
        return _core.concat([_core.reshape(it, -1) for it in arrays], 0)
    return _core.concat(arrays, axis)


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    """The arrays, which have one shape, one after the other along a new axis."""
    return _core.stack(arrays, axis)


def tile(x: Array, repetitions: Shape, /) -> Array:
    """The whole array, repeated so many times along each of the last axes."""
    return _core.tile(x, repetitions)


def repeat(x: Array, repeats: int | Array, /, *, axis: int | None = None) -> Array:
    """Each element, so many times in a row along `axis`. An array has a count for each index."""
    x, axis = flat_unless(x, axis)
    if isinstance(repeats, numbers.Integral):
        return _core.repeat(x, repeats, axis)
    return _core.repeat_each(x, repeats, axis)


def roll(x: Array, /, shift: Axes, *, axis: Axes | None = None) -> Array:
    """The elements, moved `shift` places up along each axis. Those that leave come back in."""
    x = asarray(x)
    if axis is None:
        return _core.reshape(roll(_core.reshape(x, -1), shift, axis=0), x.shape)
    moves = np.broadcast(shift, axis)
    for places, along in moves:
        x = _core.roll(x, places, along)
    return x if moves.size else _core.copy(x)


def pad(
    x: Array,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    /,
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant",
    *,
    constant_values: Number = 0,
) -> Array:
    """The array with a border, as NumPy's `pad` makes it.

    `pad_width` is one width, one pair `(before, after)`, or such a pair for each axis.
    """
    x = asarray(x)
    widths = [tuple(pair) for pair in np.broadcast_to(pad_width, (x.ndim, 2)).tolist()]
    if mode == "constant":
        return _core.pad_with(x, widths, constant_values)
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise ValueError(f"pad: {mode!r} is not constant, edge, reflect, symmetric or wrap")
    return _core.pad(x, widths, mode)


def take(x: Array, indices: Array, /, *, axis: int | None = None) -> Array:
    """The elements at these `indices` along `axis`, or else among all in a row."""
    x, axis = flat_unless(x, axis)
    return _core.take(x, indices, axis)


def take_along_axis(x: Array, indices: Array, /, *, axis: int = -1) -> Array:
    """Along `axis`, each line's elements at that line's `indices`."""
    return _core.take_along_axis(x, indices, axis)


def clip(x: Array, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """The elements, raised to `min` and then lowered to `max`."""
    return _core.clip(x, min, max)
