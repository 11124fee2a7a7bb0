import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
from support import DTYPES, host, most_elements, random_shape, run_script, same, sample, strided

import gridstride as gs

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("sum", "int8"),
        ("sum", "float32"),
        ("sum", "complex128"),
        ("max", "float16"),
        ("any", "bool"),
        ("argmin", "int32"),
    ],
)
def test_any_axes_and_strides(device, name, dtype):
    rng = np.random.default_rng(1)
    for _ in range(50):
        a, x = strided(rng, random_shape(rng, most_elements(device)), dtype, device)
        axis = tuple(k for k in range(a.ndim) if rng.random() < 0.5)
        axis = (axis[0] if axis else None) if name == "argmin" else axis
        options = {"axis": axis, "keepdims": bool(rng.integers(2))}
        if name == "sum" and dtype != "int8":
            expected = a.sum(dtype=np.result_type(a, "f8"), **options).astype(dtype)
            same(gs.sum(x, **options), expected, atol=20 * np.finfo(dtype).eps * a.size**0.5)
        else:
            same(getattr(gs, name)(x, **options), getattr(np, name)(a, **options))


@pytest.mark.parametrize(
    "shape", [(1 << 21,), (3, 700_001), (700_001, 3), (2048, 1024), (64, 512, 64)]
)
def test_many_blocks_share_a_total(fast_device, shape):
    a = sample(np.random.default_rng(2), shape, "int32")
    x = gs.asarray(a, device=fast_device)
    for axis in [*range(a.ndim), None]:
        same(gs.sum(x, axis=axis), a.sum(axis))
        same(gs.argmax(x, axis=axis), a.argmax(axis))


@pytest.mark.parametrize(
    "name",
    """sum prod min max argmin argmax all any count_nonzero mean var std nansum nanprod nanmin
    nanmax nanmean nanvar nanstd cumulative_sum cumulative_prod""".split(),  # noqa: SIM905
)
def test_each_reduction_on_each_dtype(device, name):
    for dtype in DTYPES:
        if "complex" in dtype and name.endswith(("min", "max")):
            continue
        a = sample(np.random.default_rng(3), (5, 7), dtype)
        if a.dtype.kind in "fc":
            a[0, 2] = a[1] = NAN
        with warnings.catch_warnings(action="ignore"):
            expected = getattr(np, name)(a, axis=1)
            if expected.dtype.kind in "fc":
                expected = getattr(np, name)(a.astype(np.result_type(a, "f8")), axis=1).astype(
                    expected.dtype
                )
        tolerance = 4 * float(np.finfo(expected.dtype).eps) if expected.dtype.kind in "fc" else 0
        same(
            getattr(gs, name)(gs.asarray(a, device=device), axis=1),
            expected,
            ulps=4,
            atol=tolerance,
        )


def test_half_types_neither_stall_nor_overflow(device):
    def array(values, dtype):
        return gs.asarray(values, dtype=dtype, device=device)

    assert gs.sum(gs.full((5000, 2), 0.5, dtype=gs.float16, device=device), axis=0).tolist() == [
        2500,
        2500,
    ]
    assert gs.sum(gs.ones(768, dtype=gs.bfloat16, device=device)).item() == 768
    same(
        gs.cumulative_sum(gs.ones(4100, dtype=gs.float16, device=device)),
        np.arange(1, 4101).astype("f2"),
    )
    assert gs.linalg.vector_norm(array([300, 400], gs.float16)).item() == 500
    same(gs.linalg.vector_norm(array([3e20, 4e20], gs.float32)), np.float32(5e20), ulps=1)
    for scale in (1e200, 1e-200):
        same(gs.linalg.vector_norm(array([3 * scale, 4 * scale], gs.float64)), 5 * scale, ulps=2)
    assert gs.var(array([0] * 9 + [400], gs.float16)).item() == 14400
    assert gs.mean(array([2.0**127] * 4, gs.bfloat16)).item() == 2.0**127
    assert gs.vecdot(array([300, -300], gs.float16), array([300, 299], gs.float16)).item() == 300


def test_the_bits_repeat(fast_device):
    x = 1 / (1 + gs.astype(gs.arange(1 << 22, device=fast_device) % 1000, gs.float32))
    first, total = gs.cumulative_sum(x), gs.sum(x).item()
    assert abs(first[-1].item() - 31400.361) < 0.1
    assert abs(total - 31400.361) < 0.01
    assert all(gs.all(gs.cumulative_sum(x) == first) and gs.sum(x) == total for _ in range(100))


def test_the_bits_do_not_depend_on_the_threads():
    script = """
        x = gs.random.default_rng(1).normal(size=(700, 900), dtype=gs.float32)
        print([gs.sum(it).item() for it in (x, gs.sum(x, axis=0), gs.sum(x, axis=1), x @ x.T)])
    """
    assert len({run_script(script, GRIDSTRIDE_THREADS=count) for count in "125"}) == 1


