"""What dtypes hold, and how they combine."""

import builtins
from dataclasses import dataclass

import numpy as np

from . import _core
from ._core import Array, Device, DType
from ._typing import DeviceLike, DTypeLike, Operand

_SIGNED = (_core.int8, _core.int16, _core.int32, _core.int64)
_UNSIGNED = (_core.uint8, _core.uint16, _core.uint32, _core.uint64)
_HALVES = (_core.float16, _core.bfloat16)
_REAL = (*_HALVES, _core.float32, _core.float64)
_COMPLEX = (_core.complex64, _core.complex128)
_KINDS: dict[str, tuple[DType, ...]] = {
    "bool": (_core.bool,),
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": _SIGNED + _UNSIGNED,
    "real floating": _REAL,
    "complex floating": _COMPLEX,
    "numeric": _SIGNED + _UNSIGNED + _REAL + _COMPLEX,
}


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a floating-point dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntInfo:
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(value: Array | DTypeLike) -> DType:
    return value.dtype if isinstance(value, Array) else _core.as_dtype(value)


def astype(
    x: Array, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None
) -> Array:
    """The elements in another dtype. A float saturates into an integer, and NaN becomes 0."""
    result = _core.astype(x if device is None else x.to_device(device), dtype)
    is_view = isinstance(x, Array) and (result.dtype, result.device) == (x.dtype, x.device)
    return _core.copy(result) if copy and is_view else result


def can_cast(from_: Array | DTypeLike, to: DTypeLike, /) -> bool:
    """Whether promotion leads from one dtype to another."""
    return _core.can_cast(_dtype_of(from_), to)


def result_type(*arrays_and_dtypes: Operand | DTypeLike) -> DType:
    """The dtype that these promote to. A number matters only if it is of a higher kind."""
    numbers = [it for it in arrays_and_dtypes if isinstance(it, int | float | complex)]
    dtypes = [
        _dtype_of(it) for it in arrays_and_dtypes if not isinstance(it, int | float | complex)
    ]
    return _core.result_type(dtypes, numbers)


def finfo(type: Array | DTypeLike, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of each part of a complex one."""
    dtype = _dtype_of(type)
    if dtype not in _REAL + _COMPLEX:
        raise TypeError(f"finfo: {dtype} is not a floating-point type")
    if dtype is _core.bfloat16:
        most = (2 - 2.0**-7) * 2.0**127
        return FloatInfo(16, 2.0**-7, most, -most, 2.0**-126, dtype)
    info = np.finfo(np.dtype(dtype.name))
    limits = (info.eps, info.max, info.min, info.smallest_normal)
    eps, most, least, smallest_normal = map(float, limits)
    return FloatInfo(info.bits, eps, most, least, smallest_normal, _core.as_dtype(info.dtype))


def iinfo(type: Array | DTypeLike, /) -> IntInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype not in _SIGNED + _UNSIGNED:
        raise TypeError(f"iinfo: {dtype} is not an integer type")
    info = np.iinfo(dtype.name)
    return IntInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: DType, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether `dtype` is `kind`, or of that kind, as in "real floating", or of one of several."""
    if isinstance(kind, tuple):
        return builtins.any(isdtype(dtype, it) for it in kind)
    if not isinstance(kind, str):
        return _core.as_dtype(dtype) is _core.as_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: {kind!r} is not one of {list(_KINDS)}")
    return _core.as_dtype(dtype) in _KINDS[kind]


class NamespaceInfo:
    """What this namespace offers, in the terms of the Array API standard."""

    def capabilities(self) -> dict[str, bool | int]:
        """The optional features."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        """What `GRIDSTRIDE_DEVICE` names, or else the CPU."""
        return Device()

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """They are the same on every device."""
        return {
            "real floating": _core.float64,
            "complex floating": _core.complex128,
            "integral": _core.int64,
            "indexing": _core.int64,
        }

    def devices(self) -> tuple[Device, ...]:
        """The devices that can be used."""
        return tuple(_core.devices())

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The dtypes of the standard, which does not name the half types."""
        standard = (it for it in _KINDS["bool"] + _KINDS["numeric"] if it not in _HALVES)
        return {it.name: it for it in standard if kind is None or isdtype(it, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """What this namespace offers."""
    return NamespaceInfo()
