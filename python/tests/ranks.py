"""The jobs that `test_dist.py` starts: `mpiexec -n N python ranks.py BODY ARGUMENT...`."""

import os
import resource
import signal
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from mpi4py import MPI
from support import DTYPES, host, sample

import gridstride as gs

comm = MPI.COMM_WORLD
rank, size = comm.rank, comm.size


def collectives(name):
    device = gs.dist.device(comm, name)
    for dtype in DTYPES:
        every = [sample(np.random.default_rng(it), (2 * size, 3), dtype) for it in range(size)]
        x = gs.asarray(every[rank].T, device=device).T

        def check(found, expected, dtype=dtype):
            assert found.device == device and found.dtype.name == dtype
            rtol = 4 * np.finfo(dtype).eps if expected.dtype.kind in "fc" else 0
            np.testing.assert_allclose(host(found), expected.astype(dtype), rtol=rtol, atol=rtol)

        wide = np.stack(every).astype(np.promote_types(dtype, "int8" if dtype == "bool" else dtype))
        ops = {"b": ["min", "max"], "c": ["sum"]}.get(np.dtype(dtype).kind, ["sum", "min", "max"])
        for op in ops:
            expected = getattr(np, op)(wide, axis=0)
            check(gs.dist.all_reduce(x, comm, op), expected)
            check(gs.dist.reduce_scatter(x, comm, op), expected[2 * rank : 2 * rank + 2])
        check(gs.dist.broadcast(x, comm, size - 1), every[-1])
        check(gs.dist.all_gather(x, comm), np.concatenate(every))
        uneven = np.concatenate([it[:k] for k, it in enumerate(every)])
        check(gs.dist.all_gather(x[:rank], comm), uneven)
        mine = np.concatenate([it[2 * rank : 2 * rank + 2] for it in every])
        check(gs.dist.all_to_all(x, comm), mine)
        to_first = gs.dist.all_to_all(x, comm, [2 * size] + [0] * (size - 1))
        check(to_first, np.concatenate(every)[: None if rank == 0 else 0])

    assert gs.dist.all_reduce(rank + 1, comm) == size * (size + 1) // 2
    large = gs.dist.all_reduce(np.full(1 << 21, rank, np.float32), comm)
    assert isinstance(large, np.ndarray) and (large == sum(range(size))).all()
    halves = gs.asarray([2048 if rank == 0 else 1], dtype="float16", device=device)
    assert float(gs.dist.all_reduce(halves, comm)[0]) == np.float16(2047 + size)
    assert gs.dist.all_reduce(gs.zeros((0, 2), device=device), comm).shape == (0, 2)
    # Only ranks that each have a GPU to themselves take NCCL.
    has_own = name == "cuda" and len(set(comm.allgather(str(device)))) == size
    assert gs.dist._mpi.world().uses_nccl == has_own

    # Its messages do not meet the program's own, nor those of another communicator.
    pending = comm.irecv(source=MPI.ANY_SOURCE)
    part = comm.Split(rank % 2)
    assert gs.dist.all_gather(rank, part).tolist() == list(range(rank % 2, size, 2))
    assert gs.dist.all_to_all(np.full(size, rank), comm).tolist() == list(range(size))
    part.Free()
    comm.send("own", (rank + 1) % size)
    assert pending.wait() == "own"


def system(side=24):
    """A matrix, b, and this rank's rows. Of several ranks, the second has none."""
    line = sp.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    scale = sp.diags_array(np.linspace(1, 3, side**2))
    a, b = sp.csr_array(scale @ sp.kronsum(line, line) @ scale), np.cos(np.arange(side**2))
    cuts = np.linspace(0, side**2, size + 1).astype(int)
    cuts[2:3] = cuts[1] if size > 2 else cuts[2:3]
    return a, b, slice(*list(pairwise(cuts))[rank])


def residual(a, b, x_rows):
    return np.linalg.norm(b - a @ np.concatenate(comm.allgather(x_rows))) / np.linalg.norm(b)


