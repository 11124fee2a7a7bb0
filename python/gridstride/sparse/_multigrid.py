"""Algebraic multigrid."""

from typing import Any

from .. import _core
from .._core import Array, Device
from .._creation import asarray
from .._typing import DeviceLike
from ._csr import csr_array
from ._foreign import like


class Multigrid:
    """One V-cycle, as an `M` for any number of solves, ours or SciPy's. `amg` makes one."""

    def __init__(self, a: csr_array, near_null_space: Array | None, precision: str) -> None:
        self._cycle = _core.Multigrid(a._csr, near_null_space, precision)
        is_complex = a.dtype.name.startswith("complex")
        self.shape: tuple[int, int] = a.shape
        self.device: Device = a.device
        # NumPy's, which SciPy asks an operator for.
        self.dtype: str = "complex128" if is_complex else "float64"

    @property
    def levels(self) -> list[tuple[int, int]]:
        """The numbers of rows and of entries of each level's matrix, from the finest on."""
        return self._cycle.levels

    def matvec(self, x: Any) -> Any:
        """The cycle's approximation of A⁻¹ x, for a vector or for each column of a matrix."""
        given = asarray(x, device=self.device)
        if given.ndim not in (1, 2) or given.shape[0] != self.shape[0]:
            raise ValueError(f"matvec: cannot multiply shapes {self.shape} and {given.shape}")
        if given.ndim == 1:
            return like(x)(self._apply(given))
        return like(x)(_core.stack([self._apply(given[:, k]) for k in range(given.shape[1])], 1))

    __matmul__ = matvec

    def _apply(self, x: Array) -> Array:
        if self.dtype == "complex128":
            # The cycle treats real and imaginary parts apart. This mean is complex-linear.
            return (self._cycle.apply(x) - 1j * self._cycle.apply(1j * x)) / 2
        if x.dtype.name.startswith("complex"):
            return self._apply(_core.real(x)) + 1j * self._apply(_core.imag(x))
        return self._cycle.apply(x)

    def __repr__(self) -> str:
        return (
            f"<Multigrid with levels of {[rows for rows, _ in self.levels]} rows, on {self.device}>"
        )


def amg(
    A: Any, B: Any = None, *, precision: str = "f64", device: DeviceLike | None = None
) -> Multigrid:
    """Sets up smoothed-aggregation multigrid for a symmetric or Hermitian, definite matrix.

    The columns of `B` are vectors that `A` nearly annihilates: for elasticity, the motions of a
    rigid body. The default is a constant. `precision` is the type that the levels are stored in.
    """
    a = csr_array(A, device=device)
    return Multigrid(a, None if B is None else asarray(B, device=a.device), precision)
