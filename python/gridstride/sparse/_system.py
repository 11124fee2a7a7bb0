"""A linear system from operands of any library."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .. import _core
from .._core import Array, Device, DType
from .._creation import asarray
from .._typing import DeviceLike
from ._csr import csr_array
from ._foreign import home, like
from ._multigrid import Multigrid

# The reason, the detail, the iterations, the relative residual and the final precision.
Report: TypeAlias = tuple[str, str | None, int, float, str]
# `rtol`, `atol`, the most iterations, and whether the last of those gives the result.
Limits: TypeAlias = tuple[float, float, int | None, bool]
# A function of the iterations, the relative residual and x, and whether it wants x.
Watch: TypeAlias = tuple[Callable[[int, float, Any], object], bool]


def is_function(operator: Any) -> bool:
    """Whether it is applied by a call, and has no entries."""
    return hasattr(operator, "matvec") and not isinstance(operator, csr_array)


def _dtype(operand: Any) -> DType | None:
    dtype = getattr(operand, "dtype", None)
    return None if dtype is None else _core.as_dtype(dtype)


def is_complex(operand: Any) -> bool:
    return (dtype := _dtype(operand)) is not None and dtype.name.startswith("complex")


class System:
    """`M` is a name, a matrix or an operator. Everything moves to `device`, or else to that of the
    first operand that has one."""

    def __init__(self, A: Any, b: Any, x0: Any, M: Any, device: DeviceLike | None) -> None:
        homes = (home(operand) for operand in (A, M, b))
        self.device = next(filter(None, homes), Device()) if device is None else Device(device)
        self.give_back = like(b)
        self.a, self.m = (
            it if isinstance(it, str) or is_function(it) else csr_array(it, device=self.device)
            for it in (A, M)
        )
        if isinstance(self.a, str):
            raise TypeError("solve: a string is no matrix: read a file with gridstride.io.mmread")
        self.rows: int = self.a.shape[0]
        for name, operator in (("A", self.a), ("M", self.m)):
            if not isinstance(operator, str) and tuple(operator.shape) != (self.rows, self.rows):
                wanted = "must be square" if name == "A" else f"must be like A's, {self.a.shape}"
                raise ValueError(f"solve: the shape of {name} is {operator.shape}, but {wanted}")

        b, self.x0 = (None if it is None else asarray(it, device=self.device) for it in (b, x0))
        if b is None or b.shape[:1] != (self.rows,):
            raise ValueError(
                f"solve: b has shape {getattr(b, 'shape', None)}, but A has {self.a.shape}"
            )
        self.is_complex = any(map(is_complex, (self.a, self.m, b, self.x0)))
        self.b: Array = asarray(b, dtype="complex128" if self.is_complex else "float64")
        # As in SciPy: single precision only if A and b are.
        given = [dtype for dtype in (_dtype(self.a), b.dtype) if dtype is not None]
        is_single = all(
            dtype.name in ("float16", "bfloat16", "float32", "complex64") for dtype in given
        )
        single = _core.complex64 if self.is_complex else _core.float32
        self.dtype: DType = single if is_single else self.b.dtype

    def apply(self, operator: Any, x: Array) -> Array:
        """The image of a vector."""
        if isinstance(operator, csr_array):
            return _core.csr_matmul(operator._csr, x)
        # A factorisation in single precision refuses anything wider.
        given = asarray(x, dtype=self.dtype) if operator is self.m else x
        y = asarray(operator.matvec(self.give_back(given)), device=self.device)
        if y.size != self.rows or (is_complex(y) and not self.is_complex):
            found = f"{y.dtype.name} of shape {y.shape}"
            raise ValueError(
                f"solve: an operator gave {found} for {x.dtype.name} of shape {x.shape}"
            )
        return y.reshape(-1)

    def _native(self, operator: Any) -> Any:
        if isinstance(operator, str):
            return operator
        if isinstance(operator, csr_array):
            return (operator.astype("complex128") if self.is_complex else operator)._csr
        if isinstance(operator, Multigrid) and is_complex(operator) == self.is_complex:
            return operator._cycle
        return lambda x: self.apply(operator, x)

    def _check(self, choices: tuple[str, str, int], limits: Limits) -> None:
        for name, count in (("the limit on iterations", limits[2]), ("restart", choices[2])):
            if count is not None and count < 0:
                raise ValueError(f"solve: {name} must not be negative, but is {count}")

    def solve(
        self, choices: tuple[str, str, int], limits: Limits, watch: Watch | None = None
    ) -> tuple[Array, list[Report], float]:
        """`x`, how each column went, and the seconds of the set-up. The `choices` are the method,
        the precision and the restart."""
        self._check(choices, limits)
        operators = (self._native(self.a), self._native(self.m))
        (x, reports), seconds = _core.solve_sparse(
            operators, (self.b, self.x0), choices, limits, watch
        )
        return x, reports, seconds
