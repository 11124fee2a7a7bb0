"""Solves with the command's options and its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from time import perf_counter
from typing import Any

from .. import _core
from .._creation import asarray
from .._typing import DeviceLike
from ._csr import csr_array
from ._foreign import like
from ._system import Limits, Report, System, is_function


@dataclass(frozen=True)
class Outcome:
    """How the solve of one system went."""

    x: Any
    converged: bool
    reason: str
    detail: str | None
    iterations: int
    relative_residual: float
    final_precision: str


@dataclass(frozen=True)
class Solution(Outcome):
    """That, with the other keys of the command's JSON.

    With several right-hand sides the verdict is the worst one's, `iterations` is the sum, and
    `columns` has each one's own.
    """

    rows: int
    nnz: int | None
    right_hand_sides: int
    device: str
    method: str
    precision: str
    preconditioner: str
    read_seconds: float
    setup_seconds: float
    solve_seconds: float
    columns: list[Outcome]


def _outcome(x: Any, report: Report) -> Outcome:
    return Outcome(x, report[0] == "converged", *report)


def solve(
    A: Any,
    b: Any,
    *,
    x0: Any = None,
    method: str = "cg",
    precision: str = "f64",
    precond: Any = None,
    rtol: float = 1e-8,
    atol: float = 0.0,
    max_iter: int | None = None,
    restart: int = 30,
    device: DeviceLike | None = None,
) -> Solution:
    """Solves `A x = b` for a vector, or for each column of a matrix. A failure raises nothing.

    `method` is "cg", "minres", "bicgstab" or "gmres", and `precision` "f64", "f32", "f16" or
    "bf16". `precond` is "none", "jacobi", "chebyshev", "sgs", "amg", or anything that SciPy takes
    as `M`. The default is Jacobi, if `A` has entries. `x` is an array of the library of `b`, in
    double precision.
    """
    start = perf_counter()
    if precond is None:
        precond = "none" if is_function(A) else "jacobi"
    system = System(A, b, x0, precond, device)
    return solution(system, (method, precision, restart), (rtol, atol, max_iter, False), start)


def solution(
    system: System, choices: tuple[str, str, int], limits: Limits, start: float
) -> Solution:
    """Solves a system that has been put together since the time `start`."""
    read, (method, precision, _) = perf_counter(), choices
    x, reports, setup_seconds = system.solve(choices, limits)
    if not reports:
        raise ValueError("solve: b has no columns")
    system.device.synchronize()
    solve_seconds = perf_counter() - read - setup_seconds

    x = system.give_back(x)
    columns = [_outcome(x[:, k] if x.ndim == 2 else x, it) for k, it in enumerate(reports)]
    worst = max(columns, key=lambda it: (not it.converged, it.relative_residual))
    return Solution(
        x,
        worst.converged,
        worst.reason,
        worst.detail,
        sum(it.iterations for it in columns),
        worst.relative_residual,
        columns[-1].final_precision,
        rows=system.a.shape[0],
        nnz=getattr(system.a, "nnz", None),
        right_hand_sides=len(columns),
        device=str(system.device),
        method=method,
        precision=precision,
        preconditioner=system.m if isinstance(system.m, str) else "custom",
        read_seconds=read - start,
        setup_seconds=setup_seconds,
        solve_seconds=solve_seconds,
        columns=columns,
    )


def solve_batch(
    A: Any,
    b: Any,
    sizes: Sequence[int],
    *,
    rtol: float = 1e-8,
    atol: float = 0.0,
    max_iter: int | None = None,
    device: DeviceLike | None = None,
) -> list[Outcome]:
    """Solves many small, definite systems in one launch, each by conjugate gradients with Jacobi.

    Their matrices are the diagonal blocks of `A`, as `scipy.sparse.block_diag` makes it, and have
    these `sizes`. Their right-hand sides follow each other in `b`. A system that fails has its last
    iterate as `x`.
    """
    if min(sizes, default=0) < 0 or (max_iter or 0) < 0:
        raise ValueError("solve_batch: neither a size nor max_iter can be negative")
    a = csr_array(A, device=device)
    system = (a._csr, asarray(b, device=a.device))
    x, reports = _core.solve_batch(system, list(sizes), (rtol, atol, max_iter, False))
    x, bounds = like(b)(x), pairwise(accumulate(sizes, initial=0))
    return [_outcome(x[start:end], it) for (start, end), it in zip(bounds, reports, strict=True)]
