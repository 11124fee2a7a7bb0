"""The vision library, against plain loops."""

import numpy as np
import pytest
import vision_reference
from support import host, same

import gridstride as gs
from libraries import rust

# Whole, inside, empty, reversed, tiny, partly outside on each side, wholly outside, far larger.
BOXES = [
    [0, 0, 0, 7, 5],
    [1, 1.25, 0.75, 5.5, 4.25],
    [0, 3, 2, 3, 2],
    [1, 5, 4, 2, 1],
    [1, 2.125, 2.25, 2.25, 2.3125],
    [0, -3.5, -2.25, 2.5, 3],
    [1, 4.5, 2.75, 11, 9.5],
    [0, 20, 20, 24, 25],
    [1, -70, -90, 60, 80],
]
TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}


@pytest.fixture
def vision():
    return rust("vision")


def cases():
    """Names, inputs that half precision holds exactly, and attributes."""
    rng, rois = np.random.default_rng(1), np.array(BOXES, float)

    def noise(*shape):
        return rng.normal(size=shape).astype(np.float16).astype(float)

    for size, scale, samples, aligned in [
        ((2, 3), 1.0, -1, False),
        ((2, 2), 0.5, 2, True),
        ((1, 2), 1.0, 0, True),
    ]:
        options = {"output_size": size, "spatial_scale": scale}
        more = {"sampling_ratio": samples, "aligned": aligned}
        yield "roi_align", [noise(2, 11, 6, 8), rois], options | more
        yield "ps_roi_pool", [noise(2, 12, 6, 8), rois], options
    for size, groups, offsets in [
        ((2, 2), 2, None),
        ((4, 2), 2, (4, 2, 1)),
        ((2, 4), 1, (2, 2, 3)),
    ]:
        inputs = [noise(2, 8, 6, 8), rois] + ([noise(len(rois), *offsets)] if offsets else [])
        options = {"output_size": size, "spatial_scale": 0.75, "group_size": groups}
        yield "deformable_ps_roi_pool", inputs, options | {"sample_per_part": 2, "trans_std": 0.13}
    for values in [(1, 1, 1, 1, 0, True), (3, 2, 2, 2, 3, True), (3, 3, 1, 2, 2, False)]:
        names = ["kernel_size", "max_displacement", "stride1", "stride2", "pad_size", "is_multiply"]
        inputs = [noise(2, 3, 6, 7), noise(2, 3, 6, 7)]
        yield "correlation", inputs, dict(zip(names, values, strict=True))
    for shape, buckets in [((40,), 1), ((2, 3, 40), 7), ((2, 40), 300)]:
        h, s = rng.integers(buckets, size=40), rng.choice([-1.0, 1.0], 40)
        yield "count_sketch", [noise(*shape), h, s], {"out_dim": buckets}


def arrays(inputs, dtype, device):
    return [
        gs.asarray(it.astype(dtype if it.dtype.kind == "f" else "i"), device=device)
        for it in inputs
    ]


def close(found, expected, dtype):
    assert (found.dtype, found.shape) == (dtype, expected.shape)
    atol = TOLERANCES[dtype] * abs(expected).max()
    np.testing.assert_allclose(host(found.detach()), expected, rtol=0, atol=atol)


@pytest.mark.parametrize(("name", "inputs", "options"), list(cases()))
def test_values_and_gradients_in_each_dtype(vision, device, name, inputs, options):
    reference, operator = getattr(vision_reference, name), getattr(vision, name)
    expected, rng = reference(*inputs, **options), np.random.default_rng(2)
    weights = rng.normal(size=expected.shape).astype(np.float16).astype(float)
    varying = {"correlation": [0, 1], "deformable_ps_roi_pool": [0, 2]}.get(name, [0])
    varying, exact = [k for k in varying if k < len(inputs)], {}
    for dtype in ["float64", "float32", "float16"][:: 2 if device == "sim" else 1]:
        given = arrays(inputs, dtype, device)
        for k in varying:
            given[k].requires_grad = True
        found = operator(*given, **options)
        close(found, expected, dtype)
        found.backward(*arrays([weights], dtype, device))
        for k in varying:
            close(given[k].grad, exact.setdefault(k, host(given[k].grad)), dtype)

    for k in varying:
        direction = rng.normal(size=inputs[k].shape)
        moved = [
            [*inputs[:k], inputs[k] + it * direction, *inputs[k + 1 :]] for it in (1e-7, -1e-7)
        ]
        after, before = (reference(*it, **options) for it in moved)
        slope = np.sum((after - before) * weights) / 2e-7
        assert np.sum(exact[k] * direction) == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("name", ["roi_align", "ps_roi_pool", "deformable_ps_roi_pool"])
def test_a_gradient_of_halves_does_not_stall(vision, fast_device, name):
    x, rois = arrays([np.ones((1, 1, 2, 2)), np.zeros((5000, 5))], "float16", fast_device)
    gradient = gs.grad(lambda x: gs.sum(getattr(vision, name)(x, rois, output_size=1)))(x)
    assert host(gradient).sum(dtype=float) == pytest.approx(5000, rel=1e-3)


@pytest.mark.parametrize("name", ["roi_align", "ps_roi_pool", "deformable_ps_roi_pool"])
def test_wild_boxes_end_and_a_wrong_image_is_an_error(vision, device, name):
    operator, x = getattr(vision, name), gs.ones((2, 1, 4, 4), dtype=gs.float32, device=device)
    wild = [[0, -it, -it, it, it] for it in (1e9, 1e30, np.inf, np.nan)]
    assert host(operator(x, *arrays([np.array(wild)], "f", device), output_size=1)).size == 4
    for image in (-1, 2, np.nan):
        with pytest.raises(RuntimeError, match="names an image that is not there"):
            host(
                operator(
                    x, *arrays([np.array([[image, 0, 0, 1, 1.0]])], "f", device), output_size=1
                )
            )


def test_what_does_not_fit_is_refused(vision):
    x, rois, ones = gs.ones((1, 6, 4, 4)), gs.zeros((2, 5)), gs.ones(4)
    for call, message in [
        (lambda: vision.roi_align(x[0], rois, output_size=2), r"\(6, 4, 4\), but needs 4 axes"),
        (lambda: vision.roi_align(x, rois[:, :4], output_size=2), "not 4 numbers"),
        (lambda: vision.roi_align(x, rois, output_size=(2, 0)), "`output_size` is"),
        (lambda: vision.roi_align(x, rois, output_size=2**40), "too large"),
        (lambda: vision.ps_roi_pool(x, rois, output_size=2), "6 channels are no multiple of 4"),
        (lambda: vision.deformable_ps_roi_pool(x, rois, x, output_size=1), "needs 2 regions"),
        (lambda: vision.correlation(x, x[:, :3]), "but `b` has"),
        (lambda: vision.correlation(x, x, max_displacement=2), "no room"),
        (lambda: vision.correlation(x, x, kernel_size=2), "must be odd"),
        (lambda: vision.count_sketch(x, [0, 1], ones, out_dim=2), "but `h` has 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(RuntimeError, match="a value of `h` is not from 0"):
        vision.count_sketch(x, [0, 1, -1, 0], ones, out_dim=2)
    same(vision.count_sketch(ones, [0, 1, 1, 1], ones, out_dim=2), [1.0, 3])
