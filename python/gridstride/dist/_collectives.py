"""Operations of all ranks on arrays.

Each returns a new array of the library and on the device of `x`, which has no gradient.
"""

import operator
from collections.abc import Sequence
from typing import Any

from .. import _core
from .._core import Array
from .._creation import asarray
from ..sparse._foreign import home, like
from ._mpi import group_of, together


def _array(x: Any) -> Array:
    return asarray(x, device=home(x) or "cpu")


def _checked(name: str, op: str) -> str:
    if op not in ("sum", "min", "max"):
        raise ValueError(f"{name}: op must be 'sum', 'min' or 'max', not {op!r}")
    return op


def _count(name: str, what: str, value: int) -> int:
    if not 0 <= (count := operator.index(value)) < 2**63:
        raise ValueError(f"{name}: {what} cannot be {count}")
    return count


def all_reduce(x: Any, comm: Any, op: str = "sum") -> Any:
    """The "sum", "min" or "max" of the ranks' arrays, element by element.

    Half types are summed in float32, and a NaN wins every comparison.
    """
    with together(group := group_of(comm)):
        arguments = _array(x), _checked("all_reduce", op)
    return like(x)(_core.all_reduce(group, *arguments))


def reduce_scatter(x: Any, comm: Any, op: str = "sum") -> Any:
    """This rank's part of `all_reduce`, whose first axis is cut into equal ones."""
    with together(group := group_of(comm)):
        arguments = _array(x), _checked("reduce_scatter", op)
    return like(x)(_core.reduce_scatter(group, *arguments))


def broadcast(x: Any, comm: Any, root: int = 0) -> Any:
    """The array of the rank `root`. That of the others gives only its shape and its dtype."""
    with together(group := group_of(comm)):
        arguments = _array(x), _count("broadcast", "the root", root)
    return like(x)(_core.broadcast_from(group, *arguments))


def all_gather(x: Any, comm: Any) -> Any:
    """The ranks' arrays, joined along the first axis, whose extents may differ.

    Numbers, and arrays with no axis, are stacked.
    """
    with together(group := group_of(comm)):
        array = _array(x)
    return like(x)(_core.all_gather(group, array))


def all_to_all(x: Any, comm: Any, lengths: Sequence[int] | None = None) -> Any:
    """Cuts the first axis into a part for each rank, and joins the parts that come here.

    The parts have these `lengths`, or else are equal.
    """
    with together(group := group_of(comm)):
        array = _array(x)
        if lengths is None:
            if array.ndim == 0 or array.shape[0] % comm.size:
                problem = f"cannot be cut into {comm.size} equal parts"
                raise ValueError(f"all_to_all: the first axis of shape {array.shape} {problem}")
            lengths = [array.shape[0] // comm.size] * comm.size
        counts = [_count("all_to_all", "a length", it) for it in lengths]
    return like(x)(_core.all_to_all(group, array, counts))
