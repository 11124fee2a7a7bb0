"""Linear algebra on stacks of matrices, by cuSOLVER on a GPU and by faer on the host."""

from typing import Literal, NamedTuple

from numpy.linalg import LinAlgError

from . import _core
from ._core import Array
from ._manipulation import matrix_transpose
from ._products import matmul, tensordot, vecdot
from ._typing import Axes, DTypeLike

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class Eigen(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QR(NamedTuple):
    Q: Array
    R: Array


class LogDeterminant(NamedTuple):
    sign: Array
    logabsdet: Array


class SVD(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def cholesky(x: Array, /, *, upper: bool = False) -> Array:
    """The triangular factor of each positive definite matrix, from that triangle of it."""
    return _core.cholesky(x, upper)


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The cross products of the vectors along `axis`."""
    return _core.cross(x1, x2, axis)


def det(x: Array, /) -> Array:
    """The determinant of each matrix."""
    return _core.det(x)


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """The view of each matrix's diagonal that is `offset` places above the main one."""
    return _core.diagonal(x, offset)


def eig(x: Array, /) -> Eigen:
    """The complex eigenvalues of each matrix, in no order, and eigenvectors of unit length."""
    return Eigen(*_core.eig(x))


def eigh(x: Array, /) -> Eigen:
    """The ascending eigenvalues of each Hermitian matrix, from its lower triangle, with vectors."""
    return Eigen(*_core.eigh(x))


def eigvals(x: Array, /) -> Array:
    """The values of `eig`."""
    return _core.eigvals(x)


def eigvalsh(x: Array, /) -> Array:
    """The values of `eigh`."""
    return _core.eigvalsh(x)


def inv(x: Array, /) -> Array:
    """The inverse of each matrix."""
    return _core.inv(x)


def matrix_norm(
    x: Array, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> Array:
    """A norm of each matrix: Frobenius's, the nuclear one, or that of order ±1, ±2 or ±inf."""
    is_named = ord is None or isinstance(ord, str)
    norms = _core.named_matrix_norm(x, ord or "fro") if is_named else _core.matrix_norm(x, ord)
    return _core.expand_dims(norms, (-2, -1)) if keepdims else norms


def matrix_power(x: Array, n: int, /) -> Array:
    """Each matrix to the power `n`."""
    return _core.matrix_power(x, n)


def matrix_rank(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """The number of singular values above `rtol` times the greatest.

    By default that is the longer side times the dtype's epsilon.
    """
    return _core.matrix_rank(x, rtol)


def outer(x1: Array, x2: Array, /) -> Array:
    """The product of each element of one vector with each of another."""
    return _core.outer(x1, x2)


def pinv(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """The pseudo-inverse of each matrix, from the singular values that `matrix_rank` counts."""
    return _core.pinv(x, rtol)


def qr(x: Array, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QR:
    """`Q`, whose columns are orthonormal, and the upper triangular `R`, with `x = Q @ R`."""
    return QR(*_core.qr(x, mode))


def slogdet(x: Array, /) -> LogDeterminant:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return LogDeterminant(*_core.slogdet(x))


def solve(x1: Array, x2: Array, /) -> Array:
    """The `x` with `x1 @ x = x2`, where `x2` is one vector or a stack of matrices."""
    return _core.solve(x1, x2)


def svd(x: Array, /, *, full_matrices: bool = True) -> SVD:
    """`U`, the descending singular values `S`, and `Vh`, with `x = U @ diag(S) @ Vh`."""
    return SVD(*_core.svd(x, full_matrices))


def svdvals(x: Array, /) -> Array:
    """The values of `svd`."""
    return _core.svdvals(x)


def trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of each matrix's diagonal that is `offset` places above the main one."""
    return _core.sum(_core.diagonal(x, offset), (-1, False), dtype)


def vector_norm(
    x: Array, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)`, in which nothing overflows where the result fits."""
    return _core.vector_norm(x, (axis, keepdims), ord)
