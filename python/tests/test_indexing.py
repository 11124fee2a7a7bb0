import numpy as np
import pytest
from support import most_elements, random_shape, same, sample, strided

import gridstride as gs


def random_key(rng, shape):
    key, axis, count = [], 0, rng.integers(4)
    while axis < len(shape) and rng.random() < 0.85:
        extent, kind = shape[axis], rng.integers(7)
        bound = [None, *range(-extent - 2, extent + 2)]
        item = [
            int(rng.integers(-extent, extent)),
            slice(rng.choice(bound), rng.choice(bound), rng.choice([None, 1, 2, -1, -3])),
            slice(None),
            rng.integers(-extent, extent, count),
            rng.integers(0, extent, (2, 1)).astype("uint8"),
            np.asarray(rng.random(shape[axis : axis + rng.integers(3)]) < 0.6),
            None,
        ][kind]
        key.append(item)
        axis += item.ndim if kind == 5 else item is not None
    if axis == len(shape) or rng.random() < 0.5:
        key.insert(rng.integers(len(key) + 1) if axis == len(shape) else len(key), ...)
    return tuple(key)


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
def test_random_keys_read_and_write_as_in_numpy(device, dtype):
    rng, checked = np.random.default_rng(1), 0
    for _ in range(250):
        a, x = strided(rng, rng.integers(1, 6, rng.integers(5)), dtype, device)
        key = random_key(rng, a.shape)
        ours = tuple(
            gs.asarray(it, device=device) if isinstance(it, np.ndarray) else it for it in key
        )
        try:
            expected = a[key]
        except IndexError:
            with pytest.raises(IndexError):
                x[ours]
            continue
        same(x[ours], expected)
        values = sample(rng, expected.shape[rng.integers(2) :], dtype)
        a[key] = values
        x[ours] = gs.asarray(values, device=device)
        same(x, a)
        checked += 1
    assert checked > 150


def test_the_last_of_repeated_indices_wins(device):
    indices = np.random.default_rng(2).integers(0, 40, 3000)
    a, x = np.zeros(50, int), gs.zeros(50, dtype=int, device=device)
    a[indices] = np.arange(3000)
    x[indices] = gs.arange(3000, device=device)
    same(x, a)


def test_assignment_may_use_its_own_elements(device):
    x = gs.asarray([2, 0, 1, 3], device=device)
    x[x] = x[::-1]
    assert x.tolist() == [1, 0, 3, 2]
    x[x > 1] = -1
    x[[0, 1]] += 10
    assert x.tolist() == [11, 10, -1, -1]


def test_a_bad_index_is_named_and_changes_nothing(device):
    x = gs.zeros((2, 3), device=device)
    for key in ([1, 3], gs.asarray([3], dtype=gs.uint64), 3):
        with pytest.raises(IndexError, match="3 is out of bounds for axis 1 with size 3"):
            x[:, key] = 1
    for key in (
        1.5,
        gs.ones(1),
        (0, 0, 0),
        (..., ...),
        gs.ones(3, dtype=bool),
        2**70,
        gs.asarray([2**64 - 1], dtype=gs.uint64),
    ):
        with pytest.raises(IndexError):
            x[key]
    assert not gs.any(x)


def test_reshape_is_a_view_where_numpys_is(device):
    rng = np.random.default_rng(3)
    for _ in range(200):
        a, x = strided(rng, rng.choice([1, 2, 3, 4, 6], rng.integers(5)), "int16", device)
        shape, rest = [], a.size
        while rest > 1:
            shape.append(int(rng.choice([it for it in range(1, rest + 1) if rest % it == 0])))
            rest //= shape[-1]
        same(gs.reshape(x, shape), a.reshape(shape))
        if np.shares_memory(a, a.reshape(shape)):
            gs.reshape(x, shape, copy=False)[...] = 7
            assert gs.all(x == 7)
        else:
            with pytest.raises(ValueError, match="needs a copy"):
                gs.reshape(x, shape, copy=False)


