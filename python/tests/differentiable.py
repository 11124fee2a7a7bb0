"""The table of everything that has a gradient: a function, and the shapes of its arguments."""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

import gridstride as gs
from gridstride import fft, linalg, nn, sparse


@dataclass
class Case:
    name: str
    function: object
    shapes: tuple
    # The arguments are drawn from this range, as are their imaginary parts if they may have any.
    within: tuple = (-1.0, 1.0)
    is_complex: bool = True
    order: int = 2


CASES = []


def case(name, function, *shapes, **options):
    CASES.append(Case(name, function, shapes, **options))


def real(name, function, *shapes, **options):
    case(name, function, *shapes, is_complex=False, **options)


def on(x, values):
    return gs.asarray(values, device=x.device)


POSITIVE = (0.2, 0.9)
ANALYTIC = """abs acos asin asinh atan atanh conj cos cosh exp expm1 imag log log10 log1p log2
    negative positive real reciprocal sign sin sinh sqrt square tan tanh"""
for name in ANALYTIC.split():
    case(name, getattr(gs, name), (3,), within=POSITIVE)
case("acosh", gs.acosh, (3,), within=(1.2, 3))
real("erf", gs.erf, (3,))
for name in ["add", "subtract", "multiply", "divide", "pow"]:
    case(name, binary := getattr(gs, name), (2, 1), (3,), within=POSITIVE)
    case(f"{name} numbers", lambda x, f=binary: f(x, 3) * f(1.5, x), (2,), within=POSITIVE)
for name in ["atan2", "copysign", "hypot", "logaddexp", "maximum", "minimum", "remainder"]:
    real(name, getattr(gs, name), (2, 1), (3,))
real("nextafter", lambda x: gs.nextafter(x, 5), (2,))
real("pow integers", lambda x: x ** on(x, np.arange(4, dtype="uint8")), (4,))
case("where", lambda x, y: gs.where(on(x, [True, False, True]), x, y), (3,), (2, 1))
real("clip", lambda x, low: gs.clip(x, low - 1, 0.5), (2, 3), (3,))
real("astype", lambda x: gs.astype(x, gs.complex128) * (1 + 2j), (3,))
case("asarray", lambda x, y: gs.asarray([x, y], copy=True).to_device("cpu"), (2,), (2,))

for name in [
    "sum",
    "prod",
    "mean",
    "var",
    "std",
    "nansum",
    "nanprod",
    "nanmean",
    "nanvar",
    "nanstd",
]:
    case(name, partial(getattr(gs, name), axis=(0, 2)), (2, 2, 2))
for name in ["min", "max", "nanmin", "nanmax", "logsumexp"]:
    real(name, partial(getattr(gs, name), axis=1), (2, 3))
for name in ["nansum", "nanprod", "nanmean", "nanvar", "nanstd", "nanmin", "nanmax"]:
    skipping = getattr(gs, name)
    real(f"{name} of NaN", lambda x, f=skipping: f(x + on(x, [0, 0, np.nan, 0])), (4,))
case("sum kept", lambda x: gs.sum(x, axis=0, keepdims=True) * gs.sum(x), (2, 3))
real(
    "prod at zeros",
    lambda x: gs.prod(x + on(x, [[0, 2, 3], [0, 0, 2]]), axis=1),
    (2, 3),
    within=(0, 0),
)
case("cumulative_sum", partial(gs.cumulative_sum, axis=0, include_initial=True), (3, 2))
case("cumulative_prod", partial(gs.cumulative_prod, axis=1), (2, 4))
case("diff", lambda x: gs.diff(x, n=2, prepend=1, append=x[0]), (4,))
case(
    "associative_scan",
    lambda a, b: gs.associative_scan(lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), (a, b)),
    (6,),
    (6,),
)
real("bincount", lambda w: gs.bincount(on(w, [2, 0, 2]), w), (3,))
real("histogram", lambda w: gs.histogram(on(w, [0.1, 5, 0.2]), 2, range=(0, 1), weights=w)[0], (3,))

case("asarray lists", lambda x: gs.asarray([[1, 0], [0, x]]) * [2.0, x], ())
case("full", lambda x: gs.full(2, x, device=x.device), ())
case("full_like", lambda x: gs.full_like(x, x[0]), (2,))
real("vector_norm at zeros", lambda x: linalg.vector_norm(x + on(x, [0, 1])), (2,), within=(0, 0))

