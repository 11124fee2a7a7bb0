"""Discrete Fourier transforms, by cuFFT on a GPU and by RustFFT on the host.

`n` or `s` is the length that the signal is cut or padded to. `norm` names the transform that is
divided by the number of its elements; "ortho" divides both by its root. Half types give single
precision.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from . import _core
from ._core import Array
from ._creation import asarray
from ._typing import Axes, DeviceLike, DTypeLike

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None


def _transform(
    name: str,
    x: Array,
    lengths: Sequence[int | None] | None,
    axes: Sequence[int] | None,
    norm: Norm,
) -> Array:
    x = asarray(x)
    if axes is None:
        axes = range(-(x.ndim if lengths is None else len(lengths)), 0)
    if lengths is None:
        lengths = [None] * len(axes)
    if len(lengths) != len(axes):
        raise ValueError(f"{name}n: there are {len(lengths)} lengths for {len(axes)} axes")
    along = [(it, x.shape[it] if n == -1 else n) for it, n in zip(axes, lengths, strict=True)]
    return _core.fourier(name, x, along, norm or "backward")


def fft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The spectrum along `axis`."""
    return _transform("fft", x, [n], [axis], norm)


def ifft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `fft`."""
    return _transform("ifft", x, [n], [axis], norm)


def rfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The spectrum of a real signal, without the negative frequencies."""
    return _transform("rfft", x, [n], [axis], norm)


def irfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `rfft`. By default the signal has an even length."""
    return _transform("irfft", x, [n], [axis], norm)


def hfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The real spectrum of a signal with Hermitian symmetry, of which `x` is the first half."""
    return _transform("hfft", x, [n], [axis], norm)


def ihfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `hfft`."""
    return _transform("ihfft", x, [n], [axis], norm)


def fftn(
    x: Array,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
) -> Array:
    """The spectrum along several axes, by default all."""
    return _transform("fft", x, s, axes, norm)


def ifftn(
    x: Array,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
) -> Array:
    """The inverse of `fftn`."""
    return _transform("ifft", x, s, axes, norm)


def rfftn(
    x: Array,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
) -> Array:
    """As `fftn` for a real signal, without the negative frequencies of the last of the axes."""
    return _transform("rfft", x, s, axes, norm)


def irfftn(
    x: Array,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
) -> Array:
    """The inverse of `rfftn`."""
    return _transform("irfft", x, s, axes, norm)


def fftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """The frequency of each element of the spectrum of `n` samples that are `d` apart."""
    return _core.fftfreq(device, n, d, _core.float64 if dtype is None else dtype)


def rfftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """As `fftfreq`, for the spectrum that `rfft` gives."""
    return _core.rfftfreq(device, n, d, _core.float64 if dtype is None else dtype)


def fftshift(x: Array, /, *, axes: Axes | None = None) -> Array:
    """Moves the frequency zero to the middle of each of the axes, by default all."""
    return _core.fftshift(x, (axes, False))


def ifftshift(x: Array, /, *, axes: Axes | None = None) -> Array:
    """The inverse of `fftshift`."""
    return _core.ifftshift(x, (axes, False))
