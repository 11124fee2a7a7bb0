"""Arrays for NVIDIA GPUs and CPUs: the Array API standard, revision 2025.12, and more.

>>> import gridstride as gs
>>> x = gs.asarray([[1.0, 2.0], [3.0, 4.0]])
>>> print(gs.fuse(lambda x: gs.sum(x * x, axis=1))(x))
[ 5. 25.]
"""

from math import e, inf, nan, pi

from . import _methods, fft, io, linalg, random
from ._core import Array, Device, DType, where, __version__, bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, bfloat16, float32, float64, complex64, complex128, abs, acos, acosh, add, asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor, ceil, conj, copysign, cos, cosh, divide, equal, erf, exp, expm1, floor, floor_divide, greater, greater_equal, hypot, imag, isfinite, isinf, isnan, less, less_equal, log, log10, log1p, log2, logaddexp, logical_and, logical_not, logical_or, logical_xor, maximum, minimum, multiply, negative, nextafter, not_equal, positive, pow, real, reciprocal, remainder, round, sign, signbit, sin, sinh, sqrt, square, subtract, tan, tanh, trunc
from ._creation import asarray, from_dlpack, zeros, empty, ones, full, zeros_like, empty_like, ones_like, full_like, arange, linspace, eye, meshgrid, tril, triu
from ._dtypes import astype, can_cast, result_type, finfo, iinfo, isdtype, __array_namespace_info__
from ._fusion import fuse
from ._manipulation import reshape, permute_dims, matrix_transpose, moveaxis, expand_dims, squeeze, flip, broadcast_to, broadcast_arrays, broadcast_shapes, unstack, concat, stack, tile, repeat, roll, pad, take, take_along_axis, clip
from ._ordering import sort, argsort, top_k, searchsorted, nonzero, unique_values, unique_counts, unique_inverse, unique_all, isin, bincount, histogram
from ._products import matmul, vecdot, tensordot, einsum
from ._reductions import sum, prod, min, max, argmin, argmax, all, any, count_nonzero, mean, var, std, logsumexp, nansum, nanprod, nanmin, nanmax, nanargmin, nanargmax, nanmean, nanvar, nanstd
from ._scans import cumulative_sum, cumulative_prod, diff, associative_scan
from .io import load, save

# fmt: off
__all__ = [
    "Array", "DType", "Device", "__array_namespace_info__", "__version__", "abs", "acos", "acosh",
    "add", "all", "any", "arange", "argmax", "argmin", "argsort", "asarray", "asin", "asinh",
    "associative_scan", "astype", "atan", "atan2", "atanh", "bfloat16", "bincount", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "bool", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast", "ceil", "clip",
    "complex128", "complex64", "concat", "conj", "copysign", "cos", "cosh", "count_nonzero",
    "cumulative_prod", "cumulative_sum", "diff", "divide", "e", "einsum", "empty", "empty_like",
    "equal", "erf", "exp", "expand_dims", "expm1", "eye", "fft", "finfo", "flip", "float16",
    "float32", "float64", "floor", "floor_divide", "from_dlpack", "full", "full_like", "fuse",
    "greater", "greater_equal", "histogram", "hypot", "iinfo", "imag", "inf", "int16", "int32",
    "int64", "int8", "io", "isdtype", "isfinite", "isin", "isinf", "isnan", "less", "less_equal",
    "linalg", "linspace", "load", "log", "log10", "log1p", "log2", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logsumexp", "matmul", "matrix_transpose", "max",
    "maximum", "mean", "meshgrid", "min", "minimum", "moveaxis", "multiply", "nan", "nanargmax",
    "nanargmin", "nanmax", "nanmean", "nanmin", "nanprod", "nanstd", "nansum", "nanvar",
    "negative", "newaxis", "nextafter", "nonzero", "not_equal", "ones", "ones_like", "pad",
    "permute_dims", "pi", "positive", "pow", "prod", "random", "real", "reciprocal", "remainder",
    "repeat", "reshape", "result_type", "roll", "round", "save", "searchsorted", "sign", "signbit",
    "sin", "sinh", "sort", "sqrt", "square", "squeeze", "stack", "std", "subtract", "sum", "take",
    "take_along_axis", "tan", "tanh", "tensordot", "tile", "top_k", "tril", "triu", "trunc",
    "uint16", "uint32", "uint64", "uint8", "unique_all", "unique_counts", "unique_inverse",
    "unique_values", "unstack", "var", "vecdot", "where", "zeros", "zeros_like",
]
# fmt: on

__array_api_version__ = "2025.12"
newaxis = None

_methods.attach()
_unpickle = _methods.unpickle
