"""Functions of arrays as single kernels."""

import copy
import functools
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from types import SimpleNamespace
from typing import Any, ParamSpec, TypeVar

import numpy as np

from . import _core
from ._core import Array

Arguments = ParamSpec("Arguments")
Results = TypeVar("Results")


def _map_arrays(change: Callable[[Any], Any], value: Any) -> Any:
    """`value`, with each array in its tuples, lists, dictionaries and records changed."""
    if isinstance(value, Array | np.ndarray):
        return change(value)
    if isinstance(value, dict):
        changed = copy.copy(value)
        changed.update((key, _map_arrays(change, item)) for key, item in value.items())
        return changed
    if isinstance(value, SimpleNamespace) or (is_dataclass(value) and not isinstance(value, type)):
        record = copy.copy(value)
        for name in [it.name for it in fields(value)] if is_dataclass(value) else vars(value):
            object.__setattr__(record, name, _map_arrays(change, getattr(value, name)))
        return record
    if isinstance(value, tuple | list):
        make = getattr(value, "_make", tuple if isinstance(value, tuple) else list)
        return make(_map_arrays(change, item) for item in value)
    return value


def fuse(function: Callable[Arguments, Results], /) -> Callable[Arguments, Results]:
    """Makes a function of arrays run as one kernel, which allocates only the results.

    It may take views of its arguments, compute element by element with them and with any other
    arrays and numbers, and close with reductions. Half types stay in float32 until the end.

    The function runs in each call, on arrays that only note what is done with them. A kernel is
    compiled for each sequence of operations and dtypes, whatever the shapes and the numbers are.
    Results with different shapes get a kernel each.
    """

    @functools.wraps(function)
    def fused(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Results:
        is_nested = False

        def trace(array: Any) -> Array:
            nonlocal is_nested
            is_nested |= _core.is_traced(array)
            return _core.traced(array)

        results = function(*_map_arrays(trace, args), **_map_arrays(trace, kwargs))
        if is_nested:
            return results
        traced: list[Array] = []
        _map_arrays(traced.append, results)
        values = iter(_core.evaluate(traced))
        evaluated: Results = _map_arrays(lambda _: next(values), results)
        return evaluated

    return fused
