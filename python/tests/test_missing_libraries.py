"""A GPU without NVIDIA's libraries, but for NVRTC."""

import pytest
from support import profile_of, run_script


@pytest.fixture
def none(gpu, tmp_path):
    return {"GRIDSTRIDE_CUDA_LIBRARIES": str(tmp_path), "GRIDSTRIDE_DEVICE": str(gpu)}


def test_matmul_falls_back_on_the_gpu_and_says_so_once(none, tmp_path):
    script = f"""
        import os, numpy as np
        warnings = open({str(tmp_path / "warnings")!r}, "w")
        os.dup2(warnings.fileno(), 2)
        draw = np.random.default_rng(1).integers
        a, b = draw(-2, 3, (3, 67, 45)), draw(-2, 3, (130, 45))
        for dtype in gs.float16, gs.bfloat16, gs.float32, gs.float64, gs.complex64:
            product = gs.asarray(a, dtype=dtype) @ gs.asarray(b, dtype=dtype).T
            assert product.dtype == dtype and product.tolist() == (a @ b.T).tolist()
        assert "libcublas" not in open("/proc/self/maps").read()
    """
    names = [it["name"] for it in profile_of(script, tmp_path, **none)]
    assert "matmul" not in names and any("multiply" in it for it in names)
    [warning] = (tmp_path / "warnings").read_text().splitlines()
    assert "slower kernel" in warning and "cannot find cuBLAS" in warning


@pytest.mark.parametrize(
    ("call", "name"), [("gs.linalg.inv", "cuSOLVER"), ("gs.fft.rfft", "cuFFT")]
)
def test_the_error_names_the_library_and_the_gpu_works_on(none, call, name):
    script = f"""
        try:
            {call}(gs.eye(40))
        except RuntimeError as error:
            print(error)
        print(gs.sum(gs.eye(40)).item())
    """
    message, total = run_script(script, **none).splitlines()
    assert f"cannot find {name}" in message and float(total) == 40


def test_a_convolution_needs_no_library_on_the_gpu(none):
    script = """
        x, weight = gs.reshape(gs.arange(18.0), (1, 2, 3, 3)), gs.ones((1, 2, 2, 2))
        print(gs.nn.conv2d(x, weight).tolist(), "libcudnn" in open("/proc/self/maps").read())
    """
    assert run_script(script, **none) == "[[[[52.0, 60.0], [76.0, 84.0]]]] False\n"
