"""Everything in the table of gradients, against central differences."""

import inspect

import numpy as np
import pytest
from differentiable import CASES, CONSTANT
from support import host

import gridstride as gs


def arguments(case, device, dtype):
    rng = np.random.default_rng(1)

    def draw(shape):
        parts = rng.uniform(*case.within, (2, *shape))
        return parts[0] + 1j * parts[1] if dtype.startswith("complex") else parts[0]

    return [gs.asarray(draw(it), dtype=dtype, device=device) for it in case.shapes]


@pytest.mark.parametrize("case", CASES, ids=lambda it: it.name)
def test_gradients_of_both_orders(case, device):
    # The simulator moves each argument in one random direction.
    options = {"order": case.order, "probes": 1 if device == "sim" else 64}
    for dtype in ["float64", "complex128"][: 1 + (case.is_complex and device != "sim")]:
        gs.check_gradients(case.function, *arguments(case, device, dtype), **options)


@pytest.mark.parametrize("case", CASES, ids=lambda it: it.name)
def test_gradients_in_single_precision_are_those_in_double(case):
    def gradients(dtype):
        results, pull_back = gs.vjp(case.function, *arguments(case, "cpu", dtype))
        is_tree = not isinstance(results, gs.Array)
        seeds = [gs.ones_like(it) for it in results] if is_tree else gs.ones_like(results)
        return pull_back(seeds)

    for narrow, wide in zip(gradients("float32"), gradients("float64"), strict=True):
        assert narrow.dtype == gs.float32
        np.testing.assert_allclose(host(narrow), host(wide), rtol=2e-3, atol=2e-4)


def test_the_table_has_every_function():
    about_gradients = {"check_gradients", "grad", "is_grad_enabled", "value_and_grad", "vjp"}
    functions = {
        name
        for module in (gs, gs.linalg, gs.fft, gs.nn)
        for name in module.__all__
        if inspect.isroutine(getattr(module, name)) and not name.startswith("_")
    }
    listed = {it.name.split()[0] for it in CASES} | set(CONSTANT.split()) | about_gradients
    assert functions - listed == set()


def test_the_checker_finds_wrong_gradients():
    x = gs.asarray([[0.5, 1.0, 2.0]])
    crooked = gs.custom_function(
        lambda x: (x * x, x), lambda x, g: g * x * gs.asarray([2, 2, 2.001])
    )
    with pytest.raises(RuntimeError, match=r"order 1 .* argument 0 at element \(0, 2\)"):
        gs.check_gradients(crooked, x)
    with pytest.raises(RuntimeError, match="in a random direction"):
        gs.check_gradients(crooked, x, probes=1)
    flat = gs.custom_function(lambda x: (x * x, x), lambda x, g: 2 * g * x.detach())
    gs.check_gradients(flat, x)
    with pytest.raises(RuntimeError, match="order 2"):
        gs.check_gradients(flat, x, order=2)
    unconjugated = gs.custom_function(lambda x: (x * x, x), lambda x, g: 2 * g * x)
    with pytest.raises(RuntimeError, match="order 1"):
        gs.check_gradients(unconjugated, x * 1j)
    with pytest.raises(TypeError, match="need float64"):
        gs.check_gradients(gs.sin, x.astype(gs.float32))


def random_program(seed):
    """Takes views of arrays, writes through them and computes with them, the same in each call."""

    def program(x):
        rng, pool = np.random.default_rng(seed), [x * 1, gs.zeros((3, 3), device=x.device)]

        def part(array):
            view = array[:: rng.choice([1, -1])]
            return view.T if rng.random() < 0.5 else view

        for _ in range(8):
            a, b = (part(pool[it]) for it in rng.integers(len(pool), size=2))
            key = [np.s_[1], np.s_[:, ::2], rng.integers(3, size=4), rng.random((3, 3)) < 0.5]
            key = key[rng.integers(len(key))]
            # What a gradient needs is a copy, since any array of the pool may be written later.
            match rng.integers(5):
                case 0:
                    a[key] = b[key]
                case 1:
                    a[key] += gs.sin(b[key].copy())
                case 2:
                    a *= gs.tanh(b).copy()
                case 3:
                    pool.append(gs.fuse(lambda a, b: a * b[0] - 1)(a.copy(), b.copy()))
                case 4:
                    pool.append(a + gs.mean(b, axis=int(rng.integers(2)), keepdims=True))
        return pool

    return program


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_with_views_and_writes(seed):
    x = gs.asarray(np.random.default_rng(seed).uniform(-1, 1, (3, 3)))
    gs.check_gradients(random_program(seed), x, order=2, probes=2)
