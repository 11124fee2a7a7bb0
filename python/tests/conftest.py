"""Each test that takes `device` runs on `cpu`, on `sim` and, if there is one, on `cuda`."""

import os

import pytest

import gridstride as gs

# SciPy reads this when it is imported.
os.environ["SCIPY_ARRAY_API"] = "1"
pytest.register_assert_rewrite("support")


@pytest.fixture
def gpu():
    try:
        return gs.Device("cuda")
    except RuntimeError:
        if "GRIDSTRIDE_TEST_GPU" in os.environ:
            raise
        pytest.skip("there is no GPU")


@pytest.fixture(params=["cpu", "sim", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else gs.Device(request.param)


@pytest.fixture(params=["cpu", "cuda"])
def fast_device(request):
    """For sizes that the simulator is too slow for."""
    return request.getfixturevalue("gpu") if request.param == "cuda" else gs.Device("cpu")
