"""The linear systems that the benchmarks run on."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
import scipy.io
import scipy.sparse as sp
from numpy.typing import NDArray


@dataclass
class System:
    """A square matrix and a right-hand side, which is also what products multiply."""

    a: sp.csr_array
    b: NDArray[np.float64]

    def write(self, folder: Path) -> None:
        """Stores the arrays raw, for the programs that are timed."""
        self.a.indptr.astype("<i4", copy=False).tofile(folder / "offsets")
        self.a.indices.astype("<i4", copy=False).tofile(folder / "columns")
        self.a.data.tofile(folder / "values")
        self.b.tofile(folder / "b")

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The system that was stored so."""
        indices = (np.fromfile(folder / name, "<i4") for name in ("columns", "offsets"))
        a = sp.csr_array((np.fromfile(folder / "values"), *indices))
        return cls(a, np.fromfile(folder / "b"))


def stencil(side: int, reach: int) -> sp.csr_array:
    """A Laplacian on a cube, over the neighbours that differ along at most `reach` axes."""
    steps = [s for s in product((-1, 0, 1), repeat=3) if np.count_nonzero(s) <= reach]
    inside = np.zeros((side + 2,) * 3, dtype=bool)
    inside[1:-1, 1:-1, 1:-1] = True
    windows = [tuple(slice(1 + d, 1 + d + side) for d in step) for step in steps]
    present = np.stack([inside[window].ravel() for window in windows], axis=1)
    shifts = np.array(steps, dtype=np.int32) @ np.array([side * side, side, 1], dtype=np.int32)
    columns = (np.arange(side**3, dtype=np.int32)[:, None] + shifts)[present]
    weights = np.where(shifts == 0, len(steps) - 1.0, -1.0)
    offsets = np.concatenate([[0], present.sum(axis=1).cumsum()]).astype(np.int32)
    return sp.csr_array((np.broadcast_to(weights, present.shape)[present], columns, offsets))


def scattered(rows: int, shortest: int, longest: int) -> sp.csr_array:
    """Rows of random lengths, with random columns near the diagonal, as after a renumbering."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(shortest, longest + 1, rows)
    row = np.repeat(np.arange(rows, dtype=np.int32), lengths)
    column = (row + rng.integers(-8 * longest, 8 * longest, len(row), dtype=np.int32)) % rows
    return sp.csr_array((rng.standard_normal(len(row)), (row, column)), shape=(rows, rows))


def power_law(rows: int, mean: int) -> sp.csr_array:
    """A graph of about this `mean` degree, whose k-th best connected vertex has 1 / k^0.8 as many
    edges as the first, in both directions. The vertices are in no order."""
    rng = np.random.default_rng(0)
    names = rng.permutation(rows).astype(np.int32)
    row, column = (names[(rows * rng.random(rows * mean) ** 5).astype(np.int32)] for _ in range(2))
    return sp.csr_array((rng.standard_normal(len(row)), (row, column)), shape=(rows, rows))


MODELS: dict[str, Callable[..., sp.csr_array]] = {
    "poisson3d": lambda side: stencil(side, 1),
    "stencil27": lambda side: stencil(side, 3),
    "scattered": scattered,
    "power_law": power_law,
}


def load(name: str, data: Path | None) -> System | None:
    """The model `kind:size:...` with a random b, or a file in `data`, if any, with b = A·1."""
    kind, *sizes = name.split(":")
    if kind in MODELS:
        a = MODELS[kind](*map(int, sizes))
        return System(a, np.random.default_rng(0).standard_normal(a.shape[0]))
    path = next(data.glob(f"matrices/{name}.mtx*"), None) if data else None
    if path is None:
        return None
    a = sp.csr_array(scipy.io.mmread(path, spmatrix=False))
    return System(a, a @ np.ones(a.shape[0]))
