import numpy as np
import pytest
from support import DTYPES, host, same, sample, strided

import gridstride as gs

INEXACT = ["float32", "float64", "complex64", "complex128"]


def near(found, expected):
    """Within the rounding errors of a small factorisation."""
    expected = np.asarray(expected)
    same(found, expected, atol=400 * np.finfo(expected.dtype).eps * abs(expected).max(initial=1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_matmul(device, dtype):
    rng = np.random.default_rng(1)
    shapes = [
        ((5, 7), (7, 3)),
        ((7,), (7,)),
        ((2, 1, 4, 7), (3, 7, 1)),
        ((3, 4, 7), (7,)),
        ((7,), (2, 7, 3)),
        ((3, 0), (0, 2)),
        ((70, 19), (19, 67)),
    ]
    for left, right in shapes * (1 if device == "sim" else 4):
        (a, x), (b, y) = strided(rng, left, dtype, device), strided(rng, right, dtype, device)
        if a.dtype.kind in "fc":
            expected = (a.astype(np.result_type(a, "f8")) @ b).astype(dtype)
            same(x @ y, expected, ulps=1, atol=1e-5 if a.real.itemsize < 8 else 1e-13)
        else:
            same(x @ y, a @ b)


@pytest.mark.parametrize(
    ("rows", "columns"), [(700, 600), (300, 500), (130, 500), (257, 130), (129, 65), (1, 700)]
)
def test_products_in_tiles_of_each_size(rows, columns):
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-9, 9, it).astype("float32") for it in [(2, rows, 40), (2, 40, columns)])
    same(gs.asarray(a) @ gs.asarray(b), a @ b)


def test_products_keep_their_digits(fast_device):
    x = gs.full((300, 300), 1 + 2**-14, dtype=gs.float32, device=fast_device)
    same(x @ gs.eye(300, dtype=gs.float32, device=fast_device), host(x))
    for dtype in (gs.float16, gs.bfloat16):
        ones = gs.ones((8, 1 << 15), dtype=dtype, device=fast_device)
        assert (ones @ ones.T).tolist() == [[1 << 15] * 8] * 8
    with pytest.raises(
        ValueError, match=r"shapes \(300, 300\) and \(5, 300\): the inner sizes differ"
    ):
        x @ x[:5]


@pytest.mark.parametrize(
    "subscripts",
    [
        "ij,jk->ik",
        "ij,jk",
        "ii",
        "ii->i",
        "ji",
        "i,j",
        "bij,bjk->kbi",
        "...ij,...j->...i",
        "ij,jk,kl,l->i",
        "iij,k->",
        "i...->...",
        "bi,bi,b->b",
        ",i",
        "ui,uj->uij",
    ],
)
def test_einsum(device, subscripts):
    rng, sizes = np.random.default_rng(2), dict(zip("ijklbu.", (3, 4, 5, 2, 6, 1, 2), strict=True))
    terms = subscripts.split("->")[0].replace("...", "..").split(",")
    pairs = [strided(rng, [sizes[it] for it in term], "int64", device) for term in terms]
    same(
        gs.einsum(subscripts, *(it[1] for it in pairs)),
        np.einsum(subscripts, *(it[0] for it in pairs)),
    )


@pytest.mark.parametrize(
    "subscripts", ["ij,jk", "i", "ii", "ij->k", "ij->ii", "i1", "..i", "...i->i"]
)
def test_einsum_refuses(subscripts):
    with pytest.raises(ValueError, match="einsum"):
        gs.einsum(subscripts, gs.ones((2, 3)))


