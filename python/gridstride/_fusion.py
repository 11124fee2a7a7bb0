"""Functions of arrays as single kernels."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from . import _core
from ._core import Array
from ._trees import flatten, map_leaves

Arguments = ParamSpec("Arguments")
Results = TypeVar("Results")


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

        results = function(*map_leaves(trace, args), **map_leaves(trace, kwargs))
        if is_nested:
            return results
        traced, skeleton = flatten(results)
        evaluated: Results = skeleton.fill(_core.evaluate(traced))
        return evaluated

    return fused
