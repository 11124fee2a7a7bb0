"""The kernels that work on rows, in each dtype and for each way that threads share a row."""

import math

import numpy as np
import pytest
from support import host, same

import gridstride as gs
from gridstride import nn

EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-21, "float64": 2.0**-50}
SHAPES = [(70, 1), (37, 3), (9, 24), (5, 100), (3, 257), (2, 1096), (2, 2050)]
# Around the longest that the kernels hold.
LONG = [(3, 4096), (2, 8194), (2, 16384), (2, 16392), (2, 32768), (2, 50257), (1, 70000)]


def wide(x):
    return host(x.astype(gs.float64))


def close(found, expected, dtype):
    assert (found.dtype.name, found.shape) == (dtype, expected.shape)
    slack = 2 * EPSILON[dtype]
    atol = slack * abs(expected).max() + (2.0**-24 if dtype == "float16" else 0)
    np.testing.assert_allclose(wide(found), expected, rtol=slack, atol=atol)


def column_sums(x):
    """Exact ones. NumPy's drift, since it adds the rows one by one."""
    return np.array([math.fsum(it) for it in x.T])


def log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


@pytest.fixture(params=EPSILON)
def dtype(request):
    return request.param


@pytest.fixture
def batches(device, dtype):
    """Matrices, each with a gradient for a result, and the same in double precision."""
    rng = np.random.default_rng(2)
    for_all = SHAPES if device == "sim" else SHAPES + LONG + [(3000, 40)]
    drawn = [gs.asarray(rng.normal(1, 2, (2, *it)), dtype=dtype, device=device) for it in for_all]
    return [(*it, *wide(it)) for it in drawn]


def test_softmax(batches, dtype):
    for x, g, xs, grads in batches:
        y, pull_back = gs.vjp(nn.softmax, x)
        close(y, p := np.exp(log_softmax(xs)), dtype)
        close(pull_back(g)[0], p * (grads - (p * grads).sum(-1, keepdims=True)), dtype)
        y, pull_back = gs.vjp(nn.log_softmax, x)
        close(y, log_softmax(xs), dtype)
        close(pull_back(g)[0], grads - np.exp(wide(y)) * grads.sum(-1, keepdims=True), dtype)


def test_cross_entropy(batches, dtype):
    for x, g, xs, grads in batches:
        classes = (np.arange(len(xs)) * 7919 - 1) % xs.shape[1]
        is_target, counts = np.arange(xs.shape[1]) == classes[:, None], np.arange(len(xs)) != 1
        targets = np.where(counts, classes, -100)
        y, pull_back = gs.vjp(lambda x, it=targets: nn.cross_entropy(x, it, reduction="none"), x)
        close(y, -log_softmax(xs)[is_target] * counts, dtype)
        expected = (np.exp(log_softmax(xs)) - is_target) * (grads[:, 0] * counts)[:, None]
        close(pull_back(g[:, 0])[0], expected, dtype)


@pytest.mark.parametrize("is_centred", [True, False])
def test_norms(batches, dtype, is_centred):
    def norm(x, w, b):
        return (
            nn.layer_norm(x, w.shape, w, b, 0.1) if is_centred else nn.rms_norm(x, w.shape, w, 0.1)
        )

    def mean(x):
        return x.mean(-1, keepdims=True)

    for x, g, xs, grads in batches:
        y, pull_back = gs.vjp(norm, x, x[0], g[0])
        gaps = xs - mean(xs) * is_centred
        unit = gaps * (scale := (mean(gaps**2) + 0.1) ** -0.5)
        close(y, unit * xs[0] + grads[0] * is_centred, dtype)
        weighted = grads * xs[0]
        of_x = (weighted - mean(weighted) * is_centred - unit * mean(weighted * unit)) * scale
        expected = [of_x, column_sums(grads * unit), column_sums(grads) * is_centred]
        for found, wanted in zip(pull_back(g), expected, strict=True):
            close(found, wanted, dtype)


