"""Random arrays. A seed and a sequence of calls give the same numbers on every device.

The functions of this module draw from one generator, which `seed` restarts. Unless that was called,
a forked process gets a sequence of its own.
"""

import operator
import os

from . import _core
from ._core import Array
from ._creation import asarray
from ._typing import DeviceLike, DTypeLike, Shape

__all__ = [
    "Generator",
    "default_rng",
    "get_state",
    "integers",
    "normal",
    "permutation",
    "seed",
    "set_state",
    "uniform",
]


class Generator:
    """A source of random arrays. Without a seed, it takes one from the system."""

    def __init__(self, seed: int | None = None) -> None:
        self.seed(seed)

    def seed(self, seed: int | None = None) -> None:
        """Starts the sequence for `seed`, which is from 0 to 2**64 - 1."""
        self._is_seeded = seed is not None
        number = int.from_bytes(os.urandom(8)) if seed is None else operator.index(seed)
        if not 0 <= number < 2**64:
            raise ValueError(f"the seed {number} is not from 0 to 2**64 - 1")
        self._generator = _core.Generator(number, 0)

    def get_state(self) -> Array:
        """Two numbers, from which `set_state` goes on."""
        return asarray(self._generator.state, dtype=_core.uint64, device="cpu")

    def set_state(self, state: Array) -> None:
        """Goes on from where `get_state` was called."""
        if (state := asarray(state)).shape != (2,) or state.dtype != _core.uint64:
            raise ValueError("set_state: a generator's state is two uint64s")
        self._is_seeded, self._generator = True, _core.Generator(*state.tolist())

    def uniform(
        self,
        low: float = 0.0,
        high: float = 1.0,
        size: Shape = (),
        *,
        dtype: DTypeLike = _core.float64,
        device: DeviceLike | None = None,
    ) -> Array:
        """Floats from `low` up to, but not including, `high`."""
        return _core.uniform(self._generator, device, size, low, high, dtype)

    def normal(
        self,
        loc: float = 0.0,
        scale: float = 1.0,
        size: Shape = (),
        *,
        dtype: DTypeLike = _core.float64,
        device: DeviceLike | None = None,
    ) -> Array:
        """Floats from the normal distribution with mean `loc` and standard deviation `scale`."""
        return _core.normal(self._generator, device, size, loc, scale, dtype)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Shape = (),
        *,
        dtype: DTypeLike = _core.int64,
        endpoint: bool = False,
        device: DeviceLike | None = None,
    ) -> Array:
        """Integers from `low` to below `high`, or to it with `endpoint`. One bound is the upper."""
        if high is None:
            low, high = 0, low
        last = operator.index(high) - (not endpoint)
        return _core.integers(self._generator, device, size, low, last, dtype)

    def permutation(
        self, x: int | Array, *, axis: int = 0, device: DeviceLike | None = None
    ) -> Array:
        """The numbers below `x` in a random order, or a copy of an array, shuffled along `axis`."""
        if not hasattr(x, "__len__"):
            return _core.permutation(self._generator, device, x)
        array = asarray(x, device=device)
        extent = len(_core.moveaxis(array, axis, 0))
        return _core.take(array, _core.permutation(self._generator, array.device, extent), axis)


def default_rng(seed: int | None = None) -> Generator:
    """A new generator."""
    return Generator(seed)


_shared = Generator()
seed = _shared.seed
get_state = _shared.get_state
set_state = _shared.set_state
uniform = _shared.uniform
normal = _shared.normal
integers = _shared.integers
permutation = _shared.permutation


def _next_seed() -> int:
    """For a loaded operator."""
    return _shared._generator.next_seed()


os.register_at_fork(after_in_child=lambda: None if _shared._is_seeded else seed())
