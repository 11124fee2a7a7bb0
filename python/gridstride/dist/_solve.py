"""Sparse systems of which each rank has a block of rows."""

import operator
import os
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

from .. import _core
from .._core import Array, Device
from .._creation import asarray, full_like
from .._typing import DeviceLike
from ..sparse._csr import csr_array
from ..sparse._foreign import home, like
from ..sparse._solve import Solution, solution
from ..sparse._system import Limits, Report, System, Watch, is_complex, is_function
from ._mpi import device_in, group_of, noting_interrupts, together


def read_rows(path: str | os.PathLike[str], comm: Any) -> csr_array:
    """This rank's block of the rows in a file, on the CPU. The blocks have about as many entries.

    The file is one that `gridstride solve` takes. No rank holds the rows of another.
    """
    with together(group := group_of(comm)):
        return csr_array(_core.read_matrix_share(group, path))


class SplitMatrix:
    """A square matrix of which each rank has a block of rows, for any number of solves.

    `A_rows` are this rank's, with the columns of the whole matrix, in any sparse format. Those of
    rank 0 come first, and a rank may have none. Vectors are split likewise.
    """

    def __init__(self, A_rows: Any, comm: Any, *, device: DeviceLike | None = None) -> None:
        self._group = group_of(comm)
        with together(self._group):
            self.device: Device = device_in(self._group, device or home(A_rows))
            rows = _rows(A_rows)
        self._split = _core.Split(self._group, rows._csr, self.device)
        self.shape: tuple[int, int] = (rows.shape[1], rows.shape[1])
        self.nnz: int = self._split.nnz
        self.dtype: str = "complex128" if self._split.is_complex else "float64"

    @property
    def rows(self) -> range:
        """Those of this rank."""
        return range(*self._split.own_rows)

    @property
    def halo(self) -> int:
        """How many elements of other ranks this one gets for each product."""
        return self._split.halo_len

    def _vectors(self, name: str, given: Any) -> Array:
        array = asarray(given, device=self.device)
        if array.ndim not in (1, 2) or array.shape[0] != len(self.rows):
            own = f"this rank has {len(self.rows)} rows"
            raise ValueError(f"dist: {name} has shape {array.shape}, but {own}")
        if is_complex(array) and not is_complex(self):
            raise TypeError(f"dist: {name} is complex, but the matrix is not")
        return asarray(array, dtype=self.dtype)

    def __matmul__(self, x_rows: Any) -> Any:
        """This rank's part of the product with a vector."""
        with together(self._group):
            if (x := self._vectors("x", x_rows)).ndim != 1 or x.requires_grad:
                raise ValueError("dist: x must be one vector, which requires no gradient")
        return like(x_rows)(self._split.multiply(x))

    def __repr__(self) -> str:
        return f"<SplitMatrix of shape {self.shape}, with {self.rows} on {self.device}>"


def _rows(A_rows: Any) -> csr_array:
    if is_function(A_rows) or callable(A_rows) or isinstance(A_rows, str | None):
        raise TypeError(f"dist: A_rows must have entries, but is a {type(A_rows).__name__}")
    if (rows := csr_array(A_rows, device="cpu")).requires_grad:
        raise ValueError("dist: a solve has no gradient across ranks: `detach` the matrix")
    return rows


