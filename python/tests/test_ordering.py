import numpy as np
import pytest
import scipy.stats
from support import DTYPES, host, same, sample, strided

import gridstride as gs

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize("dtype", DTYPES)
def test_sorts_and_sets(device, dtype):
    a, x = strided(np.random.default_rng(1), (3, 40, 5), dtype, device)
    same(gs.sort(x, axis=1), np.sort(a, axis=1))
    same(gs.argsort(x, axis=1), np.argsort(a, axis=1, stable=True))
    descending = (39 - np.argsort(a[:, ::-1], axis=1, stable=True))[:, ::-1]
    same(gs.argsort(x, axis=1, descending=True), descending)
    values, indices, inverse, counts = np.unique(a, True, True, True)
    for found, expected in zip(gs.unique_all(x), (values, indices, inverse, counts), strict=True):
        same(found, expected)
    same(gs.unique_values(x), values)
    same(gs.unique_counts(x).counts, counts)
    same(gs.isin(x, x[0, :2]), np.isin(a, a[0, :2]))
    if "complex" not in dtype:
        same(gs.top_k(x, 3, axis=1).indices, descending[:, :3])
        same(gs.top_k(x, 3, axis=1, largest=False).values, np.sort(a, axis=1)[:, :3])
        for side in ("left", "right"):
            same(
                gs.searchsorted(gs.sort(x[0, :, 0]), x, side=side),
                np.searchsorted(np.sort(a[0, :, 0]), a, side),
            )


def test_nans_and_zeros(device):
    def array(values):
        return gs.asarray(values, dtype=gs.float32, device=device)

    assert gs.argsort(array([2, -NAN, -INF, NAN, INF, -1])).tolist() == [2, 5, 0, 4, 1, 3]
    zeros = array([0.0, -0.0, -1, 0.0, -0.0])
    assert gs.argsort(zeros).tolist() == [2, 0, 1, 3, 4]
    assert gs.signbit(gs.sort(zeros)).tolist() == [True, False, True, False, True]
    values, counts = gs.unique_counts(array([4, NAN, -0.0, 4, NAN, 0.0]))
    same(values, np.float32([0, 4, NAN, NAN]))
    assert counts.tolist() == [2, 2, 1, 1]
    assert [it.shape for it in gs.unique_all(array([]))] == [(0,)] * 4


def test_counting(device):
    rng = np.random.default_rng(2)
    a, weights, indices = sample(rng, 500, "float64"), rng.random(500), rng.integers(0, 9, 500)
    x, w, i = (gs.asarray(it, device=device) for it in (a, weights, indices))
    same(gs.bincount(i, minlength=12), np.bincount(indices, minlength=12))
    same(gs.bincount(i, w), np.bincount(indices, weights), ulps=16)
    for options in (
        {},
        {"bins": 3, "range": (-1, 1)},
        {"bins": [-1, 0, 0.5, 9]},
        {"density": True},
    ):
        for ours, theirs in ((None, None), (w, weights)):
            pairs = zip(
                gs.histogram(x, weights=ours, **options),
                np.histogram(a, weights=theirs, **options),
                strict=True,
            )
            for found, expected in pairs:
                same(found, expected, ulps=1000)
    same(gs.histogram(i, 8)[0], np.histogram(indices, 8)[0])
    with pytest.raises(ValueError, match="-1 is negative"):
        gs.bincount(i - 1)
    with pytest.raises(ValueError, match="not finite"):
        gs.histogram(x / 0)


def test_random_arrays(device):
    def draw(device):
        rng = gs.random.default_rng(3)
        return [
            rng.uniform(-1, 3, 4000, device=device),
            rng.integers(-2, 3, 4000, dtype=gs.int8, device=device),
            rng.permutation(1000, device=device),
            rng.integers(0, 2**64, 4000, dtype=gs.uint64, device=device),
            rng.uniform(size=20000, dtype=gs.bfloat16, device=device).astype(gs.float32),
            rng.normal(5, 2, 4000, dtype=gs.float32, device=device),
        ]

    found = draw(device)
    for ours, theirs in zip(found, draw("cpu"), strict=True):
        same(ours, host(theirs), atol=1e-5 if ours is found[-1] else 0)
    uniform, small, order, words, halves, normal = map(host, found)
    assert scipy.stats.kstest(uniform, scipy.stats.uniform(-1, 4).cdf).pvalue > 0.01
    assert scipy.stats.kstest(words / 2**64, scipy.stats.uniform.cdf).pvalue > 0.01
    assert scipy.stats.kstest(normal, scipy.stats.norm(5, 2).cdf).pvalue > 0.01
    assert scipy.stats.chisquare(np.bincount(small + 2, minlength=5)).pvalue > 0.01
    assert sorted(order) == list(range(1000)) != list(order)
    assert 0.99 < halves.max() < 1


def test_members_that_no_dtype_holds_together(device):
    x = gs.asarray([2**53 + 1, -1, 5], device=device)
    members = gs.asarray([2**53, 2**53 + 1, 2**64 - 1], dtype=gs.uint64, device=device)
    assert gs.isin(x, members).tolist() == [True, False, False]
    assert gs.isin(members, x).tolist() == [False, True, False]


def test_complex_nans_come_last(device):
    x = gs.asarray([complex(NAN, 0), complex(1, NAN), 2, 1], device=device)
    assert gs.sort(x)[:2].tolist() == [1, 2]
