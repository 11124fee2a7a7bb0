"""Sparse arrays and their files. SciPy is the reference."""

import gzip
import io
import json
import os
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator
from support import host, sample

import gridstride as gs
from gridstride.sparse import csr_array

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]


def random_matrix(rng, shape, dtype="float64"):
    return sp.csr_array(sample(rng, shape, dtype) * (rng.random(shape) < 0.3))


def agree(found, expected):
    """Also that the structure is canonical."""
    ours = found.to_scipy()
    assert ours.has_canonical_format and ours.dtype == expected.dtype
    eps = np.finfo(expected.dtype).eps
    np.testing.assert_allclose(ours.toarray(), expected.toarray(), rtol=50 * eps, atol=50 * eps)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_the_algebra_is_scipys(device, dtype):
    rng = np.random.default_rng(0)
    for _ in range(2 if device == "sim" else 12):
        rows, middle, cols = rng.choice([0, 1, 5, 33] + [150] * (device != "sim"), 3).tolist()
        shapes = [(rows, middle), (rows, middle), (middle, cols)]
        a, b, c = (random_matrix(rng, shape, dtype) for shape in shapes)
        ours, x = csr_array(a, device=device), sample(rng, (middle, 3), dtype)
        agree(ours.T.conj(), a.T.conj())
        agree(2 * ours - b / 4, 2 * a - b / 4)
        agree(ours @ c, a @ c)
        agree(ours[::-2], a[::-2])
        agree(ours[:, 1:], a[:, 1:])
        np.testing.assert_array_equal(host(ours.diagonal(1)), a.diagonal(1))
        pairs = [(ours @ x, a @ x), (ours @ x[:, 0], a @ x[:, 0]), (x.T @ ours.T, x.T @ a.T)]
        for found, expected in [*pairs, (host(ours.sum(0)), a.sum(0))]:
            assert type(found) is np.ndarray and found.dtype == expected.dtype
            np.testing.assert_allclose(found, expected, atol=300 * np.finfo(dtype).eps)


def test_scipy_takes_it_as_an_operator():
    a = random_matrix(np.random.default_rng(5), (5, 4), "complex128")
    ours, x = csr_array(a).tocsr().copy(), np.arange(5.0)
    np.testing.assert_allclose(aslinearoperator(ours).H @ x, a.T.conj() @ x)
    np.testing.assert_allclose(ours.dot(x[:4]), a @ x[:4])
    agree(ours / ours.sum(), a / a.sum())


def test_what_a_file_cannot_hold_or_give_is_named():
    with pytest.raises(ValueError, match="would be rounded"):
        gs.io.mmwrite(io.BytesIO(), np.array([[2**53 + 1]]))
    with pytest.raises(ValueError, match=r"^<stream>:1: "):
        gs.io.mmread(io.StringIO("text"))


def test_every_source_gives_the_same_matrix(device):
    a = random_matrix(np.random.default_rng(1), (6, 8))
    coo = a.tocoo()
    twice = (np.tile(coo.data / 2, 2)[::-1], [np.tile(it, 2)[::-1] for it in coo.coords])
    sources = [a.toarray(), a.toarray().tolist(), twice, (a.data, a.indices, a.indptr)]
    for source in [*sources, sp.csc_matrix(a), *(a.asformat(it) for it in FORMATS)]:
        ours = csr_array(source, shape=a.shape, device=device)
        agree(ours, a)
    agree(pickle.loads(pickle.dumps(ours)), a)
    assert ours.device == device and float(ours[2, 3]) == a[2, 3]
    assert csr_array((2, 3)).nnz == 0 and csr_array([[1, 0]]).dtype is gs.float64


@pytest.mark.parametrize(
    "source",
    [
        ([1.0], ([2], [0])),
        ([1.0], ([0], [-1])),
        ([1.0, 2.0], ([0], [0])),
        ([1.0], [2], [0, 1, 1]),
        ([1.0], [0], [0, 1]),
        ([1.0], [0], [0, 2, 1]),
        ([1.0], [0], [1, 1, 1]),
        ([1.0], [0], [0, 1, 9]),
    ],
)
def test_a_bad_structure_is_refused(device, source):
    with pytest.raises(ValueError):
        csr_array(source, shape=(2, 2), device=device)
    assert host(csr_array([[2.0]], device=device) @ gs.ones(1, device=device)) == [2]


