"""Tensors as our arrays."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from .. import _core

T = TypeVar("T")

# Our work takes memory from a pool of our own, and may copy from the host.
OPERATOR_TAGS = (torch.Tag.cudagraph_unsafe,)


class Borrower:
    """Views of tensors for work on the current stream of the device that `scores` are on."""

    def __init__(self, scores: Tensor) -> None:
        self._index, self._stream = scores.get_device(), 0
        if scores.is_cuda:
            if torch.cuda.is_current_stream_capturing():
                raise RuntimeError("gridstride's work cannot be captured in a CUDA graph")
            # What compiled code calls, too, since `current_stream` is slow.
            self._stream = torch._C._cuda_getCurrentRawStream(self._index)
        elif not scores.is_cpu:
            raise ValueError(f"gridstride has no device like {scores.device}")

    def __call__(self, tensor: Tensor) -> _core.Array:
        return _core.borrow(to_dlpack(tensor.resolve_conj().resolve_neg()), self._stream)

    def integers(self, values: Any) -> Any:
        """Lengths or labels. As in PyTorch, they may be floats, or on any device."""
        if not isinstance(values, Tensor):
            return values
        if values.is_floating_point():
            values = values.long()
        return self(values if values.is_cpu or values.get_device() == self._index else values.cpu())


def is_traced(scores: Tensor) -> bool:
    """Whether PyTorch records the work, and so must see it as an operator."""
    return bool(
        torch.compiler.is_compiling()
        or type(scores) not in (Tensor, torch.nn.Parameter)
        or torch.jit.is_tracing()
        or torch._C._len_torch_dispatch_stack()
    )


def is_transformed() -> bool:
    """Whether `torch.func` or forward mode is at work, for which we have no rules."""
    is_forward = torch.autograd.forward_ad._current_level >= 0
    return bool(is_forward or torch._C._are_functorch_transforms_active())


def with_room(work: Callable[..., T], *arguments: Any) -> T:
    """Runs `work`, again if the memory that PyTorch only keeps in store was in its way."""
    try:
        return work(*arguments)
    except MemoryError:
        torch.cuda.empty_cache()
        return work(*arguments)
