"""Reductions over axes. Half types are combined in float32, and the bits are the same in every run.

With no `axis` they take all, and with `keepdims` each stays in the result with one index.
"""

from . import _core
from ._core import Array
from ._typing import Axes, DTypeLike


def sum(
    x: Array, /, *, axis: Axes | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The sum, in `dtype`. By default that of integers or bools has 64 bits."""
    return _core.sum(x, (axis, keepdims), dtype)


def prod(
    x: Array, /, *, axis: Axes | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The product, in `dtype`. By default that of integers or bools has 64 bits."""
    return _core.prod(x, (axis, keepdims), dtype)


def min(x: Array, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The least element, or a NaN if there is one."""
    return _core.min(x, (axis, keepdims))


def max(x: Array, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The greatest element, or a NaN if there is one."""
    return _core.max(x, (axis, keepdims))


def argmin(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The first index of the least element, or of a NaN. With no axis it is a flat one."""
    return _core.argmin(x, (axis, keepdims))


def argmax(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The first index of the greatest element, or of a NaN. With no axis it is a flat one."""
    return _core.argmax(x, (axis, keepdims))


def all(x: Array, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """Whether no element is zero."""
    return _core.all(x, (axis, keepdims))


def any(x: Array, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """Whether an element is not zero."""
    return _core.any(x, (axis, keepdims))


def count_nonzero(x: Array, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The number of elements that are not zero."""
    return _core.count_nonzero(x, (axis, keepdims))


def mean(x: Array, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The mean. That of integers is float64."""
    return _core.mean(x, (axis, keepdims))


def var(
    x: Array, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The sum of the squared distances from the mean, over their number less `correction`."""
    return _core.var(x, (axis, keepdims), correction)


def std(
    x: Array, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The square root of `var`."""
    return _core.deviation(x, (axis, keepdims), correction)


def logsumexp(x: Array, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))`, in which nothing overflows."""
    return _core.logsumexp(x, (axis, keepdims))


def nansum(x: Array, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The sum of the elements that are not NaN."""
    return _core.nansum(x, (axis, keepdims))


def nanprod(x: Array, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The product of the elements that are not NaN."""
    return _core.nanprod(x, (axis, keepdims))


def nanmin(x: Array, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The least element that is not NaN, or NaN if there is none."""
    return _core.nanmin(x, (axis, keepdims))


def nanmax(x: Array, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The greatest element that is not NaN, or NaN if there is none."""
    return _core.nanmax(x, (axis, keepdims))


def nanargmin(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The first index of what `nanmin` gives. It fails if that is NaN."""
    return _core.nanargmin(x, (axis, keepdims))


def nanargmax(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The first index of what `nanmax` gives. It fails if that is NaN."""
    return _core.nanargmax(x, (axis, keepdims))


def nanmean(x: Array, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The mean of the elements that are not NaN."""
    return _core.nanmean(x, (axis, keepdims))


def nanvar(
    x: Array, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The variance of the elements that are not NaN."""
    return _core.nanvar(x, (axis, keepdims), correction)


def nanstd(
    x: Array, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The square root of `nanvar`."""
    return _core.nanstd(x, (axis, keepdims), correction)
