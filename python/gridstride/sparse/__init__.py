"""Sparse matrices on any device, and solvers for them.

>>> import gridstride as gs
>>> a = gs.sparse.csr_array([[4.0, 1.0], [1.0, 3.0]])
>>> print(gs.sparse.solve(a, gs.asarray([6.0, 7.0]), rtol=1e-12).x)
[1. 2.]
"""

from . import linalg
from ._csr import csr_array
from ._solve import Outcome, Solution, solve, solve_batch

__all__ = ["Outcome", "Solution", "csr_array", "linalg", "solve", "solve_batch"]
