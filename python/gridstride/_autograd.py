"""Gradients of functions. Arguments and results may be trees of arrays."""

import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import ContextDecorator
from typing import Any, ParamSpec, TypeVar

import numpy as np

from . import _core
from ._core import Array
from ._trees import ARRAYS, Skeleton, flatten

Arguments = ParamSpec("Arguments")
Results = TypeVar("Results")

# What is differentiated, or what a gradient is taken of, may also be a number.
_VALUES = (*ARRAYS, int, float, complex, np.generic)


class _Modes(threading.local):
    def __init__(self) -> None:
        self.outer: list[bool] = []


_modes = _Modes()


class no_grad(ContextDecorator):
    """A block or a function in which this thread records nothing, and may update leaves."""

    def __enter__(self) -> None:
        _modes.outer.append(_core.set_recording(False))

    def __exit__(self, *_: object) -> None:
        _core.set_recording(_modes.outer.pop())


def is_grad_enabled() -> bool:
    """Whether this thread records operations on arrays that require gradients."""
    return _core.is_recording()


class _OnLists:
    """A function of trees as one of a list of arrays, which gives such a list."""

    results: Skeleton

    def __init__(self, function: Callable[[Any], Any], arguments: Skeleton) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self, arrays: Sequence[Array]) -> list[Any]:
        results, self.results = flatten(self.function(self.arguments.fill(arrays)), (Array,))
        return results


def _pair(results: Any, what: str) -> tuple[Any, Any]:
    if not isinstance(results, tuple | list) or len(results) != 2:
        raise TypeError(f"{what} must return a pair, not {type(results).__name__}")
    return results[0], results[1]


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Makes a function that returns the value of `function`, and its gradient.

    The value is one real number, or with `has_aux` a pair of that and anything. The gradient is
    like the argument at position `argnums`, or is a tuple for several positions.
    """

    @functools.wraps(function)
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        given = argnums if isinstance(argnums, Sequence) else [argnums]
        positions = [it % len(args) for it in given if -len(args) <= it < len(args)]
        if len(set(positions)) != len(given):
            raise TypeError(f"grad: argnums is {argnums}, for {len(args)} positional arguments")

        def call(chosen: list[Any]) -> Any:
            replaced = dict(zip(positions, chosen, strict=True))
            results = function(*(replaced.get(k, it) for k, it in enumerate(args)), **kwargs)
            value, aux = (
                _pair(results, "grad: with has_aux, the function") if has_aux else (results, None)
            )
            if not isinstance(value, Array):
                kind = type(value).__name__
                raise TypeError(f"grad: the function must return one of our arrays, not {kind}")
            return (value, aux) if has_aux else value

        arrays, arguments = flatten([args[it] for it in positions], _VALUES)
        if not arrays:
            raise TypeError("grad: the argument holds no arrays")
        results, pullback = _core.vjp(on_lists := _OnLists(call, arguments), arrays)
        grads = arguments.fill(_core.grad_of_first(pullback))
        return on_lists.results.fill(results), tuple(grads) if given is argnums else grads[0]

    return differentiated


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As `value_and_grad`, without the value: the gradient, or with `has_aux` that and the rest."""
    with_value = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, grads = with_value(*args, **kwargs)
        return (grads, value[1]) if has_aux else grads

    return gradient


def vjp(
    function: Callable[..., Any], *primals: Any
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """The results of `function(*primals)`, and a function from their gradients to the primals'."""
    arrays, arguments = flatten(primals, _VALUES)
    on_lists = _OnLists(lambda it: function(*it), arguments)
    results, pullback = _core.vjp(on_lists, arrays)
    skeleton, outlines = on_lists.results, [(it.device, it.shape, it.dtype) for it in results]

    def pull_back(gradients: Any) -> tuple[Any, ...]:
        given = zip(skeleton.leaves_of(gradients, "vjp: the gradient"), outlines, strict=True)
        whole = [_core.zeros(*outline) if it is None else it for it, outline in given]
        return tuple(arguments.fill(_core.pull_back(pullback, whole)))

    return skeleton.fill(results), pull_back


def custom_function(
    forward: Callable[..., tuple[Any, Any]], backward: Callable[[Any, Any], Any]
) -> Callable[..., Any]:
    """Makes a function with a gradient of your own. Nothing within `forward` is recorded.

    `forward` returns its result, and whatever it saves. `backward(saved, gradient)` returns a tuple
    with a gradient or None for each positional argument. For one, it may return that alone.
    """
    name = getattr(forward, "__name__", "custom_function")

    @functools.wraps(forward)
    def function(*args: Any, **kwargs: Any) -> Any:
        if any(it.requires_grad for it in flatten(kwargs, (Array,))[0]):
            raise TypeError(f"{name}: an array that requires a gradient must be given by position")
        with no_grad():
            result, saved = _pair(forward(*args, **kwargs), f"{name}: the forward function")
        inputs, arguments = flatten(args, (Array,))
        (outputs, results), (kept, savings) = flatten(result, (Array,)), flatten(saved, (Array,))
        is_single = len(args) == 1

        def pull(kept: Sequence[Array], grads: Sequence[Array]) -> list[Any]:
            given = backward(savings.fill(kept), results.fill(grads))
            is_bare = is_single and not (isinstance(given, tuple) and len(given) == 1)
            return arguments.leaves_of((given,) if is_bare else given, f"{name}: the gradient")

        return results.fill(_core.custom(name, inputs, outputs, kept, pull))

    return function


def checkpoint(function: Callable[Arguments, Results], /) -> Callable[Arguments, Results]:
    """Makes a function save only its arguments for its gradient, and run again when that is needed.

    It must give the same results both times, which the backward pass checks.
    """

    @functools.wraps(function)
    def checkpointed(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Results:
        arrays, arguments = flatten((args, kwargs), (Array,))
        on_lists = _OnLists(lambda it: function(*it[0], **it[1]), arguments)
        outputs = _core.checkpoint(on_lists, arrays)
        results: Results = on_lists.results.fill(outputs)
        return results

    return checkpointed


def check_gradients(
    function: Callable[..., Any],
    *args: Any,
    order: int = 1,
    step: float = 1e-6,
    rtol: float = 1e-5,
    atol: float = 1e-7,
    probes: int = 64,
) -> None:
    """Raises RuntimeError unless the gradients of `function(*args)` agree with central differences.

    The arguments are float64 or complex128. With `order=2` it also checks the gradients of the
    gradients. An argument with more elements than `probes` is moved in so many random directions.
    """
    arrays, arguments = flatten(args, _VALUES)
    on_lists = _OnLists(lambda it: function(*it), arguments)
    _core.check_gradients(on_lists, arrays, order, step, (rtol, atol), probes)
