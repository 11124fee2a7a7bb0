"""SciPy's iterative solvers, on any device.

The arguments and `info` mean what they do in `scipy.sparse.linalg`, and `x` is an array of the
library of `b`. But `info == 0` always means that the returned `x` has `‖b − A x‖ ≤ max(rtol ‖b‖,
atol)`, and a hopeless solve ends early, with its best iterate.

Each also takes a `device` and a `precision`, and as `M` the name of a preconditioner, as
`gridstride.sparse.solve` does.
"""

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

from .. import linalg as _dense
from .._core import Array
from .._creation import arange, asarray, full
from .._typing import DeviceLike
from ._csr import csr_array
from ._multigrid import Multigrid, amg
from ._system import System, Watch

__all__ = ["Multigrid", "amg", "bicgstab", "cg", "gmres", "minres"]

Callback: TypeAlias = Callable[[Any], object]

_BREAKDOWN = -10


def _system(A: Any, b: Any, x0: Any, M: Any, device: DeviceLike | None) -> System:
    starts_from_m = isinstance(x0, str)
    if starts_from_m and (x0 != "Mb" or isinstance(M, str)):
        raise ValueError("solve: x0 is a vector, or 'Mb' for an M that is an operator")
    system = System(A, b, None if starts_from_m else x0, "none" if M is None else M, device)
    for name, vector in (("b", system.b), ("x0", system.x0)):
        if vector is not None and vector.shape not in ((system.rows,), (system.rows, 1)):
            raise ValueError(f"solve: {name} has shape {vector.shape}, but A has {system.a.shape}")
    system.b = system.b.reshape(-1)
    if starts_from_m:
        system.x0 = system.b if M is None else system.apply(system.m, system.b)
    elif system.x0 is not None:
        system.x0 = system.x0.reshape(-1)
    return system


def _watch_x(system: System, callback: Callback | None) -> Watch | None:
    def watch(_iterations: int, _residual: float, x: Array) -> None:
        if callback is not None:
            callback(system.give_back(asarray(x, dtype=system.dtype)))

    return None if callback is None else (watch, True)


def _solve(
    system: System,
    choices: tuple[str, str, int],
    limits: tuple[float, float, int],
    watch: Watch | None,
) -> tuple[Any, int]:
    """`x`, and an `info` that counts iterations."""
    rtol, atol, most = limits[0], limits[1], min(limits[2], sys.maxsize)
    x, [(reason, _, iterations, _, _)], _ = system.solve(choices, (rtol, atol, most, True), watch)
    converged = reason == "converged"

    def survives_rounding(x: Array) -> bool:
        rounded = asarray(asarray(x, dtype=system.dtype), dtype=x.dtype)
        residual = float(_dense.vector_norm(system.b - system.apply(system.a, rounded)))
        return residual <= max(rtol * float(_dense.vector_norm(system.b)), atol)

    if converged and system.dtype is not x.dtype and not survives_rounding(x):
        # Leave nearly all of the tolerance to the rounding.
        system.x0 = x
        x, _, _ = system.solve(choices, (rtol / 16, atol / 16, most - iterations, False))
        converged = survives_rounding(x)
    broke_down = choices[0] == "bicgstab" and reason == "breakdown"
    info = 0 if converged else _BREAKDOWN if broke_down else max(iterations, 1)
    return system.give_back(asarray(x, dtype=system.dtype)), info


def _or(count: int | None, default: int) -> int:
    return default if count is None else int(count)


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
    device: DeviceLike | None = None,
    precision: str = "f64",
) -> tuple[Any, int]:
    """Conjugate gradients, for a symmetric or Hermitian matrix that is definite."""
    system = _system(A, b, x0, M, device)
    limits = (rtol, atol, _or(maxiter, 10 * system.rows))
    return _solve(system, ("cg", precision, 1), limits, _watch_x(system, callback))


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
    device: DeviceLike | None = None,
    precision: str = "f64",
) -> tuple[Any, int]:
    """Stabilised biconjugate gradients, for any matrix. A breakdown has a negative `info`."""
    system = _system(A, b, x0, M, device)
    limits = (rtol, atol, _or(maxiter, 10 * system.rows))
    return _solve(system, ("bicgstab", precision, 1), limits, _watch_x(system, callback))


def minres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    shift: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
    show: bool = False,
    check: bool = False,
    device: DeviceLike | None = None,
    precision: str = "f64",
) -> tuple[Any, int]:
    """Solves `(A − shift I) x = b` for a symmetric or Hermitian matrix, which may be indefinite.

    SciPy's own stops on a looser test, and so sooner. `show` prints `info`. `check` raises an error
    for an operator that is not symmetric.
    """
    system = _system(A, b, x0, M, device)
    if check:
        _check_symmetry(system)
    if shift:
        system.a = _shifted(system, shift)
    limits = (rtol, atol, _or(maxiter, 5 * system.rows))
    x, info = _solve(system, ("minres", precision, 1), limits, _watch_x(system, callback))
    if show:
        print(f"minres: {system.rows} rows, rtol {rtol:.2e}, shift {shift}: info {info}")
    return x, info


def _check_symmetry(system: System) -> None:
    for name, operator in (("matrix", system.a), ("preconditioner", system.m)):
        if not isinstance(operator, str):
            image = system.apply(operator, system.b)
            direct = complex(_dense.vecdot(image, image))
            mirrored = complex(_dense.vecdot(system.b, system.apply(operator, image)))
            if abs(direct - mirrored) > 1e-5 * abs(direct):
                raise ValueError(f"minres: non-symmetric {name}")


def _shifted(system: System, shift: float) -> Any:
    a, rows, device = system.a, system.rows, system.device
    if not isinstance(a, csr_array):
        return SimpleNamespace(shape=a.shape, matvec=lambda x: a.matvec(x).reshape(-1) - shift * x)
    places = arange(rows, device=device)
    return a - csr_array(
        (full(rows, shift, dtype="float64", device=device), (places, places)), a.shape
    )


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
    callback_type: str | None = None,
    device: DeviceLike | None = None,
    precision: str = "f64",
) -> tuple[Any, int]:
    """Restarted GMRES, for any matrix. `maxiter` and `info` count restarts.

    The `callback_type` "x" gets the iterate at each restart, and "pr_norm" the relative residual of
    each iteration. So does "legacy", the default, for which `maxiter` and `info` count iterations.
    """
    if callback_type not in (None, "x", "pr_norm", "legacy"):
        raise ValueError(f"gmres: unknown callback_type {callback_type!r}")
    system = _system(A, b, x0, M, device)
    restart = min(_or(restart, 20), max(system.rows * (1 + system.is_complex), 1))
    period = 1 if callback is not None and callback_type in (None, "legacy") else restart
    made, wants_x = 0, callback_type == "x"

    def watch(iterations: int, residual: float, x: Array) -> None:
        nonlocal made
        made = iterations
        if callback is not None and not wants_x:
            callback(residual)
        elif callback is not None and iterations % restart == 0:
            callback(system.give_back(asarray(x, dtype=system.dtype)))

    limits = (rtol, atol, _or(maxiter, 10 * system.rows) * period)
    watching = None if callback is None else (watch, wants_x)
    x, info = _solve(system, ("gmres", precision, restart), limits, watching)
    if callback is not None and wants_x and made % restart:
        callback(x)
    return x, -(-info // period)
