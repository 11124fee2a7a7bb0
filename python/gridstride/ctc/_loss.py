"""The loss."""

from .. import _core
from .._core import Array
from ._arguments import Layout, Reduction, Values, padded


def loss(
    scores: Values,
    targets: Values,
    input_lengths: Values | None = None,
    target_lengths: Values | None = None,
    *,
    blank: int = 0,
    from_logits: bool = True,
    layout: Layout = "TNC",
    reduction: Reduction = "none",
    zero_infinity: bool = False,
) -> Array:
    """Minus the log-probability of each target, in float32, or in float64 for such scores.

    `"mean"` divides each loss by the length of its target, and takes the mean of those. An
    impossible target has an infinite loss, or none with `zero_infinity`.
    """
    batch = (scores, input_lengths, blank, from_logits, layout)
    return _core.ctc_loss(batch, padded(targets, target_lengths), (reduction, zero_infinity))


def loss_and_grad(
    scores: Values,
    targets: Values,
    input_lengths: Values | None = None,
    target_lengths: Values | None = None,
    *,
    blank: int = 0,
    from_logits: bool = True,
    layout: Layout = "TNC",
    reduction: Reduction = "none",
    zero_infinity: bool = False,
) -> tuple[Array, Array]:
    """The `loss`, and the gradient of its sum, with the shape and the dtype of the scores."""
    batch = (scores, input_lengths, blank, from_logits, layout)
    options = (reduction, zero_infinity)
    return _core.ctc_loss_and_grad(batch, padded(targets, target_lengths), options)