case("reshape", lambda x: (gs.reshape(x, (3, 2)), gs.reshape(x.T, -1)), (2, 3))
case("permute_dims", lambda x: gs.permute_dims(x, (2, 0, 1)), (2, 1, 3))
case("matrix_transpose", lambda x: gs.matrix_transpose(x) * x.mT, (2, 3))
case("moveaxis", lambda x: gs.moveaxis(x, 0, -1), (2, 2, 2))
case("expand_dims", lambda x: gs.expand_dims(x, 1), (2, 2))
case("squeeze", lambda x: gs.squeeze(x, 1), (2, 1))
case("flip", lambda x: gs.flip(x, axis=1) * x, (2, 3))
case("broadcast_to", lambda x: gs.broadcast_to(x[::-1], (2, 2, 3))[:, :, 1:], (2, 1))
case("broadcast_arrays", gs.broadcast_arrays, (2, 1), (3,))
case("meshgrid", gs.meshgrid, (2,), (3,))
case("unstack", lambda x: [it * it for it in gs.unstack(x, axis=1)], (2, 3))
case("concat", lambda x, y: gs.concat([x, y, x], axis=1), (2, 1), (2, 2))
case("stack", lambda x, y: gs.stack([x, y], axis=1), (2,), (2,))
case("tile", lambda x: gs.tile(x, (2, 2)), (3,))
case("repeat", lambda x: (gs.repeat(x, 2), gs.repeat(x, on(x, [2, 0, 1]))), (3,))
case("roll", lambda x: gs.roll(x, 1, axis=1), (2, 3))
case("pad", lambda x: (gs.pad(x, 1), gs.pad(x, (3, 1), "reflect")), (2, 2))
case("tril", gs.tril, (3, 2))
case("triu", gs.triu, (2, 3))
case("take", lambda x: gs.take(x, on(x, [1, 1, -1, 0]), axis=0) ** 2, (3, 2))
case("take_along_axis", lambda x: gs.take_along_axis(x, on(x, [[2, 2], [0, 1]])), (2, 3))
case("index slices", lambda x: x[1:, ::-2] * x[0, None, :2], (3, 4))
case("index arrays", lambda x: x.T[::-1][on(x, [[0], [2]]), on(x, [1, 1, 0])] ** 2, (2, 3))
case("index mask", lambda x: x[:, on(x, [True, False, True])] ** 2, (2, 3))
case("index broadcast", lambda x: gs.broadcast_to(x, (2, 2))[on(x, [True, True])], (2,))
case("index nothing", lambda x: (x[:0], x[on(x, [False, False])], x[1:]), (2,))
case("sort", gs.sort, (2, 3))
real("top_k", lambda x: gs.top_k(x, 2), (2, 3))
real("unique_values", gs.unique_values, (3,))
for name in ["unique_counts", "unique_inverse", "unique_all"]:
    real(name, getattr(gs, name), (3,))


def written(write):
    def function(x, y):
        out = x * 1
        write(out, y)
        return out * out

    return function


def setter(index):
    return written(lambda out, y: operator.setitem(out, index, y))


def recurrence(x):
    out = gs.zeros((4, 2), dtype=x.dtype, device=x.device)
    last = out[3]
    for k in range(3):
        out[k + 1] = gs.sin(out[k].copy() + x[k])
    return out, last


case("assign slice", setter(np.s_[::-1, 1]), (2, 3), (2,))
case("assign broadcast", setter(...), (2, 3), (1, 1, 3))
case("assign repeats", setter(([1, 0, 1], slice(1, None))), (2, 3), (3, 2))
case("assign mask", setter(np.array([True, False, True])), (3,), ())
case("assign number", written(lambda out, y: operator.setitem(out, abs(y) > 0.6, 2)), (5,), (5,))
case("assign to zeros", recurrence, (3, 2))
case("assign overlap", written(lambda out, y: operator.setitem(out, np.s_[1:], out[:-1])), (3,), ())
for update in [operator.iadd, operator.imul, operator.itruediv, operator.ipow]:
    function = written(lambda out, y, update=update: update(out.T[1:], y))
    case(f"update {update.__name__}", function, (2, 3), (2,), within=POSITIVE)
case("update itself", written(lambda out, y: operator.imul(out, out.T)), (2, 2), ())
case("update matmul", written(operator.imatmul), (2, 2), (2, 2))

