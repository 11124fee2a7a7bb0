"""DLPack on a GPU, with PyTorch, CuPy and JAX."""

import os

import numpy as np
import pytest

import gridstride as gs

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
LENGTH, STEPS = 1 << 24, 200


@pytest.fixture(params=["torch", "cupy", "jax.numpy"])
def other(request, gpu):
    """The library, on a stream of its own."""
    module = pytest.importorskip(request.param)
    if request.param == "jax.numpy":
        yield module
    elif request.param == "torch":
        with module.cuda.stream(module.cuda.Stream()), module.device("cuda"):
            yield module
    else:
        with module.cuda.Stream(non_blocking=True):
            yield module


def address(array):
    if hasattr(array, "unsafe_buffer_pointer"):
        return array.unsafe_buffer_pointer()
    return array.__cuda_array_interface__["data"][0]


def test_their_reads_wait_for_our_work(other):
    for _ in range(3):
        x = gs.zeros(LENGTH, dtype=gs.float32, device="cuda")
        for _ in range(STEPS):
            x += 1
        theirs = other.from_dlpack(x)
        least = theirs.min()
        # The memory must not be used again while their work on it is pending.
        del x, theirs
        gs.zeros(LENGTH, dtype=gs.float32, device="cuda")
        assert float(least) == STEPS


def test_our_reads_wait_for_their_work(other):
    for _ in range(3):
        theirs = other.zeros(LENGTH, dtype=other.float32)
        for _ in range(STEPS):
            theirs += 1
        assert gs.min(gs.from_dlpack(theirs)).item() == STEPS


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "int32", "float16", "bfloat16", "float32", "complex64"]
)
def test_nothing_is_copied(other, dtype):
    if (other.__name__, dtype) == ("cupy", "bfloat16"):
        pytest.skip("CuPy has no bfloat16 of its own")
    x = gs.astype(gs.reshape(gs.arange(6, device="cuda"), (2, 3)), dtype)
    theirs = other.from_dlpack(x.T)
    back = gs.from_dlpack(theirs)
    assert (back.device, back.dtype, back.tolist()) == (x.device, x.dtype, x.T.tolist())
    if dtype == "float32":
        assert address(other.from_dlpack(back)) == address(theirs) == address(other.from_dlpack(x))
        np.testing.assert_array_equal(theirs.tolist(), np.arange(6).reshape(2, 3).T)
