"""The sparse matrix type."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .. import _core
from .._core import Array, Device, DType
from .._creation import arange, asarray, ones
from .._typing import DeviceLike, DTypeLike, Number
from ._foreign import like


def _assemble(format: str, parts: Any, shape: Any, device: DeviceLike | None) -> _core.Csr:
    """`parts` are the data, and then the rows and columns, or the indices and `indptr`."""
    data = asarray(parts[0], device=device)
    first, second = (asarray(part, device=data.device) for part in parts[1:])

    def extent(indices: Array) -> int:
        return int(indices.max()) + 1 if indices.size else 0

    if format == "coo":
        shape = (extent(first), extent(second)) if shape is None else shape
        return _core.csr_from_coo(shape, first, second, data)
    shape = (second.size - 1, extent(first)) if shape is None else shape
    build = _core.csr_from_csr if format == "csr" else _core.csr_from_csc
    return build(shape, second, first, data)


def _convert(source: Any, shape: Any, device: DeviceLike | None) -> _core.Csr:
    if isinstance(source, csr_array):
        return source._csr if device is None else _core.csr_to_device(source._csr, device)
    if hasattr(source, "tocsr"):
        if len(source.shape) != 2:
            raise ValueError(f"csr_array: a matrix has two axes, but the shape is {source.shape}")
        if source.format == "coo":
            return _assemble("coo", (source.data, source.row, source.col), source.shape, device)
        source = source if source.format == "csc" else source.tocsr()
        # SciPy's arrays may have spare room at their end.
        parts = (source.data[: source.nnz], source.indices[: source.nnz], source.indptr)
        return _assemble(source.format, parts, source.shape, device)
    if not isinstance(source, tuple):
        return _core.csr_from_dense(asarray(source, device=device))
    match source:
        case (int() | np.integer(), int() | np.integer()):
            return _assemble("coo", ([], [], []), source, device)
        case (data, places) if len(places) == 2:
            return _assemble("coo", (data, *places), shape, device)
        case (_, _, _):
            return _assemble("csr", source, shape, device)
    forms = "(rows, columns), (data, (row, col)) or (data, indices, indptr)"
    raise TypeError(f"csr_array: a tuple must be {forms}")


def _number(value: Any) -> Any:
    """A number, or else None. An array without axes is one, and stays an array for a gradient."""
    if isinstance(value, Array | np.ndarray):
        is_tracked = getattr(value, "requires_grad", False)
        return None if value.ndim else value if is_tracked else value.item()
    return value if isinstance(value, int | float | complex | np.number) else None


class csr_array:
    """A sparse matrix as compressed rows, which never changes.

    It is made as SciPy's is: from a dense matrix, from a sparse one of SciPy or CuPy, from a shape,
    from `(data, (row, col))` or from `(data, indices, indptr)`. The structure is checked, rows are
    sorted and duplicates added up. Integers and booleans become float64.
    """

    ndim = 2
    format = "csr"
    # So that NumPy leaves `ndarray @ csr_array` to us.
    __array_ufunc__ = None

    def __init__(
        self,
        arg1: Any,
        shape: tuple[int, int] | None = None,
        dtype: DTypeLike | None = None,
        copy: bool = False,
        *,
        device: DeviceLike | None = None,
    ) -> None:
        csr = arg1 if isinstance(arg1, _core.Csr) else _convert(arg1, shape, device)
        if shape is not None and csr.shape != tuple(shape):
            raise ValueError(f"csr_array: the matrix has shape {csr.shape}, not {shape}")
        self._csr: _core.Csr = csr if dtype is None else _core.csr_astype(csr, dtype)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._csr.shape

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return self._csr.nnz

    @property
    def dtype(self) -> DType:
        """The type of the entries."""
        return self._csr.dtype

    @property
    def device(self) -> Device:
        """Where they are."""
        return self._csr.device

    @property
    def requires_grad(self) -> bool:
        """Whether its values come from an array that requires a gradient."""
        return self._csr.requires_grad

    @property
    def data(self) -> Array:
        """The stored values, row after row. Like the indices, they are a read-only copy."""
        return _core.read_only(_core.csr_data(self._csr))

    @property
    def indices(self) -> Array:
        """The column of each."""
        return _core.read_only(_core.csr_indices(self._csr))

    @property
    def indptr(self) -> Array:
        """Where each row starts, and where the last one ends."""
        return _core.read_only(_core.csr_indptr(self._csr))

    @property
    def T(self) -> csr_array:
        """The transpose."""
        return self.transpose()

    def transpose(self) -> csr_array:
        """The transpose, as compressed rows of its own."""
        return csr_array(_core.csr_transpose(self._csr))

    def conj(self) -> csr_array:
        """The complex conjugate."""
        return csr_array(_core.csr_conj(self._csr))

    def with_data(self, data: Array) -> csr_array:
        """The same places with other values, in the order of `data`."""
        return csr_array(_core.csr_with_data(self._csr, data))

    def detach(self) -> csr_array:
        """The same matrix, through which no gradient flows."""
        return csr_array(_core.csr_detach(self._csr))

    def astype(self, dtype: DTypeLike) -> csr_array:
        """The matrix with entries of another float or complex type."""
        return csr_array(self, dtype=dtype)

    def to_device(self, device: DeviceLike) -> csr_array:
        """The matrix on another device."""
        return csr_array(self, device=device)

    def tocsr(self, copy: bool = False) -> csr_array:
        """The matrix itself, which needs no copy since it never changes."""
        return self

    def copy(self) -> csr_array:
        """The same."""
        return self

    def toarray(self) -> Array:
        """All elements."""
        return _core.csr_to_dense(self._csr)

    def to_scipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_array`. Half types become float32."""
        import scipy.sparse

        data = _core.csr_data(self._csr)
        data = asarray(data, dtype=_core.float32) if self.dtype.name.endswith("t16") else data
        parts = (data, _core.csr_indices(self._csr), _core.csr_indptr(self._csr))
        arrays = tuple(np.asarray(part.to_device("cpu")) for part in parts)
        return scipy.sparse.csr_array(arrays, shape=self.shape)

    def diagonal(self, k: int = 0) -> Array:
        """The elements `(i, i + k)`."""
        return _core.csr_diagonal(self._csr, k)

    def sum(self, axis: int | None = None) -> Array:
        """The sum of all entries, or those of each column (axis 0) or row (axis 1)."""
        if axis is None:
            return self.data.sum()
        if axis not in range(-2, 2):
            raise np.exceptions.AxisError(axis, 2)
        rows = self if axis % 2 else self.T
        return _core.csr_matmul(
            rows._csr, ones(rows.shape[1], dtype=self.dtype, device=self.device)
        )

    def __getitem__(self, index: Any) -> csr_array | Array:
        """Rows by a slice, by indices or by a mask; perhaps columns likewise; or one element."""
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        is_single = [isinstance(it, int | np.integer) for it in (rows, columns)]
        if not (isinstance(rows, slice) or isinstance(columns, slice) or any(is_single)):
            raise IndexError(
                "csr_array: cannot pair up two lists of indices: use A[rows][:, columns]"
            )
        part = self._take_rows(rows)
        if not (isinstance(columns, slice) and columns == slice(None)):
            part = part.T._take_rows(columns).T
        if not any(is_single):
            return part
        return part.toarray()[tuple(0 if it else slice(None) for it in is_single)]

    def _take_rows(self, index: Any) -> csr_array:
        if isinstance(index, slice):
            rows = arange(*index.indices(self.shape[0]), device=self.device)
        elif isinstance(index, int | np.integer):
            rows = asarray([operator.index(index)], device=self.device)
        elif (rows := asarray(index, device=self.device)).dtype is _core.bool:
            rows = arange(self.shape[0], device=self.device)[rows]
        return csr_array(_core.csr_take_rows(self._csr, rows))

    def _operand(self, other: Any) -> csr_array | None:
        """A sparse matrix of any library, as one of ours."""
        if isinstance(other, csr_array):
            return other
        return csr_array(other, device=self.device) if hasattr(other, "tocsr") else None

    def _dense(self, other: Any) -> Array:
        return other if isinstance(other, Array) else asarray(other, device=self.device)

    def __matmul__(self, other: Any) -> Any:
        """A dense operand gives an array of its own library."""
        if (sparse := self._operand(other)) is not None:
            return csr_array(_core.csr_matmul_sparse(self._csr, sparse._csr))
        return like(other)(_core.csr_matmul(self._csr, self._dense(other)))

    dot = matvec = __matmul__

    def rmatvec(self, x: Any) -> Any:
        """The product of the conjugate transpose with `x`, as SciPy's `aslinearoperator` asks."""
        return self.T.conj() @ x

    def __rmatmul__(self, other: Any) -> Any:
        if (sparse := self._operand(other)) is not None:
            return sparse @ self
        dense = self._dense(other)
        if dense.ndim not in (1, 2) or dense.shape[-1] != self.shape[0]:
            raise ValueError(f"matmul: cannot multiply shapes {dense.shape} and {self.shape}")
        return like(other)(self.T @ dense if dense.ndim == 1 else (self.T @ dense.T).T)

    def __add__(self, other: Any) -> csr_array:
        if (sparse := self._operand(other)) is None:
            return NotImplemented
        return csr_array(_core.csr_add(self._csr, sparse._csr))

    __radd__ = __add__

    def __sub__(self, other: Any) -> csr_array:
        return NotImplemented if (sparse := self._operand(other)) is None else self + -sparse

    def __rsub__(self, other: Any) -> csr_array:
        return (-self).__add__(other)

    def __neg__(self) -> csr_array:
        return self * -1

    def __mul__(self, factor: Number | Array) -> csr_array:
        if (number := _number(factor)) is None:
            return NotImplemented
        return csr_array(_core.csr_scale(self._csr, number))

    __rmul__ = __mul__

    def __truediv__(self, divisor: Number | Array) -> csr_array:
        if (number := _number(divisor)) is None:
            return NotImplemented
        return csr_array(_core.csr_with_data(self._csr, self.data / number))

    def __reduce__(self) -> tuple[Any, ...]:
        return csr_array, ((self.data, self.indices, self.indptr), self.shape)

    def __repr__(self) -> str:
        entries = f"{self.nnz} entries of {self.dtype.name}"
        return f"<csr_array of shape {self.shape}, with {entries}, on {self.device}>"
