"""Running totals and differences along an axis."""

from collections.abc import Callable
from typing import Any, TypeVar

from . import _core
from ._core import Array
from ._creation import asarray
from ._typing import DTypeLike, Operand

Items = TypeVar("Items", Array, tuple[Array, ...])


def _cumulated(
    cumulate: Callable[[Array, int, bool], Array],
    x: Array,
    axis: int | None,
    dtype: DTypeLike | None,
    include_initial: bool,
) -> Array:
    x = asarray(x)
    if axis is None:
        if x.ndim > 1:
            raise ValueError(f"{cumulate.__name__}: an array of {x.ndim} axes needs `axis`")
        x, axis = _core.reshape(x, -1), 0
    if dtype is None:
        return cumulate(x, axis, include_initial)
    return _core.astype(cumulate(_core.astype(x, dtype), axis, include_initial), dtype)


def cumulative_sum(
    x: Array,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The sums so far along `axis`. Those of half types are kept in float32, and rounded once."""
    return _cumulated(_core.cumulative_sum, x, axis, dtype, include_initial)


def cumulative_prod(
    x: Array,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The products so far along `axis`."""
    return _cumulated(_core.cumulative_prod, x, axis, dtype, include_initial)


def diff(
    x: Array,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Array:
    """The differences between neighbours along `axis`, taken `n` times, with the ends on."""
    x = asarray(x)

    def joined(end: Operand) -> Array:
        shape = [1 if k in (axis, axis + x.ndim) else extent for k, extent in enumerate(x.shape)]
        if not isinstance(end, int | float | complex):
            array = asarray(end, device=x.device)
            return array if array.ndim else _core.broadcast_to(array, shape)
        return _core.full(x.device, shape, end, _core.result_type([x.dtype], [end]))

    parts = [joined(part) for part in (prepend, x, append) if part is not None]
    return _core.diff(_core.concat(parts, axis) if len(parts) > 1 else x, n, axis)


def associative_scan(
    combine: Callable[[Items, Items], Items], x: Items, /, *, axis: int = 0, reverse: bool = False
) -> Items:
    """The running totals along `axis` with your own associative operator, which need not commute.

    `x` is an array, or a tuple of arrays with one element of each for an item. `combine` gets many
    earlier items and as many later ones, and returns what each pair makes. It is called about
    `2 log2(n)` times, and gains from `fuse`. With `reverse`, the last item comes first.
    """
    is_tuple = isinstance(x, tuple | list)

    def turned(arrays: Any) -> tuple[Array, ...]:
        return tuple(_core.flip(it, (axis if reverse else (), False)) for it in arrays)

    def on_tuples(earlier: Any, later: Any) -> Any:
        return combine(earlier, later) if is_tuple else (combine(earlier[0], later[0]),)

    totals: Any = turned(_core.associative_scan(on_tuples, turned(x if is_tuple else (x,)), axis))
    result: Items = totals if is_tuple else totals[0]
    return result
