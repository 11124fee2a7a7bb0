"""A loaded operator as one of PyTorch's.

The operator that users get draws the seed and drops the hidden outputs. It calls two others, for
the forward and the backward pass, which are all that autograd and the compiler see.
"""

import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .. import _core
from .._creation import zeros
from .._library import Argument, Attribute, Description, spelled
from .._manipulation import broadcast_to
from ._tensors import OPERATOR_TAGS, Borrower, is_transformed, with_room

_TYPES = {"list[int]": "int[1]", "list[float]": "float[1]"}
# PyTorch forgets an operator when its `Library` is freed, though a graph may still name it.
_wrapped: dict[Any, tuple[Any, "_Wrapped"]] = {}
_taken: set[tuple[str, str]] = set()


def wrap(operator: _core.Operator, *, fake: Callable[..., Any] | None = None) -> Any:
    """The operator for tensors, with no copy, on PyTorch's current stream.

    The result is in `torch.ops`, is differentiable once, and works under `torch.compile`. A random
    one draws its seed from PyTorch's generator.

    The library computes shapes with numbers, so each new shape is compiled anew. To avoid that,
    give `fake`. It takes the inputs and all attributes, and returns empty outputs, hidden ones too.
    """
    if not isinstance(operator, _core.Operator):
        raise TypeError(f"wrap takes an operator of `load_library`'s, not {operator!r}")
    if (operator, fake) not in _wrapped:
        wrapped = _Wrapped(operator, fake)
        _wrapped[operator, fake] = (wrapped.define(), wrapped)
    return _wrapped[operator, fake][0]


def _parameter(attribute: Attribute, with_default: bool) -> str:
    name, kind, is_required, default = attribute
    declared = f"{_TYPES.get(kind, kind)} {spelled(name)}"
    if is_required or not with_default:
        return declared
    # A schema cannot spell every default, so `None` stands for the rest.
    text = str(default) if kind == "bool" else json.dumps(default)
    is_plain = text.isascii() and not any(it in text for it in ("\\", "Infinity", "NaN"))
    return f"{declared}={text}" if is_plain else f"{declared.replace(' ', '? ')}=None"


def _tensor(argument: Argument, position: int, with_default: bool) -> str:
    kind = f"Tensor(a{position}!)" if argument.is_mutated else "Tensor"
    if not argument.is_optional:
        return f"{kind} {spelled(argument.name)}"
    return f"{kind}? {spelled(argument.name)}" + "=None" * with_default


def _returns(number: int) -> str:
    return "Tensor" if number == 1 else f"({', '.join(['Tensor'] * number)})"


def _packed(tensors: Sequence[Tensor]) -> Any:
    return tuple(tensors) if len(tensors) > 1 else tensors[0] if tensors else None


def _unpacked(result: Any) -> tuple[Tensor, ...]:
    return (result,) if isinstance(result, Tensor) else tuple(result or ())


def _has_gradient(argument: Argument, tensor: Tensor | None) -> bool:
    is_inexact = tensor is not None and (tensor.is_floating_point() or tensor.is_complex())
    return is_inexact and not argument.is_constant


def _outline(shape: Sequence[Any], dtype: torch.dtype) -> _core.Array:
    """It makes symbolic extents concrete, since the library computes with numbers."""
    name = str(dtype).removeprefix("torch.")
    element = zeros((), dtype=getattr(_core, name, dtype), device="cpu")
    return broadcast_to(element, tuple(int(it) for it in shape))


class _Last(torch.autograd.Function):
    """Gradients that refuse to be differentiated by any of the tensors that they come from."""

    @staticmethod
    def forward(ctx: Any, name: str, compute: Callable[[], Any], *_: Tensor | None) -> Any:
        ctx.operator = name
        return tuple(compute())

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        raise RuntimeError(f"{ctx.operator} has no second derivative")


