"""Arrays for NVIDIA GPUs and CPUs: the Array API standard, revision 2025.12, and more.

>>> import gridstride as gs
>>> x = gs.asarray([[1.0, 2.0], [3.0, 4.0]])
>>> print(gs.fuse(lambda x: gs.sum(x * x, axis=1))(x))
[ 5. 25.]
"""

import importlib as _importlib
from math import e, inf, nan, pi
from types import ModuleType as _Module

from . import _methods, ctc, dist, fft, io, linalg, nn, optim, random, sparse
from ._autograd import (
    check_gradients,
    checkpoint,
    custom_function,
    enable_grad,
    grad,
    is_grad_enabled,
    no_grad,
    value_and_grad,
    vjp,
)
from ._core import (
    Array,
    Device,
    DType,
    Operator,
    __version__,
    abs,
    acos,
    acosh,
    add,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    bfloat16,
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    bool,
    ceil,
    complex64,
    complex128,
    conj,
    copysign,
    cos,
    cosh,
    divide,
    equal,
    erf,
    exp,
    expm1,
    float16,
    float32,
    float64,
    floor,
    floor_divide,
    greater,
    greater_equal,
    hypot,
    imag,
    int8,
    int16,
    int32,
    int64,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    nextafter,
    not_equal,
    positive,
    pow,
    real,
    reciprocal,
    remainder,
    round,
    sign,
    signbit,
    sin,
    sinh,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
    uint8,
    uint16,
    uint32,
    uint64,
    where,
)
from ._creation import (
    arange,
    asarray,
    empty,
    empty_like,
    eye,
    from_dlpack,
    full,
    full_like,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from ._dtypes import __array_namespace_info__, astype, can_cast, finfo, iinfo, isdtype, result_type
from ._fusion import fuse
from ._library import Library, load_library
from ._manipulation import (
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    clip,
    concat,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    pad,
    permute_dims,
    repeat,
    reshape,
    roll,
    squeeze,
    stack,
    take,
    take_along_axis,
    tile,
    unstack,
)
from ._ordering import (
    argsort,
    bincount,
    histogram,
    isin,
    nonzero,
    searchsorted,
    sort,
    top_k,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from ._products import einsum, matmul, tensordot, vecdot
from ._reductions import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    logsumexp,
    max,
    mean,
    min,
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
    prod,
    std,
    sum,
    var,
)
from ._scans import associative_scan, cumulative_prod, cumulative_sum, diff
from .io import load, save

# fmt: off
__all__ = [
    "Array", "DType", "Device", "Library", "Operator", "__array_namespace_info__", "__version__",
    "abs", "acos", "acosh", "add", "all", "any", "arange", "argmax", "argmin", "argsort", "asarray",
    "asin", "asinh", "associative_scan", "astype", "atan", "atan2", "atanh", "bfloat16", "bincount",
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "bool", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast",
    "ceil", "check_gradients", "checkpoint", "clip", "complex128", "complex64", "concat", "conj",
    "copysign", "cos", "cosh", "count_nonzero", "ctc", "cumulative_prod", "cumulative_sum",
    "custom_function", "diff", "dist", "divide", "e", "einsum", "empty", "empty_like",
    "enable_grad", "equal", "erf", "exp", "expand_dims", "expm1", "eye", "fft", "finfo", "flip",
    "float16", "float32", "float64", "floor", "floor_divide", "from_dlpack", "full", "full_like",
    "fuse", "grad", "greater", "greater_equal", "histogram", "hypot", "iinfo", "imag", "inf",
    "int16", "int32", "int64", "int8", "io", "is_grad_enabled", "isdtype", "isfinite", "isin",
    "isinf", "isnan", "less", "less_equal", "linalg", "linspace", "load", "load_library", "log",
    "log10", "log1p", "log2", "logaddexp", "logical_and", "logical_not", "logical_or",
    "logical_xor", "logsumexp", "matmul", "matrix_transpose", "max", "maximum", "mean", "meshgrid",
    "min", "minimum", "moveaxis", "multiply", "nan", "nanargmax", "nanargmin", "nanmax", "nanmean",
    "nanmin", "nanprod", "nanstd", "nansum", "nanvar", "negative", "newaxis", "nextafter", "nn",
    "no_grad", "nonzero", "not_equal", "ones", "ones_like", "optim", "pad", "permute_dims", "pi",
    "positive", "pow", "prod", "random", "real", "reciprocal", "remainder", "repeat", "reshape",
    "result_type", "roll", "round", "save", "searchsorted", "sign", "signbit", "sin", "sinh",
    "sort", "sparse", "sqrt", "square", "squeeze", "stack", "std", "subtract", "sum", "take",
    "take_along_axis", "tan", "tanh", "tensordot", "tile", "top_k", "tril", "triu", "trunc",
    "uint16", "uint32", "uint64", "uint8", "unique_all", "unique_counts", "unique_inverse",
    "unique_values", "unstack", "value_and_grad", "var", "vecdot", "vjp", "where", "zeros",
    "zeros_like",
]
# fmt: on

__array_api_version__ = "2025.12"
newaxis = None

_methods.attach()
_unpickle = _methods.unpickle


def __getattr__(name: str) -> _Module:
    """`gridstride.torch` imports PyTorch, and so is imported only when it is used."""
    if name == "torch":
        return _importlib.import_module(".torch", __name__)
    raise AttributeError(f"module 'gridstride' has no attribute '{name}'")
