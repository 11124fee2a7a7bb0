import io
import struct
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from support import DTYPES, same, sample

import gridstride as gs


@pytest.mark.parametrize("dtype", DTYPES)
def test_npy_in_both_directions(device, dtype, tmp_path):
    path = tmp_path / "x.npy"
    for shape in [(), (0, 3), (2, 3, 4)]:
        a = sample(np.random.default_rng(1), shape, dtype)
        for form in (a, np.array(a, order="F"), a.astype(a.dtype.newbyteorder(">"))):
            np.save(path, form)
            same(x := gs.load(path, device=device), a)
            gs.save(path, x)
            same(x, np.load(path))


@pytest.mark.parametrize("compress", [False, True])
def test_npz_in_both_directions(compress, tmp_path):
    arrays, path = (
        {"b": np.arange(6).reshape(2, 3).T, "größe/a": np.zeros(100_000, "f2")},
        tmp_path / "x.npz",
    )
    (np.savez_compressed if compress else np.savez)(path, **arrays)
    loaded = gs.load(path)
    gs.save(path, loaded, compress=compress)
    assert list(loaded) == list(np.load(path)) == list(arrays)
    assert (path.stat().st_size < 10_000) == compress
    for name, array in arrays.items():
        same(loaded[name], array)
        same(loaded[name], np.load(path)[name])


def test_safetensors_in_both_directions(device, tmp_path):
    arrays = {
        it: sample(np.random.default_rng(2), (3, 5), it) for it in DTYPES if it != "complex128"
    }
    path = tmp_path / "x.safetensors"
    safetensors.numpy.save_file(arrays, path, {"format": "np"})
    loaded, metadata = gs.io.load_safetensors(path, device=device)
    gs.save(path, {name: it.T for name, it in loaded.items()}, metadata=metadata)
    assert gs.io.load_safetensors(path)[1] == {"format": "np"}
    for name, array in safetensors.numpy.load_file(path).items():
        same(loaded[name], arrays[name])
        same(loaded.pop(name), array.T)
    assert not loaded
    gs.save(path, {"x": gs.asarray([1.5, 2.0**100], dtype=gs.bfloat16)})
    assert gs.load(path)["x"].tolist() == [1.5, 2.0**100]


def header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


@pytest.mark.parametrize("shape", [(3,), (2**40,), (2**40, 2**40)])
def test_a_header_that_promises_too_much(shape, tmp_path):
    (tmp_path / "x.npy").write_bytes(header(shape) + bytes(16))
    with zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "x.npy", "x.npy")
    text = f'{{"x":{{"dtype":"U8","shape":[{shape[0]}],"data_offsets":[0,{shape[0]}]}}}}'.encode()
    (tmp_path / "x.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + bytes(2))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name}: .*the header promises"):
            gs.load(path)


def test_headers_as_others_write_them(tmp_path):
    def load(text):
        start = b"\x93NUMPY\1\0" + struct.pack("<H", len(text))
        (tmp_path / "x.npy").write_bytes(start + text.encode() + bytes(48))
        return gs.load(tmp_path / "x.npy")

    assert load("{'descr': '=f8', 'fortran_order': False, 'shape': (2L, 3L), }").shape == (2, 3)
    assert load('{"shape":(6,),"fortran_order":True,"descr":"f8"}').shape == (6,)
    with pytest.raises(ValueError, match="not a NumPy file"):
        load("{'descr':" + "[" * 40 + "]" * 40 + "}")


def test_names_pick_among_the_arrays(tmp_path):
    np.savez(tmp_path / "x.npz", title="text", b=[1, 2])
    gs.save(tmp_path / "x.safetensors", {"a": gs.zeros(5), "b": gs.asarray([1, 2])})
    for path in tmp_path.iterdir():
        loaded = gs.load(path, names=["b"])
        assert (list(loaded), loaded["b"].tolist()) == (["b"], [1, 2])
        with pytest.raises(ValueError, match="no array named `c`"):
            gs.load(path, names=["c"])


def test_files_that_hold_no_arrays(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.save(tmp_path / "text.npy", np.array(["a"]))
    for suffix in ("npy", "npz", "safetensors"):
        (tmp_path / f"empty.{suffix}").touch()
        (tmp_path / f"page.{suffix}").write_text("<html>Not found</html>")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=path.name):
            gs.load(path)
    with pytest.raises(FileNotFoundError):
        gs.load(tmp_path / "missing.npy")


def test_a_save_that_fails_leaves_the_old_file(tmp_path):
    path = tmp_path / "x.npz"
    gs.save(path, {"old": gs.ones(3)})
    with pytest.raises(ValueError, match="no bfloat16"):
        gs.save(path, {"a": gs.ones(3), "b": gs.ones(3, dtype=gs.bfloat16)})
    assert (list(gs.load(path)), list(tmp_path.iterdir())) == (["old"], [path])