def test_every_form_of_matrix_market_reads_as_in_scipy():
    if "GRIDSTRIDE_TEST_DATA" not in os.environ:
        pytest.skip("GRIDSTRIDE_TEST_DATA is not set")
    folder = Path(os.environ["GRIDSTRIDE_TEST_DATA"], "mtx-forms")
    for name in json.loads((folder / "reference.json").read_text())["files"]:
        ours, theirs = gs.io.mmread(folder / name), scipy.io.mmread(folder / name, spmatrix=False)
        if sp.issparse(theirs):
            ours, theirs = ours.toarray(), theirs.toarray()
        np.testing.assert_array_equal(host(ours), theirs, err_msg=name)


def test_values_that_start_like_integers_are_read_exactly():
    digits = [sign + "987654321"[:count] for count in range(1, 10) for sign in ("", "-", "+")]
    words = [it + end for it in [*digits, "0", "-0", "007"] for end in ("", ".", ".5", "e2", "D1")]
    lines = "".join(f"1 {k + 1} {word}\n" for k, word in enumerate(words))
    header = f"%%MatrixMarket matrix coordinate real general\n1 {len(words)} {len(words)}\n"
    found = host(gs.io.mmread(io.StringIO(header + lines)).data)
    assert found.tobytes() == np.array([float(it.replace("D", "e")) for it in words]).tobytes()


def test_a_long_file_in_any_order(tmp_path):
    rng, side = np.random.default_rng(1), 1 << 20
    a = sp.coo_array((rng.integers(1, 99, side), rng.integers(side, size=(2, side))))
    scipy.io.mmwrite(tmp_path / "a.mtx", a)
    assert (gs.io.mmread(tmp_path / "a.mtx").to_scipy() != a.tocsr()).nnz == 0


@pytest.mark.parametrize("dtype", ["int64", "float64", "complex128"])
def test_scipy_reads_what_we_write_and_back(tmp_path, dtype):
    square = random_matrix(np.random.default_rng(2), (7, 7), dtype)
    kinds = [square[:5], square + square.T, square - square.T, square + square.T.conj()]
    for a in [*kinds, *(it.toarray() for it in kinds)]:
        gs.io.mmwrite(tmp_path / "ours", a, comment="two\nlines")
        scipy.io.mmwrite(theirs := io.BytesIO(), a)
        banner = theirs.getvalue().splitlines()[0]
        assert (tmp_path / "ours.mtx").read_bytes().splitlines()[0] == banner
        written = scipy.io.mmread(tmp_path / "ours.mtx", spmatrix=False)
        read = gs.io.mmread(io.BytesIO(theirs.getvalue()))
        assert abs(written - a).max() == 0
        assert abs((read.to_scipy() if sp.issparse(a) else host(read)) - a).max() == 0


@pytest.mark.parametrize("format", FORMATS[:5])
def test_scipys_npz_files_read(tmp_path, format):
    for dtype in ["float64", "complex128"]:
        a = random_matrix(np.random.default_rng(3), (6, 8), dtype)
        stored = a.tobsr((2, 4)) if format == "bsr" else a.asformat(format)
        sp.save_npz(tmp_path / "a.npz", stored)
        agree(gs.io.mmread(tmp_path / "a.npz"), a)
    np.savez(tmp_path / "a.npz", x=[1])
    with pytest.raises(ValueError, match="save_npz"):
        gs.io.mmread(tmp_path / "a.npz")


def test_an_archive_gives_the_matrix_of_its_name(tmp_path):
    a, path = random_matrix(np.random.default_rng(4), (5, 5)), tmp_path / "beam.tar.gz"
    (tmp_path / "beam").mkdir()
    scipy.io.mmwrite(tmp_path / "beam/beam_b.mtx", np.ones((5, 1)))
    scipy.io.mmwrite(tmp_path / "beam/beam.mtx", a)
    with tarfile.open(path, "w:gz") as archive:
        for name in ["beam/beam_b.mtx", "beam/beam.mtx"]:
            archive.add(tmp_path / name, name)
    agree(gs.io.mmread(path), a)
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes())[:700]))
    with pytest.raises(ValueError, match=r"beam\.tar\.gz"):
        gs.io.mmread(path)
