"""The functions that NumPy's users also know as methods, and pickling."""

from typing import Any

from . import _core, _dtypes, _manipulation, _reductions
from ._core import Array


def unpickle(
    device: str, shape: tuple[int, ...], dtype: str, data: bytes, requires_grad: bool
) -> Array:
    """Pickles name this as `gridstride._unpickle`. The elements are little-endian, in order."""
    return _core.from_bytes(device, shape, dtype, data).requires_grad_(requires_grad)


def _reduction(name: str) -> Any:
    function = getattr(_reductions, name)

    # NumPy's functions call these methods with `dtype`, `out` and `ddof`.
    def method(
        self: Array, axis: Any = None, *, dtype: Any = None, out: None = None, **options: Any
    ) -> Any:
        if out is not None:
            raise TypeError(f"{name}: takes no `out`")
        if "ddof" in options:
            options["correction"] = options.pop("ddof")
        if name in ("sum", "prod"):
            return function(self, axis=axis, dtype=dtype, **options)
        return function(self if dtype is None else _core.astype(self, dtype), axis=axis, **options)

    method.__name__, method.__doc__ = name, function.__doc__
    return method


def _reshape(self: Array, *shape: Any) -> Array:
    """As `gridstride.reshape`, with the shape as a tuple or as its extents."""
    return _core.reshape(self, shape[0] if len(shape) == 1 else shape)


def _copy(self: Array) -> Array:
    """A copy whose last index runs fastest."""
    return _core.copy(self)


def _deep_copy(self: Array, _memo: object) -> Array:
    """The copy of a leaf is another leaf."""
    if not self.is_leaf:
        return _core.copy(self)
    return _core.copy(self.detach()).requires_grad_(self.requires_grad)


def attach() -> None:
    reductions = (
        "sum",
        "prod",
        "min",
        "max",
        "argmin",
        "argmax",
        "all",
        "any",
        "mean",
        "var",
        "std",
    )
    methods = {name: _reduction(name) for name in reductions} | {
        "astype": _dtypes.astype,
        "clip": _manipulation.clip,
        "reshape": _reshape,
        "copy": _copy,
        "__copy__": _copy,
        "__deepcopy__": _deep_copy,
    }
    for name, method in methods.items():
        setattr(Array, name, method)


unpickle.__module__, unpickle.__qualname__ = "gridstride", "_unpickle"