class _Wrapped:
    def __init__(self, operator: _core.Operator, fake: Callable[..., Any] | None) -> None:
        self.operator, self.fake, self.it = operator, fake, Description(operator)
        self.attributes = self.it.attributes[: len(self.it.attributes) - self.it.is_random]
        self.arguments = self.it.inputs + self.it.outputs

    def define(self) -> Any:
        it = self.it
        spaces = (f"gridstride_{it.library}" + f"_{n}" * (n > 1) for n in count(1))
        space = next(space for space in spaces if (space, it.name) not in _taken)
        _taken.add((space, it.name))
        self.library = library = torch.library.Library(space, "FRAGMENT")

        def define(name: str, parameters: list[str], returns: str, **tags: Any) -> Any:
            library.define(f"{name}({', '.join(parameters)}) -> {returns}", **tags)
            return getattr(getattr(torch.ops, space), name).default

        plain = [_parameter(attribute, False) for attribute in self.attributes]
        plain += ["Tensor seed"] * it.is_random
        inputs = [_tensor(argument, k, False) for k, argument in enumerate(it.inputs)]
        name = f"_{it.name}_forward"
        self.forward = define(name, inputs + plain, _returns(len(it.outputs)), tags=OPERATOR_TAGS)
        library.impl(name, self.run_forward, "CompositeExplicitAutograd")
        library.impl(name, self.recorder(), "Autograd")
        torch.library.register_fake(self.forward, self.fake_forward, lib=library)

        name = f"_{it.name}_backward"
        lists = ["Tensor?[] _kept", "Tensor?[] _gradients", "bool[] _wanted"]
        self.backward = define(name, lists + plain, "Tensor[]", tags=OPERATOR_TAGS)
        library.impl(name, self.run_backward, "CompositeExplicitAutograd")
        torch.library.register_fake(self.backward, self.fake_backward, lib=library)

        inputs = [_tensor(argument, k, True) for k, argument in enumerate(it.inputs)]
        named = [_parameter(attribute, True) for attribute in self.attributes]
        shown = _returns(sum(not output.is_hidden for output in it.outputs))
        # A namespace of PyTorch's has a `name` of its own.
        name = spelled(it.name) + "_op" * (it.name == "name")
        public = define(name, inputs + ["*"] * bool(named) + named, shown)
        library.impl(name, self.call, "CompositeImplicitAutograd")
        return public

    def call(self, /, *inputs: Tensor | None, **named: Any) -> Any:
        # PyTorch leaves out what has its default.
        missing = [None] * (len(self.it.inputs) - len(inputs))
        values = [named.get(spelled(it.name)) for it in self.attributes]
        values = [
            it.default if value is None else value
            for it, value in zip(self.attributes, values, strict=True)
        ]
        if self.it.is_random:
            values.append(torch.randint(2**63 - 1, (), device="cpu"))
        outputs = _unpacked(self.forward(*inputs, *missing, *values))
        named_outputs = zip(self.it.outputs, outputs, strict=True)
        return _packed([output for it, output in named_outputs if not it.is_hidden])

    def split(self, arguments: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """The inputs, and the attributes."""
        return arguments[: len(self.it.inputs)], arguments[len(self.it.inputs) :]

    def run(self, first: Tensor, work: Callable[..., None], values: Sequence[Any]) -> list[Tensor]:
        """Gives `work` a way to view tensors, the attributes, and a way to make the results."""
        borrow = Borrower(first)

        def attempt() -> list[Tensor]:
            made: list[Tensor] = []

            def allocate(shape: list[int], dtype: str, is_zero: bool) -> _core.Array:
                make = first.new_zeros if is_zero or dtype == "bool" else first.new_empty
                made.append(make(shape, dtype=getattr(torch, dtype)))
                return borrow(made[-1])

            numbers = [it.item() if isinstance(it, Tensor) else it for it in values]
            work(lambda it: None if it is None else borrow(it.detach()), numbers, allocate)
            return made

        is_repeatable = not any(it.is_mutated for it in self.it.inputs)
        return with_room(attempt) if is_repeatable else attempt()

    def run_forward(self, *arguments: Any) -> Any:
        inputs, values = self.split(arguments)
        order: list[int] = []

        def work(view: Callable[[Any], Any], values: list[Any], allocate: Any) -> None:
            order[:] = self.operator._forward([view(it) for it in inputs], values, allocate)

        made = self.run(inputs[0], work, values)
        for it, tensor in zip(self.it.inputs, inputs, strict=True):
            if it.is_mutated and tensor is not None and not tensor.is_inference():
                torch.autograd.graph.increment_version(tensor)
        return _packed([made[k] for k in order])

    def fake_forward(self, *arguments: Any) -> Any:
        inputs, values = self.split(arguments)
        if self.fake:
            named = zip((spelled(it.name) for it in self.attributes), values, strict=False)
            return _packed(_unpacked(self.fake(*inputs, **dict(named))))
        outlines = [None if it is None else _outline(it.shape, it.dtype) for it in inputs]
        numbers = [0 if isinstance(it, Tensor) else it for it in values]
        outputs = []
        for dtype, shape in self.operator._infer(outlines, numbers):
            extents = [torch.library.get_ctx().new_dynamic_size() if it < 0 else it for it in shape]
            outputs.append(inputs[0].new_empty(extents, dtype=getattr(torch, dtype)))
        return _packed(outputs)

    def run_backward(
        self, kept: list[Any], gradients: list[Any], wanted: list[bool], *values: Any
    ) -> list[Tensor]:
        def work(view: Callable[[Any], Any], values: list[Any], allocate: Any) -> None:
            lists = [[view(it) for it in part] for part in (*self.split(kept), gradients)]
            self.operator._backward(lists, wanted, values, allocate)

        return self.run(kept[0], work, values)

    def fake_backward(self, kept: list[Any], _: Any, wanted: list[bool], *__: Any) -> list[Tensor]:
        return [it.new_empty(it.shape) for it, wants in zip(kept, wanted, strict=False) if wants]

    def recorder(self) -> Callable[..., Any]:
        """The forward pass, as autograd sees it."""
        own = self

        def unrecorded(*arguments: Any) -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return own.forward(*arguments)

        class Recorded(torch.autograd.Function):
            @staticmethod
            def forward(ctx: Any, *arguments: Any) -> Any:
                outputs = _unpacked(unrecorded(*arguments))
                inputs, ctx.values = own.split(arguments)
                tensors = list(zip(own.arguments, (*inputs, *outputs), strict=True))
                # Of the others, one element stands for the dtype and the shape.
                ctx.save_for_backward(
                    *[
                        x if it.is_saved or x is None else x.new_empty(()).expand(x.shape)
                        for it, x in tensors
                    ]
                )
                # A hidden output keeps its history, which a second derivative then runs into.
                shown = [(it, x) for it, x in tensors[len(inputs) :] if not it.is_hidden]
                ctx.mark_non_differentiable(*[x for it, x in shown if not _has_gradient(it, x)])
                ctx.set_materialize_grads(False)
                return outputs

            @staticmethod
            def backward(ctx: Any, *gradients: Tensor | None) -> Any:
                kept = list(ctx.saved_tensors)
                needs = zip(own.it.inputs, kept, ctx.needs_input_grad, strict=False)
                wanted = [is_needed and _has_gradient(it, x) for it, x, is_needed in needs]
                run = partial(own.backward, kept, list(gradients), wanted, *ctx.values)
                is_recorded = torch.is_grad_enabled()
                found = iter(
                    _Last.apply(own.it.name, run, *kept, *gradients) if is_recorded else run()
                )
                return *[next(found) if it else None for it in wanted], *[None] * len(ctx.values)

        def record(*arguments: Any) -> Any:
            inputs = [it for it in zip(own.it.inputs, arguments, strict=False) if it[1] is not None]
            if is_transformed() and any(unpack_dual(x).tangent is not None for _, x in inputs):
                raise NotImplementedError(f"{own.it.name} has no derivative in forward mode")
            varying = [it for it, x in inputs if x.requires_grad]
            if not torch.is_grad_enabled() or not varying:
                return unrecorded(*arguments)
            for it in varying:
                if it.is_mutated:
                    problem = f"it writes `{it.name}`, which so cannot require a gradient"
                    raise RuntimeError(f"{own.it.name}: {problem}")
            if all(it.is_constant for it in varying) or not own.it.outputs:
                with torch.no_grad():
                    return unrecorded(*arguments)
            return _packed(Recorded.apply(*arguments))

        return record
