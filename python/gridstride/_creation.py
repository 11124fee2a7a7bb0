"""New arrays, and views of other libraries' arrays."""

from typing import Any, Literal

import numpy as np

from . import _core
from ._core import Array, Device, DType
from ._typing import DeviceLike, DTypeLike, Number, Shape

# DLPack's types of device that have CUDA's streams, and its name for the default stream.
_CUDA_DEVICES = (2, 13)
_DEFAULT_STREAM = 1


def asarray(
    obj: Any,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Array:
    """An array from a number, nested lists, a buffer, or an array of any library.

    It shares the memory where it can. `copy=True` never does, and `copy=False` fails if it cannot.
    An array stays on its device unless `device` says otherwise. One of NumPy's goes to the default.
    """
    wanted = None if dtype is None else _core.as_dtype(dtype)
    if isinstance(obj, Array):
        array, is_shared = obj, True
    elif type(obj) in (bool, int, float, complex):
        array, is_shared = _core.full(device, (), obj, wanted), False
    elif hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
        array, is_shared = from_dlpack(obj), True
    elif (first := _core.first_array(obj)) is not None:
        parts = [asarray(it, dtype=wanted, device=device or first.device) for it in obj]
        array, is_shared = _core.stack(parts, 0), False
    else:
        array, is_shared = _from_host(obj, wanted)
        device = Device() if device is None and copy is not False else device

    if device is not None and array.device != Device(device):
        array, is_shared = array.to_device(device), False
    if wanted is not None and array.dtype is not wanted:
        array, is_shared = _core.astype(array, wanted), False
    if copy is False and not is_shared:
        raise ValueError("asarray: this takes a copy, but copy=False")
    return _core.copy(array) if copy and is_shared else array


def _from_host(obj: Any, dtype: DType | None) -> tuple[Array, bool]:
    """An array on the CPU, and whether it has the memory of `obj`."""
    is_list = isinstance(obj, list | tuple | range)
    named = dtype.name if is_list and dtype is not None and dtype is not _core.bfloat16 else None
    host = np.asarray(memoryview(obj) if isinstance(obj, bytes) else obj, dtype=named)
    own = _core.as_dtype(host.dtype)
    # DLPack has the machine's byte order, strides of whole elements, and no bfloat16 from NumPy.
    is_plain = host.dtype.isnative and host.flags.aligned and own is not _core.bfloat16
    if is_plain and all(stride % host.itemsize == 0 for stride in host.strides):
        return from_dlpack(host), not is_list and not isinstance(obj, np.generic)
    plain = host.astype("float32" if own is _core.bfloat16 else own.name)
    return _core.astype(from_dlpack(plain), own), False


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Array:
    """A view of another library's array, whose pending work comes before ours."""
    if not isinstance(x, Array):
        is_on_gpu = x.__dlpack_device__()[0] in _CUDA_DEVICES
        options = {"stream": _DEFAULT_STREAM} if is_on_gpu else {}
        try:
            capsule = x.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            # The protocol has no other way to tell a producer from before version 1.
            capsule = x.__dlpack__(**options)
        x = _core.from_capsule(capsule)
    if copy is False and device is not None and x.device != Device(device):
        raise BufferError("from_dlpack: another device takes a copy, but copy=False")
    return asarray(x, device=device, copy=copy)


def _or_double(dtype: DTypeLike | None) -> DTypeLike:
    return _core.float64 if dtype is None else dtype


def zeros(
    shape: Shape, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """Zeros."""
    return _core.zeros(device, shape, _or_double(dtype))


def empty(
    shape: Shape, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """Elements with no particular value."""
    return _core.zeros(device, shape, _or_double(dtype))


def ones(
    shape: Shape, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """Ones."""
    return _core.full(device, shape, 1, _or_double(dtype))


def full(
    shape: Shape,
    fill_value: Number,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Array:
    """`fill_value` in each element."""
    if isinstance(fill_value, Array) and fill_value.requires_grad:
        return _core.copy(
            _core.broadcast_to(asarray(fill_value, dtype=dtype, device=Device(device)), shape)
        )
    own = getattr(fill_value, "dtype", None)
    return _core.full(device, shape, fill_value, own if dtype is None else dtype)


def zeros_like(
    x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """Zeros, with the shape of `x`, and by default its dtype and device."""
    x = asarray(x)
    return _core.zeros(device or x.device, x.shape, x.dtype if dtype is None else dtype)


def empty_like(
    x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """As `zeros_like`, with no particular value."""
    return zeros_like(x, dtype=dtype, device=device)


def ones_like(
    x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """As `zeros_like`, with ones."""
    return full_like(x, 1, dtype=dtype, device=device)


def full_like(
    x: Array,
    /,
    fill_value: Number,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Array:
    """As `zeros_like`, with `fill_value`."""
    x = asarray(x)
    dtype = x.dtype if dtype is None else dtype
    return full(x.shape, fill_value, dtype=dtype, device=device or x.device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Array:
    """`start`, `start + step` and so on, before `stop`. With one bound, it starts at 0."""
    if stop is None:
        start, stop = 0, start
    if dtype is None:
        dtype = _core.result_type([_core.int64], [start, stop, step])
    return _core.arange(device, start, stop, step, dtype)


def linspace(
    start: Number,
    stop: Number,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
) -> Array:
    """`num` values at equal distances from `start` to `stop`, which is among them if `endpoint`."""
    if dtype is None:
        dtype = _core.result_type([_core.float64], [start, stop])
    return _core.linspace(device, start, stop, num, endpoint, dtype)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Array:
    """A matrix with ones on the diagonal `k` places above the main one, and zeros elsewhere."""
    return _core.eye(device, (n_rows, n_rows if n_cols is None else n_cols), k, _or_double(dtype))


def meshgrid(*arrays: Array, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]:
    """A grid for each vector. The first runs along the columns with "xy", or else the rows."""
    return _core.meshgrid(arrays, indexing)


def tril(x: Array, /, *, k: int = 0) -> Array:
    """Each matrix with zeros above the diagonal that is `k` places above the main one."""
    return _core.tril(x, k)


def triu(x: Array, /, *, k: int = 0) -> Array:
    """Each matrix with zeros below the diagonal that is `k` places above the main one."""
    return _core.triu(x, k)