def test_masked_scores_get_nothing(device, dtype):
    x = gs.asarray([-np.inf] * 4094 + [0, np.log(3)], dtype=dtype, device=device)
    close(y := nn.softmax(x), np.r_[np.zeros(4094), 0.25, 0.75], dtype)
    assert not gs.any(y[:4094])
    slopes = gs.grad(lambda x: nn.cross_entropy(x, 4094))(x)
    close(slopes, np.r_[np.zeros(4094), -0.75, 0.75], dtype)


def test_a_long_row_may_start_with_nothing_but_masked_scores(device):
    x = gs.asarray(np.r_[np.full(16390, -np.inf), 1e9, 1e9], device=device)
    same(nn.cross_entropy(x, 16391), np.log(2), ulps=1)


def test_rows_of_huge_numbers_are_normalised(device):
    x = gs.asarray([[3e38, -3e38], [3e38, 3e38], [1, 3]], dtype=gs.float32, device=device)
    same(nn.layer_norm(x, 2, eps=1e-20), np.float32([[1, -1], [0, 0], [-1, 1]]), ulps=2)


def test_a_rows_bits_do_not_depend_on_where_it_lies(device):
    flat = gs.asarray(np.random.default_rng(3).normal(size=65), dtype=gs.float16, device=device)
    for function in (nn.softmax, lambda x: nn.layer_norm(x, 64, x)):
        same(function(flat[1:]), host(function(flat[1:].copy())))


def test_other_axes_and_empty_batches(device):
    xs = np.random.default_rng(4).normal(size=(2, 3, 4))
    x = gs.asarray(xs, device=device)
    close(nn.log_softmax(x, 1), log_softmax(xs.swapaxes(1, 2)).swapaxes(1, 2), "float64")
    close(nn.log_softmax(x.mT, 1), log_softmax(xs).swapaxes(1, 2), "float64")
    for empty in (x[:0, 0], x[0, :, :0]):
        for function in (nn.softmax, lambda x: nn.layer_norm(x, x.shape[-1])):
            assert gs.grad(lambda x, f=function: gs.sum(f(x)))(empty).shape == empty.shape
    assert gs.isnan(nn.cross_entropy(x[:0, 0], np.zeros(0, int)))


def test_activations_stay_finite_far_out():
    x = gs.asarray([-1e4, -90, 90, 1e4], dtype=gs.float32)
    for name in ["sigmoid", "logsigmoid", "elu", "gelu", "silu", "softplus", "mish"]:
        value, slopes = gs.value_and_grad(lambda x, name=name: gs.sum(getattr(nn, name)(x)))(x)
        assert gs.isfinite(value) and gs.all(gs.isfinite(slopes)), name


@pytest.mark.parametrize("target", [3, -1])
@pytest.mark.parametrize("loss", [nn.cross_entropy, nn.nll_loss])
def test_a_target_that_is_no_class_is_an_error(loss, target, device):
    x = gs.zeros((2, 3), device=device)
    with pytest.raises(ValueError, match="neither a class nor ignored"):
        float(loss(x, [0, target]))
    assert float(loss(x, [0, -100])) >= 0


def test_shapes_that_do_not_fit_are_named():
    x = gs.zeros((2, 3))
    for text, mistake in [
        (r"linear: .* \(2, 3\) .* \(3, 2\)", lambda: nn.linear(x, x.T)),
        (r"linear: a bias of shape \(3,\)", lambda: nn.linear(x, x, x[0])),
        (r"layer_norm: .* \(2, 3\) .* \(2,\)", lambda: nn.layer_norm(x, 2)),
        (r"rms_norm: the weight has shape \(2,\)", lambda: nn.rms_norm(x, 3, x[:, 0])),
        (r"cross_entropy: .* \(2,\), not \(3,\)", lambda: nn.cross_entropy(x, [0, 0, 0])),
        (r"mse_loss: .* \(2, 1\), .* \(2,\)", lambda: nn.mse_loss(x[:, :1], x[:, 0])),
        ("softmax: axis 2", lambda: nn.softmax(x, 2)),
    ]:
        with pytest.raises(ValueError, match=text):
            mistake()
