"""Sorting, searching, distinct elements and counting.

Sorts are stable, -0 equals +0, and NaNs come last in both orders.
"""

import numbers
from typing import Literal, NamedTuple

from . import _core
from ._core import Array
from ._creation import asarray
from ._typing import Operand


class TopK(NamedTuple):
    values: Array
    indices: Array


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def _beside(x: Operand, other: Operand) -> Array:
    """`x` as an array. A number takes the dtype and the device of `other` where it can."""
    if isinstance(x, Array) or not isinstance(other, Array):
        return asarray(x)
    if isinstance(x, float) or (isinstance(x, complex) and other.dtype.name.startswith("complex")):
        return asarray(x, dtype=_core.result_type([other.dtype], [x]), device=other.device)
    is_large = isinstance(x, int) and x >= 2**63
    return asarray(x, dtype=_core.uint64 if is_large else None, device=other.device)


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The elements of each line along `axis`, in order. It is always stable."""
    return _core.sort(x, axis, descending)


def argsort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The indices that `sort` takes its elements from."""
    return _core.argsort(x, axis, descending)


def top_k(x: Array, k: int, /, axis: int = -1, *, largest: bool = True) -> TopK:
    """The `k` greatest or least elements along `axis`, in order, with their indices."""
    return TopK(*_core.top_k(x, k, axis, largest))


def searchsorted(
    x1: Array,
    x2: Operand,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: Array | None = None,
) -> Array:
    """Where each element of `x2` would go into `x1`, which ascends, or which `sorter` sorts."""
    if sorter is not None and len(sorter) != len(x1):
        raise ValueError(f"searchsorted: the sorter has {len(sorter)} indices, not {len(x1)}")
    keys = x1 if sorter is None else _core.take(x1, sorter, 0)
    return _core.searchsorted(keys, _beside(x2, keys), side)


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero."""
    return _core.nonzero(x)


def unique_values(x: Array, /) -> Array:
    """The distinct elements, ascending. Each NaN is distinct."""
    return _core.unique_values(x)


def unique_counts(x: Array, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs."""
    return UniqueCounts(*_core.unique_counts(x))


def unique_inverse(x: Array, /) -> UniqueInverse:
    """The distinct elements, and for each element of `x` its index among them."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_all(x: Array, /) -> UniqueAll:
    """What `unique_inverse` and `unique_counts` give, and where each value occurs first."""
    return UniqueAll(*_core.unique_all(x))


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Array:
    """Whether each element of `x1` equals one of `x2`, or with `invert` none."""
    found = _core.isin(_beside(x1, x2), _beside(x2, x1))
    return ~found if invert else found


def bincount(x: Array, /, weights: Array | None = None, minlength: int = 0) -> Array:
    """How often each number from 0 on occurs in a vector, or the sum of its `weights`."""
    return _core.bincount(x, weights, minlength)


def histogram(
    x: Array,
    /,
    bins: int | Array = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    weights: Array | None = None,
) -> tuple[Array, Array]:
    """The number of elements in each bin, and the edges, as NumPy's `histogram` gives them.

    `bins` is the edges, or a number of equal parts of `range`, which by default is that of `x`.
    """
    if isinstance(bins, str):
        raise TypeError("histogram: `bins` is a number or the edges, not the name of a rule")
    if isinstance(bins, numbers.Integral):
        counts, edges = _core.histogram(x, bins, range, weights)
    else:
        counts, edges = _core.histogram_with_edges(x, bins, weights)
    if density:
        counts = counts / _core.diff(edges, 1, 0) / _core.sum(counts, (None, False), None)
    return counts, edges
