"""The loss, as a function that PyTorch can differentiate and compile."""

from collections.abc import Sequence
from copy import copy
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .. import _core
from ._tensors import OPERATOR_TAGS, Borrower, is_traced, is_transformed, with_room

Lengths: TypeAlias = Tensor | Sequence[int]


def _forward(
    scores: Tensor, arguments: Sequence[Any], wants_gradient: bool
) -> tuple[Tensor, _core.Lattice | None]:
    targets, input_lengths, target_lengths, blank, reduction, zero_infinity, from_logits = arguments
    view, loss = Borrower(scores), _empty_loss(scores, reduction)
    batch = (view(scores), view.integers(input_lengths), blank, from_logits, "TNC")
    labels = (view.integers(targets), view.integers(target_lengths))
    options = ((reduction, zero_infinity), wants_gradient)
    return loss, with_room(_core.ctc_loss_into, batch, labels, options, view(loss))


def _backward(
    upstream: Tensor, scores: Tensor, arguments: Sequence[Any], lattice: _core.Lattice | None
) -> Tensor:
    lattice = lattice or _forward(scores, arguments, True)[1]
    assert lattice is not None
    view, gradient = Borrower(scores), _empty_gradient(scores)
    with_room(lattice.gradient_into, view(scores), view(upstream), view(gradient))
    return gradient


def _empty_loss(scores: Tensor, reduction: str) -> Tensor:
    shape = (scores.shape[1] if scores.ndim == 3 else 1,) if reduction == "none" else ()
    dtype = torch.float64 if scores.dtype == torch.float64 else torch.float32
    return scores.new_empty(shape, dtype=dtype)


def _empty_gradient(scores: Tensor) -> Tensor:
    if scores.ndim == 3 and scores.stride(1) > scores.stride(0):
        frames, items, classes = scores.shape
        return scores.new_empty((items, frames, classes)).transpose(0, 1)
    return scores.new_empty(scores.shape)


def _versions(arguments: Sequence[Any]) -> list[Any]:
    """What changes with the targets or the lengths."""
    return [
        it.is_inference() or it._version if isinstance(it, Tensor) else copy(it)
        for it in arguments[:3]
    ]


class _Eager(torch.autograd.Function):
    """Keeps the lattice for the first backward pass, and makes it again for any other."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, arguments: Sequence[Any]) -> Tensor:
        loss, ctx.lattice = _forward(scores, arguments, True)
        ctx.save_for_backward(scores)
        ctx.arguments, ctx.versions = arguments, _versions(arguments)
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        (scores,), lattice, ctx.lattice = ctx.saved_tensors, ctx.lattice, None
        is_made_again = lattice is None or torch.is_grad_enabled()
        if is_made_again and _versions(ctx.arguments) != ctx.versions:
            raise RuntimeError("ctc_loss: the targets or their lengths were changed in place")
        if torch.is_grad_enabled():
            # An operator has a place in the graph, which refuses to be differentiated.
            return _loss_backward(upstream, scores, *_as_tensors(ctx.arguments)), None
        return _backward(upstream, scores, ctx.arguments, lattice), None


_ARGUMENTS = (
    "Tensor scores, Tensor targets, Tensor input_lengths, Tensor target_lengths, "
    "int blank, str reduction, bool zero_infinity, bool from_logits"
)


def _as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values
    if isinstance(values, Sequence) and values and isinstance(values[0], Tensor):
        return torch.stack(list(values))
    return torch.tensor(values)


def _as_tensors(arguments: Sequence[Any]) -> tuple[Any, ...]:
    return (*[_as_tensor(values) for values in arguments[:3]], *arguments[3:])


_loss = torch.library.custom_op(
    "gridstride::ctc_loss",
    lambda scores, *arguments: _forward(scores, arguments, False)[0],
    mutates_args=(),
    schema=f"({_ARGUMENTS}) -> Tensor",
    tags=OPERATOR_TAGS,
)
_loss_backward = torch.library.custom_op(
    "gridstride::ctc_loss_backward",
    lambda upstream, scores, *arguments: _backward(upstream, scores, arguments, None),
    mutates_args=(),
    schema=f"(Tensor upstream, {_ARGUMENTS}) -> Tensor",
    tags=OPERATOR_TAGS,
)


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.options = inputs[4:]


def _differentiate(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    return _loss_backward(upstream, *ctx.saved_tensors, *ctx.options), *[None] * 7


_loss.register_fake(lambda scores, *arguments: _empty_loss(scores, arguments[4]))
_loss.register_autograd(_differentiate, setup_context=_save)
_loss_backward.register_fake(lambda upstream, scores, *arguments: _empty_gradient(scores))


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    from_logits: bool = False,
) -> Tensor:
    """As `torch.nn.functional.ctc_loss`. With `from_logits`, it takes the log-softmax itself.

    Half types give a float32 loss. The gradient is the true derivative, which is PyTorch's once it
    has gone through a log-softmax. An impossible target has a gradient of zero.
    """
    arguments = (
        targets,
        input_lengths,
        target_lengths,
        blank,
        reduction,
        zero_infinity,
        from_logits,
    )
    loss: Tensor
    if is_traced(log_probs):
        loss = _loss(log_probs, *_as_tensors(arguments))
    elif (log_probs.requires_grad and torch.is_grad_enabled()) or is_transformed():
        loss = _Eager.apply(log_probs, arguments)
    else:
        loss, _ = _forward(log_probs, arguments, False)
    return loss.squeeze(0) if log_probs.ndim == 2 else loss


class CTCLoss(torch.nn.CTCLoss):
    """As `torch.nn.CTCLoss`, with our `ctc_loss`."""

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        from_logits: bool = False,
    ) -> None:
        super().__init__(blank, reduction, zero_infinity)
        self.from_logits = from_logits

    def forward(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths
    ) -> Tensor:
        options = (self.blank, self.reduction, self.zero_infinity)
        lengths = (input_lengths, target_lengths)
        return ctc_loss(log_probs, targets, *lengths, *options, from_logits=self.from_logits)
