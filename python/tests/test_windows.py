"""Convolution and pooling, against sums over each offset of the kernel."""

import numpy as np
import pytest
from support import host, same, strided

import gridstride as gs
from gridstride import nn


def offsets(x, kernel, stride, padding, dilation, filler=0.0):
    """For each place in the kernel, what every window has there."""
    x = np.pad(x, [(0, 0)] * 2 + [(it, it) for it in padding], constant_values=filler)
    counts = (np.array(x.shape[2:]) - (np.array(kernel) - 1) * dilation - 1) // stride + 1
    for place in np.ndindex(*kernel):
        starts = np.array(place) * dilation
        yield place, x[..., *map(slice, starts, starts + (counts - 1) * stride + 1, stride)]


def convolved(x, weight, stride, padding, dilation, groups):
    total = 0
    for place, part in offsets(x, weight.shape[2:], stride, padding, dilation):
        matrices = weight[..., *place].reshape(groups, -1, weight.shape[1])
        product = matrices @ part.reshape(len(x), groups, weight.shape[1], -1)
        total = total + product.reshape(len(x), -1, *part.shape[2:])
    return total


def check_convolution(rng, device, shape, outputs, kernel, **options):
    """Both gradients are transposes of the convolution, and so is the transposed layer."""
    (x, ours), rank = strided(rng, shape, "float64", device), len(kernel)
    weight, own = strided(rng, (outputs, shape[1] // options["groups"], *kernel), "float64", device)
    expected = convolved(x, weight, **options)
    y, pull_back = gs.vjp(lambda *it: getattr(nn, f"conv{rank}d")(*it, **options), ours, own)
    same(y, expected, atol=1e-11, ulps=100)
    upstream, other_x, other_weight = (rng.normal(size=it.shape) for it in (expected, x, weight))
    of_x, of_weight = pull_back(given := gs.asarray(upstream, device=device))
    for gradient, other, moved in [
        (of_x, other_x, convolved(other_x, weight, **options)),
        (of_weight, other_weight, convolved(x, other_weight, **options)),
    ]:
        assert np.sum(host(gradient) * other) == pytest.approx(np.sum(moved * upstream), abs=1e-7)
    spans = (np.array(kernel) - 1) * options["dilation"] + 1
    extra = (np.array(shape[2:]) + 2 * options["padding"] - spans) % options["stride"]
    transposed = getattr(nn, f"conv_transpose{rank}d")(given, own, output_padding=extra, **options)
    same(transposed, host(of_x))


@pytest.mark.parametrize("seed", range(12))
def test_depthwise_convolutions_on_a_cpu(seed):
    rng, rank = np.random.default_rng(seed), seed % 3 + 1
    kernel, stride, dilation, padding = rng.integers(1, 4, (4, rank))
    stride[-1] = seed % 2 + 1
    space = (kernel - 1) * dilation + rng.integers(1, 30 // rank, rank)
    items, groups, outputs = rng.integers(1, 5, 3)
    options = {"stride": stride, "padding": padding - 1, "dilation": dilation, "groups": groups}
    check_convolution(rng, "cpu", (items, groups, *space), groups * outputs, kernel, **options)


@pytest.mark.parametrize("seed", range(18))
def test_random_convolutions(device, seed):
    rng, rank = np.random.default_rng(seed), seed % 3 + 1
    kernel, stride, dilation, padding = rng.integers(1, 4, (4, rank))
    space = np.maximum((kernel - 1) * dilation + 3 - 2 * padding, 1) + rng.integers(
        0, 7 - 2 * rank, rank
    )
    items, groups, inputs, outputs = rng.integers(1, 3 + (device != "sim"), 4)
    options = {"stride": stride, "padding": padding - 1, "dilation": dilation, "groups": groups}
    check_convolution(
        rng, device, (items, groups * inputs, *space), groups * outputs, kernel, **options
    )


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [((1, 64, 9001), (9,)), ((2, 64, 61, 70), (3, 5)), ((7, 64, 25, 27), (4, 4))],
)
def test_convolutions_that_go_in_parts(fast_device, shape, kernel):
    ones = np.ones(len(kernel), int)
    options = {"stride": ones + (len(shape) == 3), "padding": ones, "dilation": ones, "groups": 2}
    check_convolution(np.random.default_rng(1), fast_device, shape, 4, kernel, **options)


@pytest.mark.parametrize("seed", range(9))
def test_random_poolings(device, seed):
    rng, rank = np.random.default_rng(seed), seed % 3 + 1
    kernel, stride = rng.integers(1, 4, (2, rank))
    x, ours = strided(rng, (2, 2, *(kernel + rng.integers(0, 4, rank))), "float32", device)
    options = {"kernel_size": kernel, "stride": stride, "padding": kernel // 2}
    windows = [it for _, it in offsets(x, kernel, stride, kernel // 2, 1, np.nan)]
    greatest, places = getattr(nn, f"max_pool{rank}d")(ours, return_indices=True, **options)
    same(greatest, np.nanmax(windows, axis=0))
    found = np.take_along_axis(x.reshape(2, 2, -1), host(places).reshape(2, 2, -1), 2)
    same(greatest, found.reshape(greatest.shape))
    means = getattr(nn, f"avg_pool{rank}d")(ours, count_include_pad=False, **options)
    same(means, np.nanmean(windows, axis=0), atol=1e-6)


def test_a_max_pool_passes_nan_on_and_gives_a_tie_to_the_first(device):
    x = gs.asarray([[1, 1, -np.inf, -np.inf, 2, np.nan]], device=device)
    same(nn.max_pool1d(x, 2), [[1, -np.inf, np.nan]])
    same(gs.grad(lambda x: gs.sum(nn.max_pool1d(x, 2)))(x), [[1.0, 0, 1, 0, 0, 1]])


@pytest.mark.parametrize("dtype", [gs.float16, gs.bfloat16])
def test_sums_of_halves_do_not_stall(fast_device, dtype):
    x, weight = (gs.ones((1, 1, it), dtype=dtype, device=fast_device) for it in (8191, 4096))
    y, pull_back = gs.vjp(nn.conv1d, x, weight)
    of_x, of_weight = pull_back(gs.ones_like(y))
    assert [(it.dtype, float(gs.max(it))) for it in (y, of_x, of_weight)] == [(dtype, 4096)] * 3
    assert nn.avg_pool1d(x * 256, 4096).tolist() == [[[256]]]


def test_empty_batches_and_channels(device):
    x, weight = gs.ones((0, 2, 5), device=device), gs.ones((3, 2, 2), device=device)
    same(gs.grad(lambda it: gs.sum(nn.conv1d(x, it)))(weight), np.zeros((3, 2, 2)))
    assert nn.max_pool1d(x, 2).shape == nn.avg_pool1d(x, 2).shape == (0, 2, 2)
    none, bias = gs.ones((1, 0, 3), device=device), gs.arange(3.0, device=device)
    same(nn.conv1d(none, weight[:, :0], bias), [[[0.0, 0], [1, 1], [2, 2]]])


def test_what_does_not_fit_names_the_operator_and_both_shapes():
    x, weight = gs.ones((1, 4, 5, 5)), gs.ones((6, 4, 3, 3))
    both = r"\(1, 4, 5, 5\) does not fit a weight of shape \(6, 4, 3, 3\)"
    for call, message in [
        (lambda: nn.conv2d(x, weight, groups=2), f"conv2d: .* {both} in 2 groups: the channels"),
        (lambda: nn.conv2d(x, weight, groups=4), f"conv2d: .* {both} in 4 groups: the groups"),
        (lambda: nn.conv2d(x, weight, groups=0), f"conv2d: .* {both} in 0 groups"),
        (lambda: nn.conv2d(x, weight, dilation=3), f"conv2d: .* {both}: the kernel is larger"),
        (lambda: nn.conv_transpose2d(x, weight), f"conv_transpose2d: .* {both}: the channels"),
        (lambda: nn.conv1d(x, weight), r"conv1d: .* \(1, 4, 5, 5\) .* \(6, 4, 3, 3\)"),
        (lambda: nn.conv2d(x[0, 0], weight), r"conv2d: .* \(5, 5\) does not fit .* \(6, 4, 3, 3\)"),
        (lambda: nn.conv2d(x, weight, gs.ones(4)), r"conv2d: a bias of shape \(4,\) .* \(6, 4, "),
        (lambda: nn.conv2d(x, weight, stride=0), "conv2d: the stride is"),
        (lambda: nn.conv2d(x, weight, stride=(1, 1, 1)), "needs one size or 2"),
        (lambda: nn.conv2d(x, weight, padding=-1), "-1 is not a size"),
        (lambda: nn.conv2d(x, weight, padding=2**62), "from 0 to 2\\^30"),
        (lambda: nn.conv2d(x, weight, stride=2, padding="same"), "needs a stride of 1"),
        (lambda: nn.conv_transpose2d(x, weight[:4], padding=4), "would be empty"),
        (lambda: nn.conv_transpose2d(x, weight[:4], output_padding=1), "not below the stride"),
        (lambda: nn.max_pool2d(x, 6), r"max_pool2d: .* \(1, 4, 5, 5\) .* kernel of shape \(6, 6\)"),
        (lambda: nn.avg_pool1d(x, 2), r"avg_pool1d: .* \(1, 4, 5, 5\) .* kernel of shape \(2,\)"),
        (lambda: nn.max_pool2d(x, 2, padding=2), "more than half"),
        (lambda: nn.avg_pool2d(x, 2, divisor_override=0), "the divisor is 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
