"""The solvers, beside SciPy's, and under scikit-fem."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as scipys
import skfem
from skfem.models.elasticity import linear_elasticity
from skfem.models.poisson import laplace, unit_load
from support import host, profile_of

import gridstride as gs
from gridstride.sparse import linalg as ours

METHODS = ["cg", "minres", "bicgstab", "gmres"]
K = np.array([[4, 1, 0], [1, 3, 1], [0, 1, 2]])


def system(side=12):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    rng = np.random.default_rng(0)
    a = sp.kronsum(line, line) + sp.diags_array(rng.random(side**2))
    return a.tocsr(), rng.normal(size=side**2)


def residual(a, x, b):
    return np.linalg.norm(b - a @ x) / np.linalg.norm(b)


@pytest.mark.parametrize("method", METHODS)
def test_every_kind_of_operand_is_taken(fast_device, method):
    (a, b), solve = system(), getattr(ours, method)
    jacobi = sp.diags_array(1 / a.diagonal())
    formats = [a.asformat(it) for it in ["csc", "coo", "bsr", "dia", "lil", "dok"]]
    for matrix in [*formats, sp.csr_matrix(a), a.toarray(), scipys.aslinearoperator(a)]:
        for m in [None, jacobi, scipys.aslinearoperator(jacobi), np.linalg.inv(a.toarray())]:
            x, info = solve(matrix, b[:, None], np.ones(len(b)), rtol=1e-9, M=m, device=fast_device)
            assert type(x) is np.ndarray and x.shape == b.shape
            assert info == 0 and residual(a, x, b) <= 1e-9


@pytest.mark.parametrize("method", ["cg", "bicgstab"])
def test_the_iterates_and_their_count_are_scipys(fast_device, method):
    a, b = system()
    m = sp.diags_array(1 / a.diagonal())
    for options in [{"maxiter": 4}, {"M": m, "x0": b}, {"rtol": 0, "atol": 1e-2}]:
        found, expected = [], []
        _, wanted = getattr(scipys, method)(
            a, b, callback=lambda x, seen=expected: seen.append(x.copy()), **options
        )
        _, info = getattr(ours, method)(a, b, callback=found.append, device=fast_device, **options)
        # SciPy's BiCGSTAB can end in the middle of an iteration, without a call.
        assert info == wanted and len(found) - len(expected) in (0, method == "bicgstab")
        np.testing.assert_allclose(found[: len(expected)], expected, atol=1e-7)


def test_at_the_limit_x_is_the_last_iterate_as_in_scipy(fast_device):
    a = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(100, 100))
    expected, wanted = scipys.cg(a, np.ones(100), maxiter=9)
    x, info = ours.cg(a, np.ones(100), maxiter=9, device=fast_device)
    assert info == wanted and residual(a, x, np.ones(100)) > 1
    np.testing.assert_allclose(x, expected)
    assert ours.gmres(K, np.ones(3), maxiter=sys.maxsize)[1] == 0
    assert ours.bicgstab([[0, 1], [-1, 0]], [1, 2])[1] < 0


def test_a_factorisation_in_single_precision_serves_as_m():
    a, b = (it.astype("f4") for it in system())
    m = scipys.LinearOperator(a.shape, scipys.spilu(a.tocsc()).solve, dtype="f4")
    x, info = ours.gmres(a, b, M=m)
    assert info == 0 and residual(a, x, b) <= 1e-5


@pytest.mark.parametrize("method", ["bicgstab", "gmres"])
def test_complex_iterates_are_scipys(fast_device, method):
    a, b = system()
    a = a + sp.diags_array(3j * b) + 0.5j * sp.eye_array(len(b), k=2)
    options = {"rtol": 0, "maxiter": 2} | ({"restart": 4} if method == "gmres" else {})
    expected, _ = getattr(scipys, method)(a, b, **options)
    for matrix in [a, scipys.aslinearoperator(a)]:
        x, _ = getattr(ours, method)(matrix, b, device=fast_device, **options)
        np.testing.assert_allclose(x, expected, atol=1e-10)


@pytest.mark.parametrize("callback_type", ["x", "pr_norm", "legacy"])
def test_gmres_counts_and_reports_as_scipys(callback_type):
    (a, b), found, expected = system(), [], []
    options = {"restart": 5, "maxiter": 3, "rtol": 1e-12, "callback_type": callback_type}
    _, wanted = scipys.gmres(a, b, callback=lambda it: expected.append(np.copy(it)), **options)
    assert ours.gmres(a, b, callback=found.append, **options)[1] == wanted
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_minres_shifts_and_checks():
    a, b = system()
    for matrix in [a, scipys.aslinearoperator(a)]:
        x, info = ours.minres(matrix, b, shift=1.5, rtol=1e-9, check=True)
        assert info == 0 and residual(a - 1.5 * sp.eye_array(len(b)), x, b) <= 1e-9
    with pytest.raises(ValueError, match="non-symmetric"):
        ours.minres(sp.triu(a), b, check=True)


def test_a_single_precision_result_is_judged_as_it_is_returned(fast_device):
    a = sp.diags_array([-1, 2, -1], offsets=[-1, 0, 1], shape=(200, 200), dtype="f4")
    x, info = ours.cg(a, np.full(200, 0.1, "f4"), rtol=1e-6, device=fast_device)
    assert x.dtype == np.float32 and info > 0
    x, info = ours.cg(K.astype("f4"), np.float32([6e-25, 10e-25, 8e-25]), device=fast_device)
    assert x.dtype == np.float32 and info == 0
    np.testing.assert_allclose(x, [1e-25, 2e-25, 3e-25], rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_complex_systems_are_solved(fast_device, method):
    a, b = system()
    turn = 0.1j * sp.eye_array(len(b), k=1)
    for matrix, rhs in [(a, b + 1j * b[::-1]), (a + turn + turn.T.conj(), b)]:
        for m in [None, ours.amg(matrix, device=fast_device)]:
            x, info = getattr(ours, method)(matrix, rhs, rtol=1e-9, M=m, device=fast_device)
            assert info == 0 and residual(matrix, x, rhs) <= 1e-9


def test_solve_reports_as_the_command_does(device):
    b = gs.asarray([[6.0, 4.0], [10.0, 1.0], [8.0, 0.0]], device=device)
    done = gs.sparse.solve(K, b, precision="f16", rtol=1e-12)
    assert done.x.device == device and done.converged and done.relative_residual <= 1e-12
    assert (done.rows, done.nnz, done.final_precision, len(done.columns)) == (3, 7, "f16", 2)
    np.testing.assert_allclose(host(done.x), [[1, 1], [2, 0], [3, 0]], atol=1e-11)
    failed = gs.sparse.solve([[2, 0], [0, -2]], [2, 2], precond="none", device=device)
    assert failed.reason == "not positive definite" and "minres" in failed.detail

    blocks, b = sp.block_diag([K, [[2]]]), [6, 10, 8, 1]
    first, second = gs.sparse.solve_batch(blocks, b, [3, 1], device=device)
    np.testing.assert_allclose([*first.x, *second.x], [1, 2, 3, 0.5])


def test_a_diagonal_m_stays_on_the_fused_path(tmp_path):
    script = """
        import numpy as np, scipy.sparse as sp
        a = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(600, 600))
        assert gs.sparse.linalg.cg(a, np.ones(600), M=sp.eye_array(600) / 2)[1] == 0
    """
    names = [event["name"] for event in profile_of(script, tmp_path)]
    assert 1 <= names.count("cg_iterate") <= 3


def test_bad_arguments_and_exceptions_reach_the_caller():
    a, b = system()
    cases = [
        ((a[:5], b), {}, "square"),
        ((a, b[1:]), {}, "b has shape"),
        ((a, b, b[1:]), {}, "x0 has shape"),
        ((a, b), {"M": K}, "shape of M"),
        ((a, b), {"atol": -1}, "atol"),
        ((a, b), {"precision": "f8"}, "pick one of"),
    ]
    for arguments, options, message in cases:
        with pytest.raises(ValueError, match=message):
            ours.cg(*arguments, **options)
    with pytest.raises(ZeroDivisionError):
        ours.cg(a, b, callback=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ours.cg(scipys.LinearOperator(a.shape, lambda _: 1 / 0, dtype=float), b)


def test_a_matrix_may_refuse_to_name_its_device():
    class Coy(sp.csr_array):
        @property
        def device(self):
            raise NotImplementedError

    a, b = system()
    x, info = ours.cg(Coy(a), b, rtol=1e-9)
    assert info == 0 and residual(a, x, b) <= 1e-9


def test_cupy_gives_cupy(gpu):
    cupy, sparse = pytest.importorskip("cupy"), pytest.importorskip("cupyx.scipy.sparse")
    a, b = system()
    there, m = sparse.csr_matrix(a), sparse.diags(cupy.asarray(1 / a.diagonal()))
    operator = pytest.importorskip("cupyx.scipy.sparse.linalg").aslinearoperator(there)
    for matrix in [there, there.tocoo(), operator]:
        x, info = ours.cg(matrix, cupy.asarray(b), M=m, rtol=1e-9)
        assert type(x) is cupy.ndarray and info == 0 and residual(a, x.get(), b) <= 1e-9


def test_poisson_under_scikit_fem(fast_device):
    basis = skfem.Basis(skfem.MeshTri().refined(6), skfem.ElementTriP1())
    condensed = skfem.condense(
        laplace.assemble(basis), unit_load.assemble(basis), D=basis.get_dofs()
    )
    expected, steps = skfem.solve(*condensed), []
    m = ours.amg(condensed[0], precision="f16", device=fast_device)
    for krylov in [ours.cg, scipys.cg]:
        solver = skfem.solver_iter_krylov(krylov, M=m, rtol=1e-10)
        np.testing.assert_allclose(skfem.solve(*condensed, solver=solver), expected, atol=1e-10)
    assert ours.cg(*condensed[:2], M=m, rtol=1e-8, callback=steps.append)[1] == 0
    assert len(steps) <= 25


def test_elasticity_under_scikit_fem(fast_device):
    mesh = skfem.MeshTet.init_tensor(np.linspace(0, 4, 25), *[np.linspace(0, 1, 7)] * 2)
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP1()))
    load, modes = basis.zeros(), np.zeros((basis.N, 6))
    load[basis.nodal_dofs[2]] = -1e-3
    for axis in range(3):
        modes[basis.nodal_dofs[axis], axis] = 1
        modes[basis.nodal_dofs, 3 + axis] = np.cross(np.eye(3)[axis], mesh.p.T).T
    held = basis.get_dofs(lambda x: x[0] == 0)
    a, b, _, free = skfem.condense(linear_elasticity(1.5, 1).assemble(basis), load, D=held)
    with_modes, without = (
        gs.sparse.solve(a, b, precond=ours.amg(a, it, device=fast_device))
        for it in [modes[free], None]
    )
    assert with_modes.converged and without.converged
    assert with_modes.iterations <= min(40, without.iterations / 2)
    np.testing.assert_allclose(with_modes.x, scipys.spsolve(a, b), atol=1e-6)