for shapes in [
    ((2, 3), (3, 2)),
    ((3,), (3,)),
    ((2, 1, 2), (2,)),
    ((2,), (2, 2, 1)),
    ((2, 2, 2), (2, 3)),
]:
    case(f"matmul {shapes}", gs.matmul, *shapes)
case("matmul stacks", lambda x, y: x.mT @ y.mT, (2, 1, 2, 2), (2, 3, 2))
case("vecdot", gs.vecdot, (2, 3), (3,))
case("tensordot", partial(gs.tensordot, axes=([0], [1])), (2, 3), (2, 2))
case("einsum", partial(gs.einsum, "iij,jk,k->ik"), (2, 2, 2), (2, 2), (2,))
case("outer", linalg.outer, (2,), (3,))
case("cross", linalg.cross, (3,), (2, 3))
case("diagonal", partial(linalg.diagonal, offset=1), (2, 3))
case("trace", linalg.trace, (2, 2, 2))


def adjoint(x):
    return gs.conj(x).mT


def definite(x):
    return x @ adjoint(x) + gs.eye(x.shape[-1], device=x.device)


def moduli(results):
    """What does not depend on the phases of vectors."""
    return [abs(it) ** 2 for it in results]


def in_order(values, vectors=None):
    order = gs.argsort(gs.real(values) + 0.1 * gs.imag(values))
    return values[order] if vectors is None else (values[order], abs(vectors[:, order]) ** 2)


def rebuilt(x):
    u, values, vh = linalg.svd(x, full_matrices=False)
    return (u * gs.sqrt(values)) @ vh


for order in [1, 2, 3, 0.5, -1, np.inf]:
    case(f"vector_norm {order}", partial(linalg.vector_norm, axis=1, ord=order), (2, 3))
for order in ["fro", "nuc", 1, 2, -2, np.inf]:
    case(f"matrix_norm {order}", partial(linalg.matrix_norm, ord=order), (2, 3))
case("solve", lambda a, b: linalg.solve(definite(a) + a, b), (2, 2, 2), (2, 1))
case("solve vector", linalg.solve, (2, 2), (2,))
case("inv", linalg.inv, (2, 2))
case("det", linalg.det, (2, 2, 2))
case("det singular", linalg.det, (2, 2), within=(1, 1), order=1)
case("slogdet", linalg.slogdet, (2, 2))
case("matrix_power", lambda x: (linalg.matrix_power(x, 3), linalg.matrix_power(x, -2)), (2, 2))
case("cholesky", lambda x: linalg.cholesky(definite(x)), (3, 3))
case("cholesky upper", lambda x: linalg.cholesky(definite(x), upper=True), (2, 2, 2))
case("eigh", lambda x: moduli(linalg.eigh(x + adjoint(x))), (3, 3))
case("eigvalsh", lambda x: linalg.eigvalsh(x + adjoint(x)), (2, 2, 2))
case("eig", lambda x: in_order(*linalg.eig(x)), (3, 3))
case("eigvals", lambda x: in_order(linalg.eigvals(x)), (3, 3))
for shape in [(3, 2), (2, 3), (2, 2, 2)]:
    case(f"qr {shape}", lambda x: moduli(linalg.qr(x)), shape)
    case(f"svd {shape}", lambda x: moduli(linalg.svd(x, full_matrices=False)), shape)
    case(f"pinv {shape}", linalg.pinv, shape)
case("qr complete", lambda x: abs(linalg.qr(x, mode="complete").Q[:, :2]), (3, 2))
case("svd full", lambda x: abs(linalg.svd(x).U[:, :2]), (3, 2))
case("svd phases", rebuilt, (3, 2))
case("svdvals", linalg.svdvals, (2, 3))


def at_several_lengths(transform, x):
    return transform(x, n=5), transform(x, n=2, axis=0, norm="ortho"), transform(x, n=1)


for name in ["fft", "ifft", "irfft", "hfft", "rfft", "ihfft"]:
    function = partial(at_several_lengths, getattr(fft, name))
    case(name, function, (2, 3), is_complex=name not in ("rfft", "ihfft"))
for name in ["fftn", "ifftn", "irfftn", "rfftn"]:
    case(name, getattr(fft, name), (2, 3), is_complex=name != "rfftn")
case("fftshift", fft.fftshift, (3,))
case("ifftshift", fft.ifftshift, (3,))