def solves(name):
    a, b, own = system()
    for precision in ["f64", "f32", "f16", "bf16"]:
        for m in [None, "jacobi", "chebyshev", "amg"]:
            x, info = gs.dist.cg(
                a[own], b[own], comm, rtol=1e-9, M=m, precision=precision, device=name
            )
            assert info == 0 and isinstance(x, np.ndarray) and residual(a, b, x) <= 1e-9

    split = gs.dist.SplitMatrix(a[own].tocoo(), comm, device=name)
    assert (split.shape, split.nnz, split.rows) == (a.shape, a.nnz, range(own.start, own.stop))
    assert split.halo == len(set(a[own].indices) - set(split.rows))
    np.testing.assert_allclose(split @ b[own], (a @ b)[own], atol=1e-13)

    block = a[own][:, own]
    function = sp.linalg.LinearOperator(block.shape, lambda r: r / block.diagonal(), dtype=float)
    counts = []
    for m in [
        sp.diags_array(1 / block.diagonal()),
        function,
        gs.sparse.linalg.amg(block, device=split.device),
    ]:
        seen = []
        x, info = gs.dist.cg(split, b[own], comm, rtol=1e-9, M=m, callback=seen.append)
        assert info == 0 and residual(a, b, x) <= 1e-9 and np.allclose(seen[-1], x)
        counts.append(len(seen))
    assert abs(counts[0] - counts[1]) <= 1 and counts[2] < counts[0]
    assert gs.dist.cg(split, b[own], comm, x, rtol=1e-8, maxiter=1)[1] == 0
    assert gs.dist.cg(split, b[own], comm, maxiter=3)[1] == 3

    both = np.stack([b, 1j * b[::-1]], axis=1)
    done = gs.dist.solve(a[own], both[own], comm, method="bicgstab", device=name)
    assert done.converged and (done.rows, done.nnz, done.right_hand_sides) == (len(b), a.nnz, 2)
    assert residual(a, both, done.x) <= 1e-8


