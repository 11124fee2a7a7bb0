"""Forced alignment."""

import torch
from torch import Tensor

from .. import _core
from ._tensors import OPERATOR_TAGS, Borrower, is_traced, with_room


def _paths(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | None,
    target_lengths: Tensor | None,
    blank: int,
) -> tuple[Tensor, Tensor]:
    view = Borrower(log_probs)
    batch = (view(log_probs), view.integers(input_lengths), blank, False, "NTC")
    labels = (view.integers(targets), view.integers(target_lengths))
    paths, scores = with_room(_core.ctc_paths, batch, labels, log_probs.shape[1])
    return (
        torch.from_dlpack(paths).to(log_probs.device, targets.dtype),
        torch.from_dlpack(scores).to(log_probs.device, log_probs.dtype),
    )


_operator = torch.library.custom_op(
    "gridstride::forced_align", _paths, mutates_args=(), tags=OPERATOR_TAGS
)
_operator.register_fake(
    lambda log_probs, targets, *_: (
        log_probs.new_empty(log_probs.shape[:2], dtype=targets.dtype),
        log_probs.new_empty(log_probs.shape[:2]),
    )
)


def forced_align(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | None = None,
    target_lengths: Tensor | None = None,
    blank: int = 0,
) -> tuple[Tensor, Tensor]:
    """As `torchaudio.functional.forced_align`, for any number of items.

    Returns the class of each item's frames and its log-probability, which beyond the item's length
    are the blank and 0. An item that has no path raises a `ValueError`.
    """
    if log_probs.ndim != 3:
        raise ValueError("forced_align: log_probs need axes for items, frames and classes")
    align = _operator if is_traced(log_probs) else _paths
    paths, scores = align(log_probs.detach(), targets, input_lengths, target_lengths, blank)
    return paths, scores