def several(x, y, z):
    inner = gs.exp(x * y[0]) + z
    return inner, gs.sum(inner * x, axis=1) * gs.prod(inner, axis=1) * y[1, :2], y * y


case("fuse", gs.fuse(several), (2, 3), (2, 3), ())
real(
    "fuse extremes",
    gs.fuse(lambda x, y: gs.max(x * y, axis=0) / linalg.vector_norm(x * y, axis=0)),
    (3, 2),
    (2,),
)
case("checkpoint", lambda x, y: gs.checkpoint(lambda x: (gs.sin(x * y), x[0]))(x * x), (2,), (2,))
cube = gs.custom_function(lambda x: (x**3, x), lambda x, g: g * gs.conj(3 * x * x))
case("custom_function", cube, (3,))

ROWS, COLUMNS = [0, 2, 1, 1, 0, 2, 1], [0, 2, 1, 0, 1, 0, 1]


def matrix(values):
    return sparse.csr_array((values, (ROWS, COLUMNS)), shape=(3, 3))


def dominant(values):
    return matrix(values) + sparse.csr_array(4 * np.eye(3), device=values.device)


def hermitian(values):
    return dominant(values) + dominant(values).T.conj()


case("csr_array", lambda v: (matrix(v).toarray(), matrix(v).data), (7,))
case("csr_array rows", lambda v: sparse.csr_array((v, [1, 0, 1], [0, 0, 3])).toarray(), (3,))
case("csr_array dense", lambda x: sparse.csr_array(x).T.to_device("cpu").data, (2, 2))
case(
    "csr_array parts", lambda v: (matrix(v)[[2, 0, 2], 1:].toarray(), matrix(v).diagonal(-1)), (7,)
)
case(
    "csr_array sums",
    lambda v, c: ((matrix(v) * c - matrix(v).T / c).toarray(), matrix(v).sum(0)),
    (7,),
    (),
)
case("csr_array products", lambda v, x: (matrix(v) @ x, x[:, 0] @ matrix(v)), (7,), (3, 2))
case("csr_array sparse product", lambda v: (matrix(v) @ matrix(v * v).T).toarray(), (7,))
case(
    "sparse.solve",
    lambda v, b: sparse.solve(dominant(v), b, method="gmres", rtol=1e-14).x,
    (7,),
    (3, 2),
)
real(
    "sparse.solve a list",
    lambda v: on(v, sparse.solve(hermitian(v), [1, 2, 3], rtol=1e-14).x),
    (7,),
)
real("csr_array times NumPy's", lambda v: on(v, matrix(v) @ np.ones(3)), (7,))
case("sparse.cg", lambda v, b: sparse.linalg.cg(hermitian(v), b, rtol=1e-14)[0], (7,), (3,))
real(
    "sparse.solve_batch",
    lambda v, b: sparse.solve_batch(hermitian(v), b, [3], rtol=1e-14)[0].x,
    (7,),
    (3,),
)
real("ctc.loss", lambda x: gs.ctc.loss(x, [[1, 2], [2, 2]], [3, 4], [2, 2]), (4, 2, 3), order=1)
real(
    "ctc.loss mean",
    lambda x: gs.ctc.loss(x, [[1]], layout="NTC", reduction="mean", from_logits=False),
    (1, 3, 2),
    order=1,
)

ACTIVATIONS = """relu relu6 leaky_relu hardtanh sigmoid logsigmoid hardsigmoid hardswish elu selu
    gelu silu softplus mish glu"""
for name in ACTIVATIONS.split():
    real(name, getattr(nn, name), (6,), within=(-7, 7))
real("gelu tanh", partial(nn.gelu, approximate="tanh"), (4,), within=(-3, 3))
real("linear", nn.linear, (2, 1, 3), (2, 3), (2,))
for axis in [0, 1]:
    real(f"softmax {axis}", partial(nn.softmax, axis=axis), (2, 3))
    real(f"log_softmax {axis}", partial(nn.log_softmax, axis=axis), (2, 3))
real("layer_norm", lambda x, w, b: nn.layer_norm(x, (2, 2), w, b), (2, 2, 2), (2, 2), (2, 2))
real(
    "layer_norm plain",
    lambda x, b: (nn.layer_norm(x, 3), nn.layer_norm(x, 3, None, b)),
    (2, 3),
    (3,),
)
real("rms_norm", lambda x, w: nn.rms_norm(x, 3, w), (2, 3), (3,))
for reduction in ["none", "mean", "sum"]:
    function = partial(nn.cross_entropy, target=[2, -100, 0], reduction=reduction)
    real(f"cross_entropy {reduction}", function, (3, 3))