def signed_weights():
    """Jacobi makes this indefinite matrix definite."""
    a, b, _ = system(8)
    a, b = sp.block_diag([a, -2 * a], format="csr"), np.concatenate([b, b[::-1]])
    own = slice(*(len(b) * it // size for it in (rank, rank + 1)))
    alone, shared = gs.sparse.solve(a, b), gs.dist.solve(a[own], b[own], comm)
    assert alone.converged and shared.converged and residual(a, b, shared.x) <= 1e-8


def scarce_memory():
    """The last rank has room for ever more vectors, so each step of a set-up fails in its turn."""
    rows, usual = 600_000, resource.getrlimit(resource.RLIMIT_AS)
    offsets, shape = [rank * rows + it for it in (-1, 0, 1)], (rows, size * rows)
    a = gs.dist.SplitMatrix(sp.diags_array([-1.0, 3.0, -1.0], offsets=offsets, shape=shape), comm)
    b = gs.zeros(rows)
    for vectors in range(1, 100):
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        if rank == size - 1:
            limit = pages * resource.getpagesize() + (8 * vectors + 4) * rows
            resource.setrlimit(resource.RLIMIT_AS, (limit, usual[1]))
        try:
            outcome = gs.dist.solve(a, b, comm, precond="chebyshev", max_iter=0).reason
        except (MemoryError, ValueError) as error:
            outcome = str(error)
        resource.setrlimit(resource.RLIMIT_AS, usual)
        assert len(set(comm.allgather(outcome))) == 1
        if outcome == "converged":
            break
        assert outcome.startswith(f"rank {size - 1}: ") and "memory" in outcome
    assert 5 < vectors < 99


def files(*paths):
    for path in paths:
        whole = sp.load_npz(path) if path.endswith(".npz") else scipy.io.mmread(path)
        rows = gs.dist.read_rows(path, comm)
        parts = comm.allgather(rows.toarray())
        np.testing.assert_array_equal(np.concatenate(parts), whole.toarray())
        assert rows.nnz <= 1.2 * whole.tocsr().nnz / size


def training(name):
    device, rng = gs.dist.device(comm, name), np.random.default_rng(0)
    x, y = (gs.asarray(rng.normal(size=(4 * size, it)), device=device) for it in (5, 2))

    def trained(seed, batch, is_shared):
        start = np.random.default_rng(seed)
        weights = {it: gs.asarray(start.normal(size=it), device=device) for it in [(5, 7), (7, 2)]}
        for weight in weights.values():
            weight.requires_grad = True
        first, second = weights.values()
        optimizer = gs.optim.AdamW([first, second], lr=0.01)
        replicas = (
            gs.dist.DataParallel([first, second], comm, bucket_bytes=1) if is_shared else None
        )
        for _ in range(5):
            optimizer.zero_grad()
            # The first half of each batch is added up here alone.
            losses = [
                gs.nn.mse_loss(gs.tanh(x[batch][k::2] @ first) @ second, y[batch][k::2])
                for k in (0, 1)
            ]
            losses[0].backward()
            replicas.backward(losses[1]) if is_shared else losses[1].backward()
            optimizer.step()
        return np.concatenate([host(it.detach()).ravel() for it in (first, second)])

    ours = trained(rank, slice(4 * rank, 4 * rank + 4), True)
    assert all((it == ours).all() for it in comm.allgather(ours))
    np.testing.assert_allclose(ours, trained(0, slice(None), False), rtol=1e-9)


def errors():
    a, b, own = system()
    is_odd = rank == size - 1

    def fails(kind, text, call):
        with pytest.raises(kind, match=text) as caught:
            call()
        assert len(set(comm.allgather((caught.type, str(caught.value))))) == 1

    def only(odd, usual):
        return odd if is_odd else usual

    def raising(_):
        if is_odd:
            raise ZeroDivisionError("mine")
        return _

    def cg(a=a[own], b=b[own], **options):
        return lambda: gs.dist.cg(a, b, comm, **options)

    last = f"rank {size - 1}: "
    function = sp.linalg.LinearOperator(a[own][:, own].shape, raising, dtype=float)
    fails(ValueError, "the ranks differ", lambda: gs.dist.all_reduce(np.zeros(only(2, 3)), comm))
    fails(
        ValueError,
        last + "all_reduce: op must",
        lambda: gs.dist.all_reduce(1, comm, only("", "sum")),
    )
    fails((TypeError, ValueError), last, lambda: gs.dist.all_gather(only(object(), 1), comm))
    fails(ValueError, last + "broadcast: the root", lambda: gs.dist.broadcast(1, comm, only(-1, 0)))
    fails(FileNotFoundError, "missing", lambda: gs.dist.read_rows(f"missing{rank}.mtx", comm))
    fails(ValueError, last + "dist: b has shape", cg(b=b[own][only(1, 0) :]))
    fails(ValueError, "must be square", cg(a[own][only(1, 0) :]))
    fails(ValueError, "columns", cg(a[own][:, only(1, 0) :]))
    fails(TypeError, last + "dist: A_rows must have entries", cg(only("a.mtx", a[own])))
    fails(ValueError, last + "solve: there is no precision", cg(precision=only("f8", "f64")))
    fails(ValueError, last + "solve: there is no preconditioner", cg(M=only("ilu", "amg")))
    fails(ValueError, "the ranks differ", cg(M=only("amg", "jacobi")))
    fails(TypeError, last, cg(rtol=only("small", 1e-5)))
    fails(ValueError, last + "solve: the limit on iterations", cg(maxiter=only(-1, 9)))
    fails(ValueError, last + "there is no device", cg(device=only("tpu", "cpu")))
    fails(RuntimeError, last + "ZeroDivisionError", cg(callback=raising))
    fails(RuntimeError, last + "ZeroDivisionError", cg(M=function))
    fails(TypeError, last + "dist: M must be a name", cg(M=only(abs, None)))
    fails(ValueError, "rtol 1e-5 .* rtol 1e-1 ", cg(rtol=only(0.1, 1e-5)))
    splits = [gs.dist.SplitMatrix(a[own], comm) for _ in range(2)]
    fails(ValueError, "the ranks differ", cg(only(*splits)))

    def interrupt(_):
        if is_odd:
            signal.default_int_handler(signal.SIGINT, None)

    def press_ctrl_c(x):
        if is_odd:
            os.kill(os.getpid(), signal.SIGINT)
        return x

    signal.signal(signal.SIGINT, signal.default_int_handler)
    pressing = sp.linalg.LinearOperator(function.shape, press_ctrl_c, dtype=float)
    for call in cg(callback=interrupt), cg(callback=press_ctrl_c), cg(M=pressing):
        fails(KeyboardInterrupt, last, call)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    weight, bias = gs.zeros(3), gs.zeros(3)
    weight.requires_grad = bias.requires_grad = True
    named = {it: {"w": weight, "b": bias}[it] for it in only("wb", "bw")}
    fails(ValueError, last + ".*'w' stands where", lambda: gs.dist.DataParallel(named, comm))
    frozen = gs.full(3, float(rank))
    fails(
        ValueError,
        r"\[1\] frozen",
        lambda: gs.dist.DataParallel([weight, only(frozen, bias)], comm),
    )
    replicas, other = (gs.dist.DataParallel([frozen, it], comm) for it in (weight, bias))
    assert frozen.tolist() == [0, 0, 0]
    fails(ValueError, "the ranks differ", lambda: only(replicas, other).backward(gs.sum(weight)))
    fails(
        TypeError, last + "backward: the loss", lambda: replicas.backward(only(1.0, gs.sum(weight)))
    )
    with pytest.raises(TypeError, match="comm must be"):
        gs.dist.all_reduce(1, None)
    assert cg()()[1] == 0


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
