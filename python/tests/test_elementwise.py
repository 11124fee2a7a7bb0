import itertools
import operator

import numpy as np
import pytest
import scipy.special
from support import DTYPES, FLOATS, host, most_elements, random_shape, same, sample, strided

import gridstride as gs

UNARY = """
    abs acos acosh asin asinh atan atanh bitwise_invert ceil conj cos cosh erf exp expm1 floor
    imag isfinite isinf isnan log log10 log1p log2 logical_not negative positive real reciprocal
    round sign signbit sin sinh sqrt square tan tanh trunc
""".split()  # noqa: SIM905
BINARY = """
    add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign
    divide equal floor_divide greater greater_equal hypot less less_equal logaddexp logical_and
    logical_or logical_xor maximum minimum multiply nextafter not_equal pow remainder subtract
""".split()  # noqa: SIM905
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, -3.0, np.inf, -np.inf, np.nan]


def reference(name, operands):
    """NumPy's result. Floats are computed in double precision, and rounded once."""
    function = {"erf": scipy.special.erf, "reciprocal": lambda x: 1 / x}.get(name) or getattr(
        np, name
    )
    with np.errstate(all="ignore"):
        result = function(*operands)
        if result.dtype.kind not in "fc" or name == "nextafter":
            return result
        dtype = np.sqrt(operands[0]).dtype if name == "erf" else result.dtype
        return function(*(it.astype(np.result_type(it, "f8")) for it in operands)).astype(dtype)


@pytest.mark.parametrize("name", UNARY + BINARY)
def test_each_function_on_each_dtype(device, name):
    rng, taken = np.random.default_rng(1), 0
    for dtype in DTYPES:
        operands = [sample(rng, 37, dtype) for _ in range(1 + (name in BINARY))]
        if dtype in FLOATS:
            grids = np.meshgrid(*[np.array(SPECIAL, dtype)] * len(operands))
            operands = [np.append(it, grid) for it, grid in zip(operands, grids, strict=True)]
            if name == "floor_divide":  # The standard and NumPy differ at the infinities.
                operands = [it[~np.isinf(operands).any(0)] for it in operands]
        if (name, dtype) == ("conj", "bool"):  # NumPy makes integers of them.
            continue
        if name == "pow" and "int" in dtype:
            operands[1] = abs(operands[1])
        try:
            found = getattr(gs, name)(*(gs.asarray(it, device=device) for it in operands))
        except TypeError as error:
            assert str(error) == f"{name}: does not take {dtype}"
            continue
        same(found, reference(name, operands), ulps=1 if dtype == "float16" else 16)
        taken += 1
    assert taken >= 8


def test_promotion_is_numpys():
    for a, b in itertools.product(DTYPES, repeat=2):
        assert gs.result_type(a, b).name == np.result_type(a, b).name
        assert gs.can_cast(a, b) == np.can_cast(a, b)
    for dtype, number in itertools.product(DTYPES, [True, 1, 1.0, 1j]):
        assert (gs.ones(1, dtype=dtype) * number).dtype.name == (
            np.ones(1, dtype) * number
        ).dtype.name
    others = ["uint8", "int16", "float16", "float64", "complex64"]
    found = [gs.result_type(gs.bfloat16, it).name for it in others]
    assert found == ["bfloat16", "float32", "float32", "float64", "complex64"]


def test_each_conversion(device):
    rng = np.random.default_rng(2)
    for source, target in itertools.product(DTYPES, repeat=2):
        if "complex" not in source or "complex" in target or target == "bool":
            x = sample(rng, 19, source)
            x = abs(x) if "float" in source and "uint" in target else x
            same(gs.astype(gs.asarray(x, device=device), target), x.astype(target))
    x = gs.asarray([1e30, -1e30, np.nan, 1 + 2**-8 + 2**-40], device=device)
    assert gs.astype(x, gs.int8).tolist() == [127, -128, 0, 1]
    assert gs.astype(x, gs.bfloat16).tolist()[3] == 1 + 2**-7
    with pytest.raises(TypeError, match="imaginary"):
        gs.astype(gs.asarray([1j], device=device), gs.float64)


@pytest.mark.parametrize("seed", range(4))
def test_any_strides_and_broadcasts(device, seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        shape = random_shape(rng, most_elements(device))
        own = [1 if rng.random() < 0.3 else it for it in shape][rng.integers(len(shape) + 1) :]
        first, second = [
            ("float16",) * 2,
            ("int8", "int8"),
            ("float32", "int16"),
            ("complex64", "float64"),
        ][seed]
        (a, x), (b, y) = strided(rng, shape, first, device), strided(rng, own, second, device)
        same(x - y, a - b)
        same(x.copy(), a)
        if first == second:
            a += b
            x += y
            same(x, a)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "complex128"])
def test_lines_that_end_around_a_warps_share(device, dtype):
    """In place, an element that two threads take shows as well as one that none does."""
    pack = 16 // np.dtype(dtype).itemsize
    for length in (warps * 32 * pack + more for warps in (1, 2, 4, 27) for more in (-1, 0, 5)):
        a = (np.arange(length + 2 * pack) % 101).astype(dtype)
        x = gs.asarray(a, device=device, copy=True)
        for it in a, x:
            it[pack:-pack] += 1
        same(x, a)


def test_more_axes_than_a_kernel_has(device):
    a = np.arange(2**11).reshape((2,) * 11)
    x = gs.permute_dims(gs.asarray(a, device=device), range(10, -1, -1))
    same(x.copy() + x, 2 * a.T)
    same(gs.sum(x, axis=(0, 2, 4, 6, 8)), a.T.sum((0, 2, 4, 6, 8)))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64", "complex128"])
