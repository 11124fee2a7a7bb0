"""DLPack, buffers, pickles, processes and threads."""

import copy
import ctypes
import gc
import pickle
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from support import DTYPES, host, run_script, same, strided

import gridstride as gs


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_shares_memory_in_both_directions(dtype):
    a, x = strided(np.random.default_rng(1), (3, 4), dtype, "cpu")
    for view in (np.asarray(x), np.from_dlpack(x), np.asarray(memoryview(x))):
        same(x, view)
        view[1] = ~view[1] if dtype == "bool" else view[1] + 1
        same(x, view)
    for view in (
        gs.asarray(a, device="cpu"),
        gs.from_dlpack(a),
        gs.asarray(memoryview(a), copy=False),
    ):
        view[2] = ~view[2] if dtype == "bool" else view[2] + 1
        same(view, a)


def test_what_cannot_be_shared_is_copied():
    records = np.array([(1, 2.5), (3, 4.5)], "i1,f8")
    for a in (np.array([2.5, 4.5], ">f8"), records["f1"], [2.5, 4.5]):
        assert gs.asarray(a).tolist() == [2.5, 4.5]
        with pytest.raises(ValueError, match="copy"):
            gs.asarray(a, copy=False)
    with pytest.raises(TypeError):
        gs.asarray(["a"])


def test_any_byte_but_zero_is_true(device):
    mask = gs.asarray(np.array([2, 255, 0], "u1").view(bool), device=device)
    assert gs.arange(3, device=device)[mask].tolist() == [0, 1]
    assert (gs.sum(mask).item(), (~mask).tolist()) == (2, [False, False, True])
    assert gs.where(mask, 1, 0).tolist() == mask[[0, 1, 2]].astype(int).tolist() == [1, 1, 0]


def test_read_only_memory_stays_so():
    overlapping = np.lib.stride_tricks.as_strided(np.arange(3), (2, 2), (8, 8))
    for source in (np.frombuffer(bytes(16)), overlapping):
        with pytest.raises(ValueError, match="read-only"):
            gs.from_dlpack(source)[0] = 1
    view = gs.broadcast_to(gs.ones(1, device="cpu"), (3,))
    assert not np.asarray(view).flags.writeable and not np.from_dlpack(view).flags.writeable


def test_memory_lives_as_long_as_a_view():
    a = np.arange(4.0)
    alive, x = weakref.ref(a), gs.from_dlpack(a)[1:]
    capsule, b = x.__dlpack__(), np.from_dlpack(x)
    del a, x, capsule
    assert alive() is not None and b.tolist() == [1, 2, 3]
    del b
    gc.collect()
    assert alive() is None


def test_a_byte_offset():
    a = np.array([10, 11, 12, 13], "int32")

    class Producer:
        def __dlpack_device__(self):
            return (1, 0)

        def __dlpack__(self):
            capsule, pointer = a[:2].__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
            pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
            byte_offset = 40
            ctypes.c_uint64.from_address(pointer(capsule, b"dltensor") + byte_offset).value = 8
            return capsule

    assert gs.from_dlpack(Producer()).tolist() == [12, 13]


def test_only_the_cpu_has_buffers(device):
    x = gs.ones(3, device=device)
    assert np.from_dlpack(x, device="cpu").tolist() == [1, 1, 1]
    if device != "cpu":
        with pytest.raises(TypeError, match="to_device"):
            np.asarray(x)
    with pytest.raises(TypeError, match="bfloat16"):
        np.asarray(gs.ones(1, dtype=gs.bfloat16, device="cpu"))


def test_pickles_and_copies(device):
    x, rng = (
        gs.reshape(gs.arange(6, dtype=gs.bfloat16, device=device), (2, 3)).T,
        gs.random.default_rng(1),
    )
    for other in (pickle.loads(pickle.dumps(x)), copy.copy(x), copy.deepcopy(x)):
        other += 1
        assert (other.dtype, other.device, (other - 1).tolist()) == (x.dtype, x.device, x.tolist())
    dtype, place, resumed = pickle.loads(pickle.dumps((x.dtype, x.device, rng)))
    assert (dtype, place) == (x.dtype, x.device)
    assert resumed.uniform() == rng.uniform()