class _SplitSystem(System):
    """What a function raises on one rank ends the solve on all, and is raised afterwards."""

    a: Any

    def __init__(
        self, A: Any, b: Any, x0: Any, M: Any, comm: Any, device: DeviceLike | None
    ) -> None:
        self._group, self._raised = group_of(comm), list[BaseException]()
        with together(self._group):
            if not isinstance(A, SplitMatrix):
                device = device_in(self._group, device or home(A) or home(b))
                A = _rows(A)
                if any(it is not None and is_complex(asarray(it)) for it in (b, x0)):
                    A = A.astype("complex128")
            elif A._group is not self._group:
                raise ValueError("dist: the matrix is split over another communicator")
            elif device is not None and device_in(self._group, device) != A.device:
                raise ValueError(f"dist: the matrix is on {A.device}, and not on {device}")
        self.a = A if isinstance(A, SplitMatrix) else SplitMatrix(A, comm, device=device)
        self.device, self.rows, self.give_back = self.a.device, len(self.a.rows), like(b)
        self.is_complex = is_complex(self.a)
        with together(self._group):
            self.b = self.a._vectors("b", b)
            self.x0 = None if x0 is None else self.a._vectors("x0", x0)
            self.dtype = self.b.dtype
            if isinstance(M, SplitMatrix) or (callable(M) and not is_function(M)):
                kinds = "a name, or a matrix or a LinearOperator for this rank's part of a vector"
                raise TypeError(f"dist: M must be {kinds}, but is a {type(M).__name__}")
            self.m = M if isinstance(M, str) or is_function(M) else csr_array(M, device=self.device)
            if not isinstance(M, str) and tuple(self.m.shape) != (self.rows, self.rows):
                own = f"this rank has {self.rows} rows"
                raise ValueError(f"dist: M has shape {self.m.shape}, but {own}")

    def apply(self, operator: Any, x: Array) -> Array:
        try:
            return super().apply(operator, x)
        except BaseException as error:
            self._raised.append(error)
            # The next sum is then no number on any rank.
            return full_like(x, float("nan"))

    def _native(self, operator: Any) -> Any:
        return operator._split if isinstance(operator, SplitMatrix) else super()._native(operator)

    def _check(self, choices: tuple[str, str, int], limits: Limits) -> None:
        with together(self._group):
            super()._check(choices, limits)
            _core.check_solve(self.m if isinstance(self.m, str) else None, choices, limits)

    def solve(
        self, choices: tuple[str, str, int], limits: Limits, watch: Watch | None = None
    ) -> tuple[Array, list[Report], float]:
        function, wants_x = watch or (lambda *_: None, False)

        def guarded(*progress: Any) -> None:
            # The other ranks hear of a failure an iteration later.
            if self._raised:
                raise self._raised[-1]
            try:
                function(*progress)
            except BaseException as error:
                self._raised.append(error)
                raise

        with noting_interrupts(self._raised):
            try:
                solved = super().solve(choices, limits, (guarded, wants_x))
            except BaseException as error:
                if error not in self._raised:
                    raise
            with together(self._group):
                if self._raised:
                    raise self._raised[0]
        # It came too late for the others.
        if self._raised:
            raise self._raised[0]
        return solved


def cg(
    A_rows: Any,
    b_rows: Any,
    comm: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    device: DeviceLike | None = None,
    precision: str = "f64",
) -> tuple[Any, int]:
    """As `gridstride.sparse.linalg.cg`, and returns this rank's part of `x`, in double precision.

    `A_rows` is a `SplitMatrix`, or what that takes. `M` is the name of a preconditioner, or an
    operator on this rank's part of a vector. `callback` gets this rank's part of each iterate.
    """
    system = _SplitSystem(A_rows, b_rows, x0, "none" if M is None else M, comm, device)
    with together(system._group):
        if any(it is not None and it.shape[1:] not in ((), (1,)) for it in (system.b, system.x0)):
            raise ValueError("cg: b and x0 must be vectors: `solve` takes several")
        system.b = system.b.reshape(-1)
        system.x0 = None if system.x0 is None else system.x0.reshape(-1)
        most = 10 * system.a.shape[0] if maxiter is None else operator.index(maxiter)
    limits = (rtol, atol, min(most, sys.maxsize), True)
    watch: Watch | None = (
        None if callback is None else (lambda _, __, x: callback(system.give_back(x)), True)
    )
    x, [(reason, _, iterations, _, _)], _ = system.solve(("cg", precision, 1), limits, watch)
    return system.give_back(x), 0 if reason == "converged" else max(iterations, 1)


def solve(
    A_rows: Any,
    b_rows: Any,
    comm: Any,
    *,
    x0: Any = None,
    method: str = "cg",
    precision: str = "f64",
    precond: Any = "jacobi",
    rtol: float = 1e-8,
    atol: float = 0.0,
    max_iter: int | None = None,
    restart: int = 30,
    device: DeviceLike | None = None,
) -> Solution:
    """As `gridstride.sparse.solve`, with this rank's part of `x`. The rest is as for `cg`."""
    start = perf_counter()
    system = _SplitSystem(
        A_rows, b_rows, x0, "jacobi" if precond is None else precond, comm, device
    )
    return solution(system, (method, precision, restart), (rtol, atol, max_iter, False), start)