def test_transposed_copies(device, dtype):
    for shape in [(64, 128), (70, 17), (3, 33, 80), (2, 131, 70)]:
        a = sample(np.random.default_rng(3), shape, dtype)
        same(gs.asarray(a, device=device).mT.copy(), a.mT)
        same(gs.asarray(a, device=device)[..., ::-1, :].mT.copy(), a[..., ::-1, :].mT)


def test_updates_that_overlap(device):
    x = gs.asarray([[1, 2, 3], [4, 5, 6], [7, 8, 9]], device=device)
    x -= x.T
    assert x.tolist() == [[0, -2, -4], [2, 0, -2], [4, 2, 0]]
    y = gs.asarray([1, 2, 4, 8, 16], device=device)
    y[1:] += y[:-1]
    assert y.tolist() == [1, 3, 6, 12, 24]
    y[::-1] = y
    y -= y[4]
    assert y.tolist() == [23, 11, 5, 2, 0]


def test_memory_that_was_lent_twice_overlaps_too():
    a = np.arange(5000.0)
    x = gs.asarray(a[1:], device="cpu")
    x += gs.asarray(a[:-1], device="cpu")
    np.testing.assert_array_equal(a[1:], 2 * np.arange(1, 5000) - 1)


def test_a_broadcast_cannot_be_written(device):
    base = gs.asarray([10], device=device)
    view = gs.broadcast_to(base, (3,))
    with pytest.raises(ValueError, match="broadcast"):
        view += gs.asarray([1, 2, 3], device=device)
    with pytest.raises(ValueError, match="broadcast"):
        view[0] = 1
    assert base.tolist() == [10]


def test_integers_of_any_size_compare_exactly(device):
    big = gs.asarray([2**63 - 1, 2**63, 0], dtype=gs.uint64, device=device)
    signed = gs.asarray([2**63 - 2, 2**63 - 1, -1], device=device)
    assert (big > signed).tolist() == [True] * 3
    assert (signed == big).tolist() == [False] * 3
    small = gs.asarray([0, 255], dtype=gs.uint8, device=device)
    assert (small < 300).tolist() == (small > -1).tolist() == [True, True]


def test_half_types_compute_with_numbers_as_they_are(device):
    x = gs.asarray([0.1, 2**-10], dtype=gs.float16, device=device)
    assert (x == 0.1).tolist() == [True, False]
    assert (x * 2.0**20)[1].item() == 1024


def test_clip_and_where(device):
    a = sample(np.random.default_rng(4), (4, 9), "int8")
    x = gs.asarray(a, device=device)
    same(gs.clip(x, -1000, 3), a.clip(-128, 3))
    same(gs.clip(x, x[0], None), a.clip(a[0], None))
    same(gs.clip(x, 0.5, 2), a.clip(0.5, 2))
    same(gs.where(x > 0, x, 0.5), np.where(a > 0, a, 0.5))
    same(gs.where(x > 0, 1, 0), np.where(a > 0, 1, 0))


def test_numpy_scalars_and_lists_are_operands(device):
    x = gs.asarray([1.0, 2.0], dtype=gs.float32, device=device)
    assert (np.float64(2) * x).dtype is gs.float64
    assert (gs.astype(x, gs.int8) * np.int64(100)).tolist() == [100, 200]
    assert gs.full(2, np.float32(1)).dtype == np.float32 == x.dtype == "float32"
    assert [it.tolist() for it in divmod(5, x)] == [[5, 2], [0, 1]]
    assert (x + [1, 2]).tolist() == [2, 4]
    assert operator.eq(x, None) is False


def test_mistakes_are_ordinary_exceptions(device):
    x = gs.arange(6, dtype=gs.int8, device=device)
    with pytest.raises(ValueError, match=r"add: cannot broadcast shapes \(6,\) and \(2,\)"):
        x + x[:2]
    with pytest.raises(OverflowError, match="add: 300 does not fit int8"):
        x + 300
    with pytest.raises(TypeError, match="cannot store a result of float64"):
        x /= 2
    with pytest.raises(ValueError, match="no negative powers"):
        x**-1
    with pytest.raises(ValueError, match="no negative powers"):
        host(x ** (x - 1))
    with pytest.raises(ValueError, match="to_device"):
        x + x.to_device("sim" if device == "cpu" else "cpu")
    with pytest.raises(MemoryError):
        gs.zeros(2**46, dtype=gs.uint8, device=device)
    with pytest.raises(ValueError, match="too large"):
        gs.zeros((2**32, 2**32), device=device)
    assert gs.sum(gs.ones(10, device=device)).item() == 10


def test_integers_that_do_not_fit_do_not_wrap(device):
    x = gs.asarray([1, 5], dtype=gs.uint8, device=device)
    with pytest.raises(OverflowError):
        x[:] = [300, -1]
    with pytest.raises(TypeError, match="int64 in an array of uint8"):
        x += gs.asarray([300], device=device)
    assert gs.clip(x, gs.asarray([300], device=device)).tolist() == [255, 255]


def test_numpys_functions_take_our_arrays():
    x = gs.asarray([1.0, 2.0, 6.0], device="cpu")
    found = [np.sum(x), np.mean(x), np.max(x), np.any(x), np.var(x, ddof=1), np.argmax(x)]
    assert [float(it) for it in found] == [9, 3, 6, 1, 7, 2]