CALLS = {
    "det": lambda xp, x: xp.linalg.det(x / 10),
    "slogdet": lambda xp, x: xp.stack(
        [xp.astype(it, x.dtype) for it in xp.linalg.slogdet(xp.flip(x, axis=-1))]
    ),
    "inv": lambda xp, x: xp.linalg.inv(x),
    "solve": lambda xp, x: xp.linalg.solve(x, x[..., :2] + 1),
    "solve_vector": lambda xp, x: xp.linalg.solve(x, xp.ones(6, dtype=x.dtype, device=x.device)),
    "cholesky": lambda xp, x: xp.linalg.cholesky(x @ xp.conj(x.mT)),
    "cholesky_upper": lambda xp, x: xp.linalg.cholesky(x @ xp.conj(x.mT), upper=True),
    "eigvalsh": lambda xp, x: xp.linalg.eigvalsh(x + xp.conj(x.mT)),
    "svdvals": lambda xp, x: xp.linalg.svdvals(x[..., :4, :]),
    "pinv": lambda xp, x: xp.linalg.pinv(x[..., :4, :]),
    "powers": lambda xp, x: sum(xp.linalg.matrix_power(x / 9, n) for n in (-2, 0, 1, 5)),
    "norms": lambda xp, x: xp.stack(
        [xp.linalg.matrix_norm(x, ord=it) for it in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)]
    ),
    "vector_norms": lambda xp, x: xp.stack(
        [xp.linalg.vector_norm(x, axis=-1, ord=it) for it in (0, 1, 2, 3, -1, np.inf, -np.inf)]
    ),
    "trace": lambda xp, x: xp.linalg.trace(x, offset=1),
    "cross": lambda xp, x: xp.linalg.cross(x[..., :3], x[..., :1, 3:]),
    "vecdot": lambda xp, x: xp.vecdot(x, x[..., :1], axis=-2),
    "tensordot": lambda xp, x: xp.tensordot(x, x, axes=((-1, -2), (-2, -1))),
}


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("name", CALLS)
def test_what_has_one_answer(device, name, dtype):
    for stack in [(), (2, 3)]:
        a = sample(np.random.default_rng(3), (*stack, 6, 6), dtype) + 9 * np.eye(6, dtype=dtype)
        near(CALLS[name](gs, gs.asarray(a, device=device)), CALLS[name](np, a))


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("shape", [(5, 5), (2, 7, 4), (3, 6), (3, 0), (0, 2, 2)])
def test_factors_make_their_matrix(device, shape, dtype):
    a = sample(np.random.default_rng(4), shape, dtype)
    x, k = gs.asarray(a, device=device), min(shape[-2:])

    def is_unitary(q):
        near(
            gs.conj(q.mT) @ q,
            np.broadcast_to(
                np.eye(q.shape[-1], dtype=dtype), (*shape[:-2], q.shape[-1], q.shape[-1])
            ),
        )

    for mode in ("reduced", "complete"):
        q, r = gs.linalg.qr(x, mode=mode)
        near(q @ r, a)
        same(r, np.triu(host(r)))
        is_unitary(q)
        u, s, vh = gs.linalg.svd(x, full_matrices=mode == "complete")
        near(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a)
        is_unitary(u)
        is_unitary(vh.mT)
    square = x[..., :k, :k]
    values, vectors = gs.linalg.eig(square)
    near(square @ vectors, host(vectors * values[..., None, :]))
    near(gs.linalg.vector_norm(vectors, axis=-2), np.ones(values.shape, a.real.dtype))
    near(
        gs.prod(gs.linalg.eigvals(square), axis=-1),
        np.linalg.det(host(square)).astype(host(values).dtype),
    )
    hermitian = square + gs.conj(square.mT)
    values, vectors = gs.linalg.eigh(gs.tril(hermitian))
    near(vectors * values[..., None, :] @ gs.conj(vectors.mT), host(hermitian))


def test_matrices_that_fail(device):
    singular = gs.asarray([[[2, 1], [1, 2]], [[1, 2], [2, 4]]], device=device)
    with pytest.raises(np.linalg.LinAlgError, match="inv: matrix 1 of the stack is singular"):
        gs.linalg.inv(singular)
    with pytest.raises(np.linalg.LinAlgError, match="the matrix is not positive definite"):
        gs.linalg.cholesky(-singular[0])
    with pytest.raises(np.linalg.LinAlgError, match="NaN"):
        gs.linalg.svd(singular / 0)
    assert gs.linalg.det(singular).tolist() == [3, 0]
    assert gs.linalg.slogdet(singular[1]).logabsdet.item() == -np.inf
    assert gs.linalg.matrix_rank(singular).tolist() == [2, 1]
    same(gs.linalg.svdvals(singular[0] * 1e300), [3e300, 1e300], ulps=8)
    assert gs.linalg.inv(gs.astype(singular[0], gs.bfloat16)).dtype is gs.bfloat16


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms(device, name, dtype):
    a, x = strided(np.random.default_rng(5), (3, 10, 7), dtype, device)
    if name in ("rfft", "ihfft"):
        a, x = a.real, gs.real(x)
    for options in (
        {},
        {"n": 13, "axis": 1, "norm": "ortho"},
        {"n": 2, "norm": "forward"},
        {"n": 1},
    ):
        near(getattr(gs.fft, name)(x, **options), getattr(np.fft, name)(a, **options))
    for options in ({}, {"s": (4, 9), "axes": (2, 0)}) if "h" not in name else ():
        near(getattr(gs.fft, f"{name}n")(x, **options), getattr(np.fft, f"{name}n")(a, **options))
    same(x, a)


def test_frequencies(device):
    for n in (1, 6, 7):
        same(gs.fft.rfftfreq(n, d=0.1, device=device), np.fft.rfftfreq(n, 0.1))
        frequencies = gs.fft.fftfreq(n, device=device)
        same(gs.fft.fftshift(frequencies), np.fft.fftshift(np.fft.fftfreq(n)))
        same(gs.fft.ifftshift(gs.fft.fftshift(frequencies)), np.fft.fftfreq(n))