real(
    "cross_entropy weights",
    lambda x, w: nn.cross_entropy(x, [[1, 0]], w),
    (1, 2, 2),
    (2,),
    within=POSITIVE,
)
real(
    "cross_entropy smooth",
    lambda x, w: nn.cross_entropy(x, [1, -100], w, label_smoothing=0.2),
    (2, 2),
    (2,),
    within=POSITIVE,
)
real("cross_entropy soft", partial(nn.cross_entropy, label_smoothing=0.1), (2, 3), (2, 3), (3,))
real("nll_loss", lambda x: nn.nll_loss(x * x, [1, 0]), (2, 2))
for name in [
    "mse_loss",
    "l1_loss",
    "huber_loss",
    "smooth_l1_loss",
    "binary_cross_entropy_with_logits",
]:
    real(name, getattr(nn, name), (5,), (5,), within=(-2, 2))
real("group_norm", lambda x, w, b: nn.group_norm(x, 2, w, b), (2, 4, 2), (4,), (4,))
real("batch_norm", lambda x, w, b: nn.batch_norm(x, None, None, w, b, True), (3, 2, 2), (2,), (2,))
real(
    "batch_norm running",
    lambda x, w: nn.batch_norm(x, on(x, [0.5, 1]), on(x, [2.0, 3]), w),
    (3, 2),
    (2,),
)
real("embedding", partial(nn.embedding, [[2, 0], [2, 2]], padding_idx=1), (3, 2))
real("dropout", lambda x: nn.dropout(x * x, 0.4, generator=gs.random.default_rng(1)), (8,))
attend = nn.scaled_dot_product_attention
real("scaled_dot_product_attention", attend, (2, 2, 3), (1, 3, 3), (2, 3, 1), (2, 3))
real(
    "scaled_dot_product_attention masks",
    lambda q, k: attend(q, k, k, [[False, True], [True, True]], is_causal=True),
    (2, 2),
    (2, 2),
)
for rank, space, kernel in [(1, (7,), (3,)), (2, (4, 3), (2, 2)), (3, (2, 3, 2), (1, 2, 2))]:
    sliding = {"stride": 2, "padding": 1, "groups": 2, "dilation": 1 + (rank == 1)}
    function = partial(getattr(nn, f"conv{rank}d"), **sliding)
    real(f"conv{rank}d", function, (2, 2, *space), (2, 1, *kernel), (2,))
    function = partial(getattr(nn, f"conv_transpose{rank}d"), **sliding, output_padding=1)
    real(f"conv_transpose{rank}d", function, (1, 2, *space), (2, 1, *kernel), (2,))
    for name in [f"max_pool{rank}d", f"avg_pool{rank}d"]:
        function = partial(getattr(nn, name), kernel_size=2, stride=1, padding=1)
        real(name, lambda x, pool=function: pool(x) ** 2, (2, *space))


def recurrent(network, x, state, *weights):
    state = (state, state * state) if network is nn.lstm else state
    sets = [weights, [it[::-1] for it in weights]]
    y, last = network(x, sets, state, bidirectional=True, lengths=[2, 1])
    return (y, *last) if network is nn.lstm else (y, last)


for network, rows in [(nn.lstm, 8), (nn.gru, 6)]:
    shapes = (2, 2, 1), (2, 2, 2), (rows, 1), (rows, 2), (rows,), (rows,)
    real(network.__name__, partial(recurrent, network), *shapes)

# These give no floats, or only such as do not change when their arguments change a little.
CONSTANT = """all any arange argmax argmin argsort bitwise_and bitwise_invert bitwise_left_shift
    bitwise_or bitwise_right_shift bitwise_xor broadcast_shapes can_cast ceil count_nonzero empty
    empty_like equal eye fftfreq finfo floor floor_divide from_dlpack greater
    greater_equal iinfo isdtype isfinite isin isinf isnan less less_equal linspace load logical_and
    logical_not logical_or logical_xor matrix_rank nanargmax nanargmin nonzero not_equal ones
    ones_like result_type rfftfreq round save searchsorted signbit trunc zeros zeros_like
    load_library"""