def test_nothing_to_reduce(device):
    x = gs.zeros((3, 0), device=device)
    assert (gs.sum(x, axis=1).tolist(), gs.prod(x, axis=1).tolist()) == ([0] * 3, [1] * 3)
    assert gs.logsumexp(x, axis=1).tolist() == [-INF] * 3
    assert (gs.sort(x).shape, gs.max(x, axis=0).shape, gs.cumulative_sum(x, axis=1).shape) == (
        (3, 0),
        (0,),
        (3, 0),
    )
    with pytest.raises(ValueError, match="no elements"):
        gs.max(x, axis=1)
    with pytest.raises(np.exceptions.AxisError, match="sum: axis 2 is out of bounds"):
        gs.sum(x, axis=2)


def test_extremes_among_nans(device):
    x = gs.asarray([2, -NAN, -INF, NAN, INF, -1], dtype=gs.float32, device=device)
    assert gs.argmax(x).item() == 1
    assert gs.isnan(gs.max(x))
    assert (gs.nanargmax(x).item(), gs.nanargmin(x[1:3]).item()) == (4, 1)
    with pytest.raises(ValueError, match="are NaN"):
        gs.nanargmax(x[1:2])


def test_logsumexp_and_softmax(device):
    a = np.array([[1000, 1001, 3], [-INF, -INF, -INF], [INF, 1, 1000], [NAN, 0, 0]])
    with np.errstate(all="ignore"):
        same(
            gs.logsumexp(gs.asarray(a, device=device), axis=1),
            scipy.special.logsumexp(a, axis=1),
            ulps=2,
        )
    x = gs.asarray([-INF] * 4094 + [0, np.log(3)], device=device)
    same(gs.exp(x - gs.logsumexp(x)), [0] * 4094 + [0.25, 0.75], ulps=4)


@pytest.mark.parametrize("spread", [1, 700])
def test_a_scan_with_an_operator_that_does_not_commute(device, spread):
    a, b = np.ones(4 * spread, int), np.zeros(4 * spread, int)
    a[::spread], b[::spread] = [2, 3, 1, 2], [1, 0, 5, 2]
    compose = gs.fuse(lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]))
    found = gs.associative_scan(
        compose, (gs.asarray(a, device=device), gs.asarray(b, device=device))
    )
    assert [it[spread - 1 :: spread].tolist() for it in found] == [[2, 6, 6, 12], [1, 3, 8, 18]]


def test_scans_of_any_length(device):
    for length in range(20):
        a = sample(np.random.default_rng(length), (2, length), "int64")
        x = gs.asarray(a, device=device)
        same(gs.associative_scan(gs.add, x, axis=1, reverse=True), a[:, ::-1].cumsum(1)[:, ::-1])
        same(
            gs.cumulative_sum(x, axis=1, include_initial=True),
            np.cumulative_sum(a, axis=1, include_initial=True),
        )
        same(gs.diff(x, n=2, prepend=0), np.diff(a, n=2, prepend=0))
    with pytest.raises(ZeroDivisionError):
        gs.associative_scan(lambda a, b: 1 // 0, x)


def test_threads_share_a_device(fast_device):
    def scan(k):
        x = gs.full(5000 + k, k, device=fast_device)
        return all(
            (host(gs.cumulative_sum(x)) == k * np.arange(1, 5001 + k)).all() for _ in range(200)
        )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(scan, range(8)))


@pytest.mark.large
@pytest.mark.parametrize("length", [2**31 - 1, 2**31 + 9, 2**32 + 9])
def test_sizes_beyond_32_bits(fast_device, length):
    x = gs.zeros(length, dtype=gs.uint8, device=fast_device)
    assert gs.sum(x + 1).item() == length
    x[3], x[-1] = 1, 2
    assert gs.argmax(x).item() == length - 1


@pytest.mark.large
def test_memory_that_was_freed_can_be_taken_again(gpu):
    """In a process of its own, since that keeps all of the GPU's memory until it ends."""
    script = """
        import pytest
        total = 1 << 30
        with pytest.raises(MemoryError):
            while True:
                gs.zeros(total := total + (1 << 30), dtype=gs.uint8)
        for share in (6, 7):
            print(gs.ones(total * share // 10, dtype=gs.uint8)[-1].item())
    """
    assert run_script(script, GRIDSTRIDE_DEVICE=str(gpu)).split() == ["1", "1"]


@pytest.mark.large
def test_a_gpu_that_was_full_at_the_first_use_is_tried_again(gpu):
    hog = """if True:
        import gridstride as gs
        kept = []
        for bits in range(36, 23, -1):
            try:
                while True:
                    kept.append(gs.empty(1 << bits, dtype=gs.uint8))
            except MemoryError:
                pass
        input("full\\n")
    """
    script = f"""
        import subprocess, sys
        hog = subprocess.Popen([sys.executable, "-c", {hog!r}], stdin=-1, stdout=-1)
        hog.stdout.readline()
        try:
            gs.ones(3)
        except RuntimeError as error:
            print(error)
        hog.communicate(b"\\n")
        print(gs.sum(gs.ones(3)).item())
    """
    message, total = run_script(script, GRIDSTRIDE_DEVICE=str(gpu)).splitlines()
    assert "OUT_OF_MEMORY" in message and float(total) == 3
