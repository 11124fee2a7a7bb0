"""The types of arguments."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from ._core import Array, Device, DType

Number: TypeAlias = bool | int | float | complex
Operand: TypeAlias = Array | Number
Axes: TypeAlias = int | Sequence[int]
Shape: TypeAlias = int | Sequence[int]
DeviceLike: TypeAlias = Device | str
# Also a name, or whatever NumPy takes for a dtype.
DTypeLike: TypeAlias = DType | str | type[Any]
