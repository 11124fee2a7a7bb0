import dataclasses
from collections import defaultdict

import numpy as np
import pytest
from support import most_elements, profile_of, random_shape, run_script, same, strided

import gridstride as gs


def several(xp, x, y, scale, axis):
    z = xp.maximum(x * scale, y) - 1
    totals = xp.sum(z, axis=axis) + xp.max(x * x, axis=axis) * scale
    return {"z": z, "rest": (z > 0, totals, xp.argmax(z, axis=axis, keepdims=True), y * 2)}


def test_broadcasts_dtypes_and_several_results(device):
    rng, fused = np.random.default_rng(1), gs.fuse(several)
    for _ in range(25):
        shape = (*random_shape(rng, most_elements(device) // 8, 3), 8)
        (a, x), (b, y) = (
            strided(rng, shape, "int16", device),
            strided(rng, shape[-2:], "int32", device),
        )
        axis = int(rng.integers(len(shape)))
        found, expected = fused(gs, x, y, 3, axis=axis), several(np, a, b, 3, axis)
        for ours, theirs in zip(
            (found["z"], *found["rest"]), (expected["z"], *expected["rest"]), strict=True
        ):
            same(ours, theirs)


def test_views_other_arrays_and_nesting(device):
    a = np.arange(12.0).reshape(4, 3)
    x = gs.asarray(a, device=device)
    gaps = gs.fuse(lambda p: p[:, None] - p[None])
    distances = gs.fuse(lambda p: gs.linalg.vector_norm(gaps(p), axis=-1) + x[:, 0])
    same(distances(x), np.linalg.norm(a[:, None] - a, axis=-1) + a[:, 0], ulps=2)
    same(gs.fuse(lambda p: gs.mean(p.T[1:] ** 2, axis=0))(x), (a.T[1:] ** 2).mean(0))
    assert gs.fuse(lambda p: (p, 5))(x)[0].tolist() == a.tolist()


def test_half_types_round_once_unless_told(device):
    x = gs.asarray([300.0], dtype=gs.float16, device=device)
    assert gs.fuse(lambda x: x * x / x)(x).tolist() == [300]
    assert gs.fuse(lambda x: gs.astype(x * x, gs.float32).astype(gs.float16) / x)(x).tolist() == [
        np.inf
    ]


def update(x):
    x += 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - gs.max(x),
        lambda x: gs.sum(gs.sum(x, axis=0)),
        lambda x: gs.sum(x, axis=0) + gs.sum(x, axis=1),
        lambda x: (x + 1).T,
        lambda x: x @ x,
        lambda x: gs.sort(x),
        lambda x: x[x > 0],
        lambda x: x if x[0, 0] else -x,
        lambda x: gs.concat([x, x]),
        update,
    ],
)
def test_what_one_kernel_cannot_do_is_refused(function):
    with pytest.raises(TypeError, match="fused"):
        gs.fuse(function)(gs.ones((2, 2)))


def test_an_array_that_changes_before_the_kernel_runs_is_refused():
    state = gs.zeros(3)

    def step(x):
        y = x + state
        state[...] = 100
        return y

    with pytest.raises(TypeError, match="was written"):
        gs.fuse(step)(gs.ones(3))


def test_containers_keep_their_types():
    record = dataclasses.make_dataclass("Record", ["x"], frozen=True)
    found = gs.fuse(lambda it: record(it["x"] + it["missing"]))(defaultdict(int, x=gs.ones(1)))
    assert found.x.tolist() == [1]


def test_a_long_chain_fits_a_small_stack():
    script = """
        import threading
        threading.stack_size(128 << 10)
        chain = gs.fuse(lambda a: sum(a for _ in range(990)))
        threading.Thread(target=lambda: print(chain(gs.ones(1, device="cpu")))).start()
    """
    assert run_script(script) == "[990.]\n"


SCRIPT = """
    chain = gs.fuse(lambda x, y, a: gs.tanh(a * x + y) ** a + x)
    total = gs.fuse(lambda x, y, a: gs.sum(a * x * y, axis=0))
    shapes = [((8, 16), (8, 16)), ((7, 3), (3,)), ((1, 1), (1, 1)), ((900, 2), (900, 1))]
    shapes.append(((5, 4, 3), (4, 1)))
    pairs = [[gs.zeros(it, dtype=gs.float16) for it in pair] for pair in shapes]
    for number, (x, y) in enumerate(pairs):
        %s(x, y, number + 1.0)
    gs.Device().synchronize()
"""


def test_a_chain_is_one_kernel_and_allocates_its_result(device, tmp_path):
    events = profile_of(SCRIPT % "chain", tmp_path, GRIDSTRIDE_DEVICE=str(device))
    assert [it["name"] for it in events if it["cat"] == "kernel"] == ["fused"] * 5
    assert sum(it["name"] == "allocate" for it in events) == 10 + 5


@pytest.mark.parametrize("name", ["chain", "total"])
def test_new_shapes_and_numbers_compile_nothing(gpu, name, tmp_path):
    events = profile_of(
        SCRIPT % name, tmp_path, GRIDSTRIDE_DEVICE="cuda", GRIDSTRIDE_CACHE_DIR=str(tmp_path)
    )
    assert [it["name"] for it in events if it["cat"] == "compile"] == ["fused"]
