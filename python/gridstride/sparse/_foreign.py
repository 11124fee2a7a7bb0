"""Gives results back as arrays of the caller's library."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from .._core import Array, Device
from .._creation import asarray


def home(obj: Any) -> Device | None:
    """The device of an array or a sparse matrix, unless that is NumPy's or SciPy's."""
    # CuPy's matrices have the attribute, but no value for it.
    with suppress(AttributeError, NotImplementedError):
        if isinstance(device := obj.device, Device):
            return device
    is_sparse = hasattr(obj, "tocsr") and obj.format in ("csr", "csc", "coo", "dia")
    values = obj.data if is_sparse else obj
    is_foreign = hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray)
    return asarray(values).device if is_foreign else None


def like(model: Any) -> Callable[[Array], Any]:
    """Makes one of our arrays into one of the library and on the device of `model`, unless that
    would lose its gradient."""
    convert = _converter(model)
    return lambda it: it if it.requires_grad and not isinstance(model, Array) else convert(it)


def _converter(model: Any) -> Callable[[Array], Any]:
    if (device := home(model)) is None:
        return lambda array: np.asarray(array.to_device("cpu"))
    if isinstance(model, Array):
        return lambda array: array.to_device(device)
    library = sys.modules[type(model).__module__.partition(".")[0]]
    library = model.__array_namespace__() if hasattr(model, "__array_namespace__") else library
    return lambda array: library.from_dlpack(array.to_device(device))
