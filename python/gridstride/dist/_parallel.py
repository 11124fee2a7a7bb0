"""Data-parallel training."""

import operator
from typing import Any

from .. import _core
from .._core import Array
from ..optim import _parameters
from ._mpi import group_of, together


class DataParallel:
    """Keeps the ranks' copies of some parameters the same, by averaging their gradients.

    `params` are as an optimiser's, on one device, and best in the order in which the model uses
    them. They are overwritten with those of rank 0, and those that require no gradient are then
    left alone. A transfer takes gradients until it has `bucket_bytes`.
    """

    def __init__(self, params: Any, comm: Any, *, bucket_bytes: int = 16 << 20) -> None:
        self._group = group_of(comm)
        with together(self._group):
            named = _parameters(params)
            if not 0 <= (size := operator.index(bucket_bytes)) < 2**63:
                raise ValueError(f"DataParallel: bucket_bytes cannot be {size}")
        names = [name for name, _ in named]
        first = comm.bcast(names)
        with together(self._group):
            for own, theirs in zip(names, first, strict=False):
                if own != theirs:
                    raise ValueError(f"DataParallel: {own!r} stands where rank 0 has {theirs!r}")
        self._inner = _core.DataParallel(self._group, [array for _, array in named], size)

    def backward(self, loss: Array) -> None:
        """As `loss.backward()`, and then each parameter's `grad` is the mean of the ranks'.

        The first buckets travel while the pass goes on. To add up several batches first, call
        `loss.backward()` for all but the last.
        """
        with together(self._group):
            if not isinstance(loss, Array):
                raise TypeError(f"backward: the loss is a {type(loss).__name__}, not an array")
        self._inner.backward(loss)
