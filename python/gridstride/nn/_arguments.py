"""What the layers do with their arguments."""

from typing import Any

from .. import _core, random
from .._core import Array
from .._creation import asarray


def beside(input: Any, other: Any) -> Any:
    """Targets and weights from the host go to the input's device, as a copy that can be saved."""
    if other is None or isinstance(other, Array) or not isinstance(input, Array):
        return other
    return asarray(other, device=input.device, copy=True)


def source(generator: random.Generator | None) -> _core.Generator:
    return (generator or random._shared)._generator