def test_a_forked_child_computes():
    script = """
        import multiprocessing
        def work(_):
            return gs.sum(gs.ones(2**22)), gs.random.uniform()
        work(0)
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            first, second = pool.map(work, range(2), 1)
        print(first[0], second[0], work(0)[0], first[1] != second[1])
    """
    assert run_script(script, GRIDSTRIDE_DEVICE="cpu").split() == ["4194304.0"] * 3 + ["True"]


def test_a_fork_while_another_thread_writes():
    script = """
        import os, signal, threading
        x = gs.zeros(2_000_000)
        threading.Thread(target=lambda: [x.__iadd__(1) for _ in range(300)], daemon=True).start()
        for _ in range(5):
            if os.fork() == 0:
                signal.alarm(20)
                x[0] = gs.mean(x)
                os._exit(0)
            print(os.wait()[1], flush=True)
        os._exit(0)
    """
    assert run_script(script, GRIDSTRIDE_DEVICE="cpu").split() == ["0"] * 5


def test_a_fork_while_another_thread_makes_the_first_launch():
    script = """
        import os, signal, threading, time
        for trial in range(20):
            if os.fork() == 0:
                x = gs.zeros(300_000)
                threading.Thread(target=x.__iadd__, args=[1], daemon=True).start()
                time.sleep(trial * 1e-5)
                if os.fork() == 0:
                    signal.alarm(5)
                    gs.mean(x)
                    os._exit(0)
                os._exit(os.wait()[1] != 0)
            print(os.wait()[1], flush=True)
    """
    assert run_script(script, GRIDSTRIDE_DEVICE="cpu").split() == ["0"] * 20


def test_a_forked_child_cannot_use_the_gpu(gpu):
    script = """
        import os, sys
        x, small = gs.ones(2**20, device="cuda"), gs.ones(3, device="cuda") + 1
        if os.fork() == 0:
            del x
            try:
                small + 1
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        print(gs.sum(x))
    """
    child, parent = run_script(script).splitlines()
    assert "spawn" in child and parent == "1048576.0"


def test_the_import_leaves_the_gpu_alone():
    assert "libcu" not in run_script(
        "gs.ones(3, device='cpu') + 1; print(open('/proc/self/maps').read())"
    )


def test_other_threads_run_during_a_long_call():
    x, has_run, started = gs.ones(1 << 22, device="cpu"), [], threading.Event()
    thread = threading.Thread(target=lambda: (started.wait(), has_run.append(True)))
    interval = sys.getswitchinterval()
    # The interpreter then never takes the GIL away, so only a call can give it up.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        started.set()
        assert any(gs.tanh(x).size and has_run for _ in range(100))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_a_read_sees_all_of_a_write_or_none(fast_device):
    x = gs.zeros(1 << 18, device=fast_device)
    thread = threading.Thread(target=lambda: [x[::-1].__iadd__(1) for _ in range(200)])
    thread.start()
    while thread.is_alive():
        assert np.ptp(host(x.copy())) == 0


def test_the_command():
    command = [
        sys.executable,
        "-m",
        "gridstride",
        "solve",
        "poisson2d:8",
        "--device",
        "cpu",
        "--json",
    ]
    assert (
        '"converged"' in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    )
    assert subprocess.run([*command, "--max-iter", "1"], capture_output=True).returncode == 1


def test_the_stubs_are_true():
    stubtest = pytest.importorskip("mypy.stubtest")
    assert stubtest.test_stubs(stubtest.parse_options(["gridstride._core"])) == 0
    assert all(getattr(gs, name).__doc__ for name in gs.__all__ if callable(getattr(gs, name)))