CALLS = {
    "concat": lambda xp, x: xp.concat([x, x[:, :1], xp.astype(x, xp.float64)], axis=1),
    "concat_flat": lambda xp, x: xp.concat([x, x[0]], axis=None),
    "stack": lambda xp, x: xp.stack([x, -x], axis=-1),
    "unstack": lambda xp, x: xp.unstack(x, axis=1)[2],
    "tile": lambda xp, x: xp.tile(x, (2, 1, 1, 3)),
    "repeat": lambda xp, x: xp.repeat(x, 3, axis=1),
    "repeat_each": lambda xp, x: xp.repeat(x, xp.abs(x[0, 0]), axis=2),
    "roll": lambda xp, x: xp.roll(x, (1, -7), axis=(0, 2)),
    "roll_flat": lambda xp, x: xp.roll(x, 5),
    "flip": lambda xp, x: xp.flip(x, axis=(0, -1)),
    "moveaxis": lambda xp, x: xp.moveaxis(x, (0, 1), (-1, 0)),
    "squeeze": lambda xp, x: xp.squeeze(xp.expand_dims(x, axis=(0, -1)), axis=0),
    "tril": lambda xp, x: xp.tril(x, k=-1) + xp.triu(x, k=2),
    "diagonal": lambda xp, x: xp.linalg.diagonal(x, offset=-1),
    "meshgrid": lambda xp, x: xp.stack(xp.meshgrid(x[0, 0], x[0, :, 0], x[:, 0, 0])),
    "take": lambda xp, x: xp.take(x, x[0, 0] % 4 - 2, axis=1),
    "take_along_axis": lambda xp, x: xp.take_along_axis(x, x[:1] % 5, axis=2),
    "nonzero": lambda xp, x: xp.stack(xp.nonzero(x > 0)),
    "eye": lambda xp, x: xp.eye(3, 5, k=1, dtype=xp.int8, device=x.device),
    "arange": lambda xp, x: xp.arange(10, -7, -3, device=x.device),
    "arange_floats": lambda xp, x: xp.arange(0.5, 3, 0.25, device=x.device),
    "linspace": lambda xp, x: xp.linspace(-1, 2 + 3j, 5, device=x.device),
    "pad": lambda xp, x: xp.pad(x, (1, 2), constant_values=7),
} | {
    f"pad_{mode}": lambda xp, x, mode=mode: xp.pad(x[:1], ((2, 1), (0, 0), (12, 7)), mode)
    for mode in ("edge", "reflect", "symmetric", "wrap")
}


@pytest.mark.parametrize("name", CALLS)
def test_manipulation(device, name):
    a, x = strided(np.random.default_rng(4), (3, 4, 5), "int32", device)
    same(CALLS[name](gs, x), CALLS[name](np, a))


def test_printing_is_numpys(device):
    rng = np.random.default_rng(5)
    arrays = [
        np.array(it)
        for it in (
            [np.nan, -np.inf, 1.5],
            [1e-9, 1, 1e100],
            [0.1, 100],
            2.0,
            1e20,
            1 - 2j,
            True,
            [],
            [[], []],
        )
    ]
    for dtype in ("bool", "int16", "float16", "float32", "float64", "complex128"):
        arrays += [sample(rng, random_shape(rng, 3000, 3), dtype) for _ in range(12)]
    for a in arrays:
        x = gs.asarray(a, device=device)
        assert str(x) == str(a)
        assert device != "cpu" or repr(x) == "A" + repr(a)[1:]
    assert (
        repr(gs.ones(2, dtype=gs.bfloat16, device="sim"))
        == "Array([1., 1.], dtype=bfloat16, device='sim')"
    )


@pytest.mark.parametrize("k", [2**63, -(2**63) - 1, 10**50])
def test_a_diagonal_may_be_any_distance_away(k):
    ones = gs.ones((2, 3))
    assert not gs.any(gs.eye(2, 3, k=k))
    assert int(gs.sum(gs.tril(ones, k=k))) == (6 if k > 0 else 0)
    assert int(gs.sum(gs.triu(ones, k=k))) == (0 if k > 0 else 6)
    assert gs.linalg.diagonal(ones, offset=k).shape == (0,)


@pytest.mark.parametrize("dtype", ["bool", "float16", "int32", "float64", "complex64"])
def test_a_mask_of_the_whole_shape(device, dtype):
    rng = np.random.default_rng(9)
    for share in (0, 0.1, 0.5, 1) * 2:
        a, x = strided(rng, random_shape(rng, most_elements(device)), dtype, device)
        mask = np.asarray(rng.random(a.shape) < share)
        # Only an array without gaps is selected from in one pass.
        for source in (x, x.copy()):
            same(source[gs.asarray(mask, device=device)], a[mask])
