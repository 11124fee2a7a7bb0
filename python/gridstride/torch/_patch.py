"""Puts our loss in the place of PyTorch's."""

from typing import Any

import torch
from torch import Tensor

from ._loss import Lengths, ctc_loss
from ._tensors import is_transformed

_ORIGINAL = torch.ctc_loss
_REDUCTIONS = ("none", "mean", "sum")


def _replacement(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: int = 1,
    zero_infinity: bool = False,
) -> Tensor:
    """Every public way to PyTorch's loss looks up `torch.ctc_loss` when it is called."""
    arguments: tuple[Any, Any, Any, Any, Any]
    arguments = (log_probs, targets, input_lengths, target_lengths, blank)
    if not (log_probs.is_cuda or log_probs.is_cpu) or is_transformed():
        return _ORIGINAL(*arguments, reduction, zero_infinity)
    return ctc_loss(*arguments, _REDUCTIONS[reduction], zero_infinity)


class Patch:
    """What `patch` returns. Leaving it as a context calls `undo`."""

    def __init__(self) -> None:
        self._before = torch.ctc_loss

    def undo(self) -> None:
        """Brings back the loss that PyTorch had, unless that was ours already."""
        if self._before is not _replacement:
            _install(self._before)

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def _install(function: Any) -> None:
    torch.ctc_loss = function


def patch() -> Patch:
    """Makes `torch.nn.functional.ctc_loss`, `torch.nn.CTCLoss` and its subclasses use our loss.

    That holds for names that were imported earlier, too. Tensors on other devices than the CPU and
    CUDA, and calls under `torch.func`, still go to PyTorch.
    """
    handle = Patch()
    _install(_replacement)
    return handle


def unpatch() -> None:
    """Brings back PyTorch's own loss."""
    _install(_ORIGINAL)
