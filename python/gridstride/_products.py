"""Products of vectors, matrices and tensors."""

from collections.abc import Sequence

from . import _core
from ._core import Array


def matmul(x1: Array, x2: Array, /) -> Array:
    """The products of two stacks of matrices. float32 is never computed as TF32."""
    return _core.matmul(x1, x2)


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The sums of `conj(x1) * x2` along `axis`."""
    return _core.vecdot(x1, x2, axis)


def tensordot(
    x1: Array, x2: Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Array:
    """The sums of products over pairs of axes: so many last and first ones, or those named."""
    if not isinstance(axes, int):
        return _core.tensordot(x1, x2, *axes)
    if axes < 0:
        raise ValueError(f"tensordot: cannot sum over {axes} axes")
    return _core.tensordot(x1, x2, range(-axes, 0), range(axes))


def einsum(subscripts: str, /, *operands: Array) -> Array:
    """Einstein's notation, as in `"ij,jk->ik"`, computed as a sequence of matrix products."""
    return _core.einsum(subscripts, operands)
