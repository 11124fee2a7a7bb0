"""Gradients of functions. Arguments and results may be trees of arrays."""

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from . import _core
from ._core import Array, Device, DType
from ._creation import asarray
from ._trees import ARRAYS, Skeleton, flatten, others

Arguments = ParamSpec("Arguments")
Results = TypeVar("Results")

# What is differentiated, or what a gradient is taken of, may also be a number.
_VALUES = (*ARRAYS, int, float, complex, np.generic)
_DISCRETE = (type(None), int, str, slice, DType, Device)


class _Modes(threading.local):
    def __init__(self) -> None:
        self.outer: list[bool] = []


_modes = _Modes()


class _Mode:
    """A block, or as a decorator a function, in which this thread records or does not."""

    _records: bool

    def __new__(cls, function: Callable[..., Any] | None = None, /) -> Any:
        return super().__new__(cls) if function is None else cls()(function)

    def __enter__(self) -> None:
        _modes.outer.append(_core.set_recording(self._records))

    def __exit__(self, *_: object) -> None:
        _core.set_recording(_modes.outer.pop())

    def __call__(self, function: Callable[Arguments, Results]) -> Callable[Arguments, Results]:
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise TypeError(f"{type(self).__name__}: in a generator or a coroutine, use `with`")

        @functools.wraps(function)
        def within(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Results:
            with self:
                return function(*args, **kwargs)

        return within


class no_grad(_Mode):
    """A block or a function in which this thread records nothing, and may update leaves."""

    _records = False


class enable_grad(_Mode):
    """One in which it records again."""

    _records = True


def is_grad_enabled() -> bool:
    """Whether this thread records operations on arrays that require gradients."""
    return _core.is_recording()


def _differentiable(tree: Any) -> tuple[list[Any], Skeleton]:
    for other in others(tree, (*_VALUES, type(None), str)):
        kind = type(other).__name__
        raise TypeError(f"grad: a {kind} has no gradient: pass the arrays that it is made of")
    return flatten(tree, _VALUES)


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

        arrays, arguments = _differentiable([args[it] for it in positions])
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
    arrays, arguments = _differentiable(primals)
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
    """Makes a function with a gradient of your own.

    `forward` gets read-only arrays with no history. It returns its result, in arrays of ours or of
    NumPy's, and whatever it saves. `backward(saved, gradient)` returns a tuple with a gradient or
    None for each positional argument. For one, it may return that alone.
    """
    name = getattr(forward, "__name__", "custom_function")

    @functools.wraps(forward)
    def function(*args: Any, **kwargs: Any) -> Any:
        inputs, arguments = flatten(args, (Array,))
        plain = [_core.read_only(it.detach()) for it in inputs]
        given = forward(*arguments.fill(plain), **kwargs)
        result, saved = _pair(given, f"{name}: the forward function")
        outputs, results = flatten(result, (*ARRAYS, np.generic))
        if not outputs or any(getattr(it, "requires_grad", False) for it in outputs):
            raise TypeError(
                f"{name}: the forward function must return arrays, and take each that requires a "
                "gradient as a positional argument"
            )
        home = inputs[0].device if inputs else None
        outputs = [it if isinstance(it, Array) else asarray(it, device=home) for it in outputs]
        originals = {id(it): original for it, original in zip(plain, inputs, strict=True)}
        kept, savings = flatten(saved, (Array,))
        # Anything else that it saves may have come from the inputs, in a way that nothing recorded.
        constants = {id(it) for it in others((args, kwargs), (Array,))}
        is_opaque = any(id(it) not in constants for it in others(saved, (Array, *_DISCRETE)))
        is_single = len(args) == 1

        def pull(kept: Sequence[Array], grads: Sequence[Array]) -> list[Any]:
            if is_opaque:
                _core.note_lost_history()
            given = backward(savings.fill(kept), results.fill(grads))
            is_bare = is_single and not (isinstance(given, tuple) and len(given) == 1)
            return arguments.leaves_of((given,) if is_bare else given, f"{name}: the gradient")

        kept = [originals.get(id(it), it) for it in kept]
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
    arrays, arguments = flatten(args, (*ARRAYS, float, complex))
    on_lists = _OnLists(lambda it: function(*it), arguments)
    _core.check_gradients(on_lists, arrays, order, step, (rtol, atol), probes)
